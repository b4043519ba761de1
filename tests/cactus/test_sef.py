import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal

from trackjax.cactus import competition, sef
from trackjax.cactus.competition import compete
from trackjax.cactus.settings import Hparams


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


def ellipses(*paths):
    """Detection maps of ellipses of 12 by 6 cells, whose centres take these paths."""
    y, x = np.indices((40, 60)) + 0.5
    each = [[np.hypot((x - cx) / 6, (y - cy) / 3) < 1 for cx, cy in path] for path in paths]
    return np.any(each, 0).astype(np.float32)


@pytest.fixture(scope="module")
def follow():
    def scan(step, state, images):
        return jax.lax.scan(lambda now, image: step(Hparams(), now, image), state, images)[1]

    return jax.jit(scan, static_argnums=0)


def test_a_lone_sef_learns_an_objects_place_and_shape_as_a_competition_of_one_does(follow):
    path = np.linspace([10, 12], [48, 28], 30)
    alone = follow(sef.step, sef.init(Hparams(), (12, 13)), ellipses(path))
    assert_allclose(alone.box[10:, :2], path[10:], atol=1)
    assert_allclose(alone.box[-1, 2:4], [12, 6], atol=1.5)
    among = follow(competition.step, competition.init(Hparams(), [(12, 13)]), ellipses(path))
    first = jax.tree.map(lambda slots: slots[:, 0], among)
    chex.assert_trees_all_close(alone, first, atol=0.01)


def test_competing_sefs_keep_to_their_own_objects_where_lone_ones_do_not(follow):
    paths = np.linspace([[10, 17], [50, 23]], [[50, 17], [10, 23]], 60).swapaxes(0, 1)
    images, starts = ellipses(*paths), paths[:, 0]
    together = follow(competition.step, competition.init(Hparams(), starts), images)
    assert_allclose(together.box[-1, :, :2], paths[:, -1], atol=1)
    assert together.identity[-1].tolist() == [1, 2]
    alone = follow(sef.step, sef.init(Hparams(), starts[0]), images)
    errors = (np.abs(boxes[:, :2] - paths[0]).max() for boxes in (together.box[:, 0], alone.box))
    assert next(errors) < 1.5 < next(errors)
