import jax
import numpy as np
import pytest
from scipy.spatial import KDTree

from trackjax.geometry.neighbours import nearest

find = jax.jit(nearest, static_argnums=3)


@pytest.mark.parametrize("share", [0.002, 0.05, 0.4, 1])
@pytest.mark.parametrize("count", [40, 2500])
def test_neighbours_are_those_of_a_tree_and_invalid_points_come_last(count, share):
    random = np.random.default_rng(0)
    points, queries = random.uniform(0, 1000, (count, 2)), random.uniform(0, 1000, (300, 2))
    points[::2] = points[::2] / 5 + 300  # a dense huddle
    valid = np.arange(count) < max(share * count, 1)
    found, there = np.array(find(queries, points, valid, 8)), min(valid.sum(), 8)
    plain = KDTree(points[valid]).query(queries, range(1, there + 1))[1]
    assert np.array_equal(found[:, :2][:, :there], plain[:, :2])
    assert (found[:, :there] == plain).mean() >= (1 if count == 40 else 0.99)
    assert found.max() < count and not valid[found[:, there:]].any()
