import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal

from trackjax.cactus import sef
from trackjax.cactus.competition import compete


@pytest.mark.parametrize(("first", "second", "size"), [(9, 9, 9), (23, 9, 31), (31, 23, 9)])
def test_fft_convolution_has_no_wrap_around(first, second, size):
    random = np.random.default_rng(0)
    a, b = random.random((first, first)), random.random((second, second))
    edge = (first + second - 1 - size) // 2
    middle = (slice(edge, edge + size),) * 2
    assert_allclose(sef.convolve(a, b, size), signal.convolve2d(a, b)[middle], atol=1e-3)
    assert_allclose(sef.correlate(a, b, size), signal.correlate2d(a, b)[middle], atol=1e-3)


def test_prediction_moves_the_position_by_the_velocity():
    point = jnp.zeros((9, 9))
    state = sef.Sef(
        jnp.zeros(2, int), point.at[4, 4].set(1), point.at[3, 6].set(1), sef.gaussian(9, 1)
    )
    predicted = sef.predict(state, 0.5, 0.5)
    assert_array_equal(sef.peak_offset(predicted.position), [2, -1])
    assert_array_equal(sef.peak_offset(sef.predicted_image(predicted)), [2, -1])


def test_overlapping_claims_are_shared_in_proportion():
    claims = jnp.stack([jnp.ones((3, 3)), 3 * jnp.ones((3, 3))])
    shares = compete(claims, jnp.array([[0, 0], [2, 0]]), (4, 4), 0.0)
    assert_allclose(shares[:, 1], [[1, 1, 0.25], [0.75, 1, 1]])


@given(st.integers(0, 2**31))
def test_ownership_of_a_cell_sums_to_at_most_one(seed):
    random = np.random.default_rng(seed)
    centres = random.integers(8, size=(6, 2))
    shares = np.asarray(compete(jnp.array(random.random((6, 5, 5))), centres, (8, 8), 1e-3))
    total = np.zeros((13, 13))
    for (x, y), share in zip(centres, shares, strict=True):
        total[y : y + 5, x : x + 5] += share
    assert 0.9 < total.max() <= 1
