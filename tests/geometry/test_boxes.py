import jax
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from trackjax.gated import sampling
from trackjax.geometry import boxes
from trackjax.io.training_videos import cut_patch

BOXES = st.tuples(*[st.floats(-20, 20)] * 2, *[st.floats(1, 40)] * 2).map(np.array)
IMAGE = np.random.default_rng(0).integers(0, 256, (30, 40, 3), np.uint8)
crop = jax.jit(boxes.crop, static_argnums=(2, 3))


@given(BOXES, BOXES)
def test_overlap_equals_that_of_polygons(a, b):
    first, second = (shapely.box(*(x[:2] - x[2:] / 2), *(x[:2] + x[2:] / 2)) for x in (a, b))
    expected = (first & second).area / (first | second).area
    assert boxes.overlap(a, b) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("taps", [2, 4])
def test_a_crop_at_whole_pixels_copies_them_and_repeats_the_border(taps):
    expected = np.pad(IMAGE, [(0, 0), (2, 0), (0, 0)], "edge")[5:13, :8]
    np.testing.assert_allclose(crop(IMAGE, np.array([2.0, 9, 8, 8]), 8, taps), expected, atol=1e-3)


@given(BOXES)
def test_the_device_and_the_host_crop_alike(box):
    np.testing.assert_allclose(crop(IMAGE, box, 8, 2), cut_patch(IMAGE, box, 8), atol=8)


@pytest.mark.parametrize("side", [16, 41, 100])
def test_shrinking_does_not_shift_a_ramp(side):
    ramp = np.tile(np.arange(200.0)[:, None] + 0.5, (200, 1, 1))
    centres = 100.3 + (np.arange(8) - 3.5) * side / 8
    result = crop(ramp, np.array([100.3, 100, side, side]), 8, 4)
    np.testing.assert_allclose(result[0, :, 0], centres, atol=0.1 * side / 8)


@pytest.mark.parametrize("size", [(40, 40), (1, 200), (300, 20)])
def test_examples_overlap_the_target_as_labelled(size):
    box, key = np.array([50.0, 60, *size]), jax.random.key(0)
    positives = boxes.overlap(
        jax.jit(sampling.draw_positives, static_argnums=2)(key, box, 200), box
    )
    negatives = boxes.overlap(
        jax.jit(sampling.draw_negatives, static_argnums=2)(key, box, 200), box
    )
    assert 0.7 <= positives.min() < 0.75 and positives.max() > 0.9
    assert 0.45 < negatives.max() <= 0.5 and negatives.min() == 0
