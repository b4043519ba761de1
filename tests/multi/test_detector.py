"""The detector's pure parts, against plain oracles, and its file."""

import cv2
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from trackjax import InputError
from trackjax.io.banks import load_bank
from trackjax.multi.calibrate.rendered import render_material
from trackjax.multi.detector import files, network, pasting, training
from trackjax.multi.evidence.instances import find_instances
from trackjax.multi.evidence.light import even_light, relight
from trackjax.multi.settings import Hparams, Spec


def ideal_maps(labels):
    """What a perfect network would say of a label image."""
    known = jnp.ones(labels.shape, bool)
    scene = pasting.Scene(None, None, jnp.float32(labels > 0), jnp.asarray(labels), known)
    targets = jax.jit(training.make_targets)(scene)
    heat = jax.scipy.special.logit(jnp.clip(targets.heat, 1e-4, 1 - 1e-4))
    offset = targets.offset * (targets.size > 1)[..., None]
    return network.Maps(40 * scene.foreground - 20, heat, offset, jnp.log(targets.size))


def test_perfect_maps_give_back_touching_objects_exactly():
    labels = np.zeros((pasting.CANVAS,) * 2, np.int32)
    labels[10:30, 10:20], labels[12:26, 20:44], labels[60:80, 0:8] = 1, 2, 3
    cv2.ellipse(labels, (55, 55), (16, 5), 30, 0, 360, 4, cv2.FILLED)
    find = jax.jit(find_instances, static_argnums=1)
    _, found, detections = find(ideal_maps(labels), 8, Hparams())
    assert (detections.score > 0.9).sum() == (detections.score > 0).sum() == 4
    for label in range(1, 5):
        points = np.argwhere(labels == label)[:, ::-1]
        index = int(found[*points[0, ::-1]]) - 1
        assert np.array_equal(found == index + 1, labels == label)
        assert_allclose(detections.bounds[index], [*points.min(0), *points.max(0) + 1], atol=1e-3)
        assert_allclose(detections.centroid[index], points.mean(0) + 0.5, atol=1e-3)
        covariance = np.cov(points.T, bias=True) + np.eye(2) / 12
        assert_allclose(detections.covariance[index], covariance, atol=1e-2)
        assert detections.area[index] == len(points)


def test_pasted_objects_are_where_their_labels_say():
    material = render_material(0)
    tiles = material.tiles._replace(
        image=np.full_like(material.tiles.image, 100),
        background=np.full_like(material.tiles.image, 100),
    )
    pixels = material.sprites.pixels.copy()
    pixels[..., :3] = 200
    material = material._replace(sprites=material.sprites._replace(pixels=pixels), tiles=tiles)
    material = material._replace(plain=np.False_, contrast=np.float32(1))
    calm = pasting.Augmentations(faded=0, resting=0, shadowed=0, disturbed=0)
    keys = jax.random.split(jax.random.key(0), 16)
    scenes = jax.jit(jax.vmap(pasting.paste_scene, (None, None, 0)))(calm, material, keys)
    assert 0.03 < scenes.foreground.mean() < 0.4
    assert_allclose(scenes.image[scenes.foreground == 0], 100, atol=0.1)
    assert scenes.image[scenes.foreground == 1].min() > 160
    assert np.array_equal(scenes.labels > 0, scenes.foreground > 0.3)
    assert (scenes.background == 100).all()


def test_enlarging_is_bilinear():
    maps = np.random.default_rng(0).normal(size=(2, 5, 7, 3)).astype(np.float32)
    plain = jax.image.resize(maps, (2, 10, 14, 3), "linear")
    assert_allclose(network._enlarge(maps)[:, 1:-1, 1:-1], plain[:, 1:-1, 1:-1], atol=1e-5)


def test_light_that_halves_on_one_side_is_undone_and_an_object_is_not():
    background = np.random.default_rng(0).uniform(90, 200, (3, 96, 144)).astype(np.float32)
    scene = background.copy()
    scene[:, 40:52, 20:32] = 20
    seen = scene.copy()
    seen[..., :72] = (seen[..., :72] + 8) / 2 - 8
    shape = 96, 144
    lit = np.array(jax.jit(relight)(seen, background, np.zeros(shape), even_light(shape))[0])
    assert_allclose(np.delete(lit, range(68, 76), -1), np.delete(scene, range(68, 76), -1), atol=1)


def test_a_detector_comes_back_from_its_file_and_other_files_are_refused(tmp_path):
    learned = files.load_detector(files.PRETRAINED)._replace(looks=np.ones((3, 6), "f4"))
    (path := tmp_path / "d.safetensors").write_bytes(files.encode_detector(learned))
    jax.tree.map(np.testing.assert_array_equal, files.load_detector(path), learned)
    del learned.weights.params["heads"]
    path.write_bytes(files.encode_detector(learned))
    bank = files.ASSETS / "crbm4.safetensors"
    for given, message in [(path, "damaged"), (bank, "not a detector"), (tmp_path, "is a folder")]:
        with pytest.raises(InputError, match=message):
            files.load_detector(given)


def test_a_bank_starts_the_first_layer():
    kernel = files.starting_weights(Spec(), "crbm4").params["down0"]["kernel"]
    given = np.asarray(load_bank("crbm4").filters)[1, ..., 0]
    assert np.corrcoef(kernel[..., 3, 2].ravel(), given.ravel())[0, 1] == pytest.approx(1)
