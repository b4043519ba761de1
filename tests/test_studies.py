import numpy as np
import pandas as pd
import pytest

from experiments.studies import paired
from trackjax import InputError


def test_pairing_by_label_removes_what_the_sides_share():
    scores = pd.Series([0.1, 0.5, 0.9], list("abc"))
    assert f"{paired(scores + 0.02, scores[::-1]):.2f}" == "+0.02 [+0.02, +0.02]"
    with pytest.raises(InputError, match="both scores"):
        paired(scores, scores[:2])


@pytest.mark.parametrize("shape", [(100, 1), (1, 100)])
def test_the_interval_is_the_normal_one_over_units_and_over_seeds(shape):
    noise = np.random.default_rng(0).normal(size=shape)
    effect = paired(pd.DataFrame(noise), pd.Series(np.zeros(len(noise))))
    assert effect == pytest.approx(noise.mean() + noise.std() * np.r_[0, -0.196, 0.196], abs=0.01)
