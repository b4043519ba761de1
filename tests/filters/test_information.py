import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trackjax.filters.information import mutual_information, symmetrical_uncertainty

counts = st.lists(st.integers(0, 9), min_size=4, max_size=4).filter(any)


@given(counts, counts, st.integers(1, 99))
def test_mutual_information_is_the_papers_double_sum(inside, outside, percent):
    prior = percent / 100
    foreground, background = np.divide(inside, sum(inside)), np.divide(outside, sum(outside))
    joint = np.array([(1 - prior) * background, prior * foreground])
    expected = sum(
        p * np.log2(p / (joint[label].sum() * joint[:, value].sum()))
        for (label, value), p in np.ndenumerate(joint)
        if p > 0
    )
    assert mutual_information(foreground, background, prior) == pytest.approx(expected, abs=1e-5)


def test_symmetrical_uncertainty_by_hand():
    foreground = np.array([[1, 0, 0, 0], [0.5, 0.5, 0, 0], [0.5, 0.5, 0, 0], [1, 0, 0, 0]])
    background = np.array([[0, 1, 0, 0], [0, 0, 0.5, 0.5], [0.5, 0.5, 0, 0], [1, 0, 0, 0]])
    scores = symmetrical_uncertainty(foreground, background, np.array([0.2, 0.5, 0.5, 1]))
    np.testing.assert_allclose(scores, [1, 2 * 1 / (2 + 1), 0, 0], atol=1e-6)
