import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from trackjax.analysis import labels
from trackjax.errors import InputError


def discs(step):
    y, x = (np.indices((96 // step, 160 // step)) + 0.5) * step
    return np.select([np.hypot(x - at, y - 45) < 37 for at in (41, 110)], [7, 300]).astype("u2")


def test_enlarged_outlines_are_nearer_the_truth_than_blocks():
    blocks = discs(8).repeat(8, 0).repeat(8, 1)
    smooth = labels.resample(discs(8), (160, 96), (160, 96))
    assert (smooth != discs(1)).sum() < 0.8 * (blocks != discs(1)).sum()


@pytest.mark.parametrize("factor", [1, 3])
def test_no_label_is_lost_however_small(factor):
    image = np.random.default_rng(0).permutation(12 * 9).reshape(9, 12).astype(np.uint16)
    size = 12 * factor, 9 * factor
    middles = labels.resample(image, size, size)[factor // 2 :: factor, factor // 2 :: factor]
    assert_array_equal(middles, image)


def test_runs_come_back_as_identities_and_those_past_16_bits_are_refused():
    slots = np.random.default_rng(0).integers(0, 4, (2, 5, 6))
    runs = labels.encode(slots, np.array([[10, 20, 30], [30, 0, 10]]), np.array([4, 6]))
    _, second = (
        rows for rows in labels.by_frame([runs[:9], runs[9:]], range(9)) if rows is not None
    )
    decoded = labels.decode(second, pd.Series({10: 1, 30: 65535}))
    assert_array_equal(decoded, np.array([0, 65535, 0, 1])[slots[1]])
    with pytest.raises(InputError, match="65,535"):
        labels.decode(second, pd.Series({10: 65536}))
