import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from trackjax.geometry import components, ellipses, moments, pooling, windows

seeds = st.integers(0, 2**31)
label, covered = jax.jit(components.label), jax.jit(ellipses.covered, static_argnums=3)


@given(st.floats(2, 9), st.floats(0.5, 1.5), st.floats(-3.2, 3.2))
def test_a_box_describes_its_covariance(major, minor, angle):
    covariance = moments.covariance_of(jnp.array([major, minor]), angle)
    _, _, width, height, degrees = moments.oriented_box(jnp.zeros(2), covariance, 2.0)
    assert abs(degrees) <= 45.001
    again = moments.covariance_of(jnp.array([width, height]) / 4, np.radians(degrees))
    assert_allclose(again, covariance, atol=1e-3)


def test_a_solid_ellipse_fills_its_two_sigma_box():
    y, x = np.indices((200, 200)) + 0.5
    body = ellipses.Ellipse(jnp.array([90, 110]), jnp.array([30.0, 10]), np.radians(30))
    mask = np.hypot(*ellipses.to_body(body, x, y)) < 2
    _, mean, covariance = moments.moments(mask * 1.0, x[0], y[:, 0])
    assert_allclose(moments.oriented_box(mean, covariance, 2.0), [90, 110, 120, 40, 30], atol=0.5)
    assert_allclose(ellipses.to_image(body, *ellipses.to_body(body, 3.0, 4.0)), (3, 4), atol=1e-3)


@given(seeds)
def test_covered_cells_are_those_inside_an_ellipse(seed):
    random = np.random.default_rng(seed)
    centres, roots = random.uniform(-5, 35, (4, 2)), random.normal(0, 4, (4, 2, 2))
    covariances = roots @ roots.transpose(0, 2, 1) + np.eye(2)
    offsets = np.moveaxis(np.indices((20, 30))[::-1], 0, -1)[:, :, None] + 0.5 - centres
    distances = np.einsum("yxki,kij,yxkj->yxk", offsets, np.linalg.inv(covariances), offsets)
    found = covered(centres, covariances, np.array([True, True, True, False]), (20, 30))
    assert_array_equal(found, distances[..., :3].min(-1) < 1)


@given(seeds)
def test_regions_equal_scipys(seed):
    mask = np.random.default_rng(seed).random((20, 30)) < 0.55
    expected, count = ndimage.label(mask)
    labels = np.asarray(label(mask))
    assert (labels[~mask] == mask.size).all()
    pairs = set(zip(labels[mask], expected[mask], strict=True))
    assert len(pairs) == len(set(labels[mask])) == count


def test_the_heaviest_regions_are_measured():
    mask = np.zeros((20, 30), bool)
    mask[2:8, 3:5] = mask[10:14, 10:22] = mask[18, 1] = True
    mass, centres, covariances = components.heaviest(mask * 1.0, label(mask), 3, 2.0)
    assert_allclose(mass, [48, 12, 0])
    assert_allclose(centres[:2], [[16, 12], [4, 5]])
    assert_allclose(covariances[0], np.diag([144, 16]) / 12, atol=1e-4)


def test_windows_are_zero_beyond_the_image():
    image = jnp.arange(1.0, 10).reshape(3, 3)
    corner = windows.cut(windows.pad(image, 3), jnp.array([2, 0]), 3)
    assert_array_equal(corner, [[0, 0, 0], [2, 3, 0], [5, 6, 0]])
    assert_array_equal(windows.recentre(image, jnp.array([1, -1])), corner)


def test_local_means_equal_scipys():
    image = np.random.default_rng(0).random((7, 10))
    assert_allclose(
        pooling.box_mean(image, 2), ndimage.uniform_filter(image, 5, mode="constant"), 1e-5
    )
    padded = np.pad(image, [(0, 2), (0, 2)])
    assert_allclose(pooling.pool(image, 3), padded.reshape(3, 3, 4, 3).mean((1, 3)), 1e-5)
