import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.reference import filters as reference
from trackjax.filters import whitening
from trackjax.filters.bank import FilterBank, correlate, join, respond, split, to_grey

pytestmark = pytest.mark.usefixtures("full_precision")


def noise(height, width):
    return np.random.default_rng(0).integers(0, 256, (height, width, 3), dtype=np.uint8)


@pytest.mark.parametrize(
    ("size", "channels", "stride", "shape"),
    [(16, 1, 2, (45, 62)), (7, 3, 1, (20, 31)), (4, 1, 7, (30, 29)), (32, 1, 3, (5, 1))],
)
def test_response_equals_opencv(size, channels, stride, shape):
    filters = np.random.default_rng(1).normal(size=(3, size, size, channels)).astype("f4") / size
    response = respond(FilterBank(filters), noise(*shape), stride)
    assert response.shape == (-(-shape[0] // stride), -(-shape[1] // stride), 3)
    assert response.dtype == np.float32
    expected = reference.respond(filters, noise(*shape), stride)
    np.testing.assert_allclose(response, expected, atol=1e-4)


@pytest.mark.parametrize(("size", "stride"), [(16, 2), (7, 2), (4, 1), (7, 1), (2, 5)])
def test_cells_are_centred_on_their_blocks(size, stride):
    centres = np.moveaxis(np.mgrid[:50, :50] + 0.5, 0, -1)
    means = np.eye(2)[:, None, None] * np.ones((size, size, 1)) / size**2
    cell = jax.jit(correlate, static_argnums=2)(means, centres, stride)[5, 6]
    np.testing.assert_allclose(cell, np.array([5.5, 6.5]) * stride, atol=0.5001)


@pytest.mark.parametrize("level", [0, 77, 255])
def test_a_blank_image_gives_no_response(level):
    response = respond(FilterBank(jnp.ones((1, 4, 4, 1))), np.full((33, 41, 3), level, np.uint8))
    np.testing.assert_array_equal(response, 0)


@pytest.mark.parametrize("frequency", [0.1, 0.25, 0.45])
def test_whitening_scales_a_grating_by_the_stated_gain(frequency):
    grating = np.tile(np.cos(2 * np.pi * frequency * (np.arange(100) + 0.5)), (8, 1))
    gain = frequency * np.exp(-((frequency / 0.4) ** 4))
    np.testing.assert_allclose(jax.jit(whitening.whiten)(grating), gain * grating, atol=1e-3)


def test_opposite_borders_make_no_edge():
    step = np.tile(np.repeat([0.0, 1.0], 100), (8, 1))
    edges = np.abs(jax.jit(whitening.whiten)(step))
    assert edges[:, [0, -1]].max() < 0.05 * edges.max()


def test_grey_input_has_zero_mean_and_unit_rms():
    prepared = np.asarray(jax.jit(whitening.preprocess)(noise(30, 40)))
    assert (prepared.mean(), prepared.std()) == pytest.approx((0, 1), abs=1e-5)


def test_a_mixed_bank_responds_as_its_parts_do():
    parts = [np.random.default_rng(2).normal(size=(n, n, 1)).astype("f4") for n in (4, 16, 8)]
    mixed = respond(join(parts), noise(45, 62), 2)
    for index, part in enumerate(parts):
        alone = reference.respond(part[None], noise(45, 62), 2)
        np.testing.assert_allclose(mixed[..., index], alone[..., 0], atol=1e-3)


def test_split_undoes_join():
    parts = [np.full((size, size, 1), size, "f4") for size in (4, 7, 16)]
    for part, again in zip(parts, split(join(parts)), strict=True):
        np.testing.assert_array_equal(again, part)


def test_rgb_filters_turn_grey_by_luma():
    grey = to_grey(FilterBank(jnp.eye(3).reshape(3, 1, 1, 3)))
    np.testing.assert_allclose(grey.filters.ravel(), [0.299, 0.587, 0.114])
    assert to_grey(grey) is grey


def test_preprocessing_repeats_to_the_byte():
    image = jnp.asarray(noise(540, 960))
    assert len({np.asarray(whitening.preprocess(image)).tobytes() for _ in range(100)}) == 1
