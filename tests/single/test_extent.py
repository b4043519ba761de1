"""The extent network, with its shipped weights, on drawn shapes that it was not trained on."""

import chex
import cv2
import jax
import numpy as np
import pytest
import safetensors.numpy
from scipy.interpolate import RegularGridInterpolator

from trackjax import tracker
from trackjax.geometry.boxes import overlap
from trackjax.io.weights.backbone import fetch_backbone
from trackjax.io.weights.tensors import ASSETS, load_tensors
from trackjax.presets.follow import for_this_device
from trackjax.presets.weights import save_weights
from trackjax.single import cues
from trackjax.single.colour import count_colours
from trackjax.single.fitting import fit_extent, learn_extent
from trackjax.single.patches import describe

FIRST = np.float32([0, 0, 30, 30])


def ellipse(width, height, colour=(220, 60, 40)):
    patch = np.full((81, 81, 3), 120, np.uint8)
    cv2.ellipse(patch, (40, 40), (width // 2, height // 2), 0, 0, 360, colour, -1)
    return np.float32(patch + np.random.default_rng(0).normal(0, 4, patch.shape)).clip(0, 255)


@pytest.fixture(scope="module")
def fit():
    """The first box after six corrections on a later patch, and what the network last said."""
    spec, hparams, weights = tracker.load_preset(command="follow")

    @jax.jit
    def run(hparams, weights, patches):
        pyramid = describe(spec, hparams, weights, patches, count_colours(patches[0], FIRST))
        reference = learn_extent(weights, pyramid, FIRST)
        later = jax.tree.map(lambda maps: maps[1:], pyramid)

        def correct(box, _=None):
            return fit_extent(hparams, weights, reference, later, box)

        box, _ = jax.lax.scan(correct, FIRST, length=5)
        return correct(box)

    def fit(patch, weights=weights, **changes):
        patches = np.stack([ellipse(30, 30), patch])
        return jax.device_get(run(hparams._replace(**changes), weights, patches))

    return fit


@pytest.mark.parametrize("size", [(30, 30), (44, 22), (20, 40), (20, 20), (42, 42)])
def test_the_box_fits_a_target_that_has_changed_shape(fit, size):
    box, _ = fit(ellipse(*size))
    assert overlap(box, np.float32([0, 0, *size])) > 0.8


def test_gains_of_zero_fix_the_scale_and_the_aspect(fit):
    assert fit(ellipse(44, 36), scale_gain=0.0)[0][2:].prod() == pytest.approx(900, rel=1e-4)
    width, height = fit(ellipse(44, 36), aspect_gain=0.0)[0][2:]
    assert width == pytest.approx(height, rel=1e-4) and width > 35


def test_an_empty_patch_is_doubted(fit):
    _, empty = fit(ellipse(30, 30, (120, 120, 120)))
    _, shown = fit(ellipse(34, 26))
    assert empty.visible < 0 < shown.visible and empty.errors.min() > 2 * shown.errors.max()


@pytest.mark.xfail(reason="doubt only slows a side; the tracker fits no box where it has no peak")
def test_an_empty_patch_moves_nothing(fit):
    box, _ = fit(ellipse(30, 30, (120, 120, 120)))
    assert overlap(box, FIRST) > 0.8


def test_a_small_window_is_sampled_bilinearly():
    maps, box = np.random.default_rng(0).random((9, 9, 2), np.float32), np.float32([3, -2, 12, 20])
    x, y = box[:2, None] + cues.window(box)[2:, None] * np.linspace(-0.45, 0.45, 10)
    cells = np.arange(-32, 33, 8)
    expected = RegularGridInterpolator((cells, cells), maps)((y[:, None], x))
    np.testing.assert_allclose(cues.sample(maps, 8, box, 10), expected, atol=1e-5)


def test_with_another_backbone_the_network_reads_only_its_cues(fit, tmp_path):
    ours = tracker.load_preset(command="follow", weights=fetch_backbone()).weights
    assert ours["extent"]["fine_features"]["kernel"].any()
    tensors = safetensors.numpy.load_file(fetch_backbone())
    tensors["conv1.weight"] = -tensors["conv1.weight"]
    safetensors.numpy.save_file(tensors, other := tmp_path / "other.safetensors")
    with pytest.warns(match="boxes will be less exact"):
        weights = tracker.load_preset(command="follow", weights=other).weights
    assert not weights["extent"]["fine_features"]["kernel"].any()
    box, _ = fit(ellipse(44, 22), weights)
    assert overlap(box, np.float32([0, 0, 44, 22])) > 0.8


def test_weights_are_plain_when_loaded_even_if_they_were_saved_for_the_cpu(tmp_path):
    plain = tracker.load_preset(command="follow").weights
    fast = for_this_device(plain)
    assert plain["backbone"]["layer1.0"]["conv1"]["kernel"].shape == (3, 3, 64, 64)
    assert fast["backbone"]["layer1.0"]["conv1"]["kernel"].shape == (25, 64, 64)
    save_weights(path := tmp_path / "weights.safetensors", fast)
    loaded = tracker.load_preset(command="follow", weights=path).weights
    chex.assert_trees_all_close(loaded, plain, atol=1e-5)


def test_the_shipped_network_never_saw_what_follow_is_scored_on(shared_data):
    _, provenance = load_tensors(ASSETS / "resnet-extent.safetensors", "extent network")
    scored = {
        each.name
        for name in ("dev", "more", "masks")
        for each in (shared_data / "sot" / name).iterdir()
    }
    assert provenance["trained_on"] and not (scored | {"car1"}) & set(provenance["trained_on"])
