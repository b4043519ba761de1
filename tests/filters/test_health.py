import numpy as np

from trackjax.filters.bank import FilterBank
from trackjax.filters.health import find_dead, find_duplicates


def test_faint_filters_are_dead_and_shifted_negatives_are_duplicates():
    first, other, faint = np.pad(
        np.random.default_rng(0).normal(size=(3, 5, 5, 1)), ((0, 0), (0, 3), (0, 3), (0, 0))
    )
    bank = FilterBank(np.stack([first, other, -2 * np.roll(first, (1, 3), (0, 1)), faint / 100]))
    assert find_dead(bank).tolist() == [False, False, False, True]
    assert find_duplicates(bank).tolist() == [False, False, True, False]
