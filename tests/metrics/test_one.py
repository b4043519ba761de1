import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.reference.toolkits import got10k_curves
from trackjax.metrics.one import average_one, score_one


def test_by_hand():
    truth = np.array([[0, 0, 10, 10.0]] * 4)
    result = np.array([[0, 0, 10, 10], [0, 0, 20, 10], [12, 16, 10, 10], [np.nan] * 4])
    scores = score_one(result, truth)
    assert scores["auc"] == pytest.approx((20 + 10) / 21 / 4)
    assert scores["precision_curve"][19:21] == [0.5, 0.75]
    assert average_one([scores, score_one(truth[:1], truth[:1])])["precision"] == 0.875


@given(st.integers(0, 1000), st.integers(0, 2))
def test_equals_got10k(seed, decimals):
    random = np.random.default_rng(seed)
    truth = random.uniform(0, 40, (200, 4)).round(decimals)
    result = (truth + random.normal(0, 8, truth.shape)).round(decimals)
    result[3], truth[5], result[7] = np.nan, 0, truth[7]
    scores, (success, precision) = score_one(result, truth), got10k_curves(result, truth)
    np.testing.assert_allclose(scores["success_curve"], success)
    np.testing.assert_allclose(scores["precision_curve"], precision)
