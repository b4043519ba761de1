import jax.numpy as jnp
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from trackjax.geometry import ellipses, moments, pooling, windows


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
    turned = (x - 90 + 1j * (y - 110)) * np.exp(-1j * body.angle)
    mask = np.hypot(turned.real / 30, turned.imag / 10) < 2
    _, mean, covariance = moments.moments(mask * 1.0, x[0], y[:, 0])
    assert_allclose(moments.oriented_box(mean, covariance, 2.0), [90, 110, 120, 40, 30], atol=0.5)
    along, across = np.array([[2.0, 0], [0, 2]])
    ends = np.subtract(ellipses.to_image(body, along, across), [[90], [110]]).T @ [1, 1j]
    assert_allclose(ends / np.exp(1j * body.angle), [60, 20j], atol=1e-3)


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
