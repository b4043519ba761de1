"""The detector's pure parts, against plain oracles, and its file."""

import functools

import cv2
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from trackjax import InputError, make_frame, tracker
from trackjax.io.banks import load_bank
from trackjax.io.frames import resize
from trackjax.io.scenes import swarm_scene
from trackjax.io.scenes.menagerie import render_menagerie
from trackjax.multi.detector import files, halos, learning, network, pasting, survey, training
from trackjax.multi.detector.blocks import Blocks, grid_of
from trackjax.multi.detector.budget import choose_blocks
from trackjax.multi.detector.completion import complete
from trackjax.multi.detector.rendered import render_material
from trackjax.multi.evidence import light, packed
from trackjax.multi.evidence.instances import find_instances
from trackjax.multi.evidence.observe import look
from trackjax.multi.evidence.view import first_view
from trackjax.multi.examples.example import Example, cut_example, without_thin_parts
from trackjax.multi.scene.background import Background, estimate_background
from trackjax.multi.settings import Hparams, Spec


def ideal_maps(labels):
    """What a perfect network would say of a label image."""
    known = jnp.ones(labels.shape, bool)
    scene = pasting.Scene(None, None, jnp.float32(labels > 0), jnp.asarray(labels), known)
    targets = jax.jit(training.make_targets)(scene)
    heat = jax.scipy.special.logit(jnp.clip(targets.heat, 1e-4, 1 - 1e-4))
    offset = targets.offset * (targets.size > 1)[..., None]
    return network.Maps(40 * scene.foreground - 20, heat, offset, jnp.log(targets.size))


def in_blocks(array, grid):
    side = len(array) // grid[0]
    blocks = array.reshape(grid[0], side, grid[1], side, *array.shape[2:]).swapaxes(1, 2)
    return blocks.reshape(-1, *blocks.shape[2:])


def test_perfect_maps_give_back_touching_objects_exactly():
    labels = np.zeros((pasting.CANVAS,) * 2, np.int32)
    labels[10:30, 10:20], labels[12:26, 20:44], labels[60:80, 0:8] = 1, 2, 3
    cv2.ellipse(labels, (55, 55), (16, 5), 30, 0, 360, 4, cv2.FILLED)
    find, grid = jax.jit(find_instances, static_argnums=3), grid_of(labels.shape)
    maps = jax.tree.map(lambda each: in_blocks(each, grid), ideal_maps(labels))
    _, found, detections = find(maps, Blocks.every(grid), np.array(labels.shape), 12, Hparams())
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
        labels=np.zeros_like(material.tiles.labels),
    )
    pixels = material.sprites.pixels.copy()
    pixels[..., :3] = 200
    material = material._replace(sprites=material.sprites._replace(pixels=pixels), tiles=tiles)
    material = material._replace(upright=np.True_, contrast=np.float32(1))
    calm = pasting.Augmentations(faded=0, specks=0, echoes=0, resting=0, shadowed=0, disturbed=0)
    keys = jax.random.split(jax.random.key(0), 16)
    scenes = jax.jit(jax.vmap(pasting.paste_scene, (None, None, 0)))(calm, material, keys)
    assert 0.03 < scenes.foreground.mean() < 0.4
    images = np.moveaxis(scenes.image, 1, -1)
    assert_allclose(images[scenes.foreground == 0], 100, atol=0.1)
    assert images[scenes.foreground == 1].min() > 160
    assert np.array_equal(scenes.labels > 0, scenes.foreground > 0.3)
    assert (scenes.background == 100).all()


def test_enlarging_is_bilinear():
    maps = np.random.default_rng(0).normal(size=(2, 5, 7, 3)).astype(np.float32)
    plain = jax.image.resize(maps, (2, 10, 14, 3), "linear")
    assert_allclose(network._enlarge(maps), plain[:, 2:-2, 2:-2], atol=1e-5)


def test_the_network_on_a_rectangle_of_blocks_equals_itself_on_that_crop():
    inputs = np.random.default_rng(0).normal(size=(32, 48, 7)).astype(np.float32)
    blocks = Blocks.highest(np.pad(np.ones((2, 3)), [(1, 1), (2, 0)]), 6)
    apply = jax.jit(network.Detector().apply)
    params = {"params": files.load_detector(files.PRETRAINED).weights.params}
    plain, sparse = apply(params, inputs[None]), apply(params, in_blocks(inputs, (2, 3)), blocks)
    for whole, parts in zip(plain[0], sparse[0], strict=True):
        assert_allclose(in_blocks(whole[0], (2, 3)), parts, atol=1e-3)


def test_few_blocks_find_what_all_do_and_a_crowd_or_a_resting_object_is_not_missed():
    ground = np.random.default_rng(0).normal(180, 2, (150, 210, 3)).astype(np.uint8)
    places = [(25 + 52 * (n % 4), 30 + 45 * (n // 4)) for n in range(12)]

    def scene(count):
        image = ground.copy()
        for place in places[:count]:
            cv2.ellipse(image, place, (11, 7), 20, 0, 360, (60, 60, 60), cv2.FILLED)
        return image

    weights = files.load_detector(files.PRETRAINED).weights._replace(contrast=np.float32(120))
    spec = Spec(detections=16, blocks=24, moving_camera=False, full_interval=5)
    step = jax.jit(functools.partial(look, spec, Hparams(), weights))

    def found(view, image, index):
        evidence = step(view, make_frame(image, index))
        score, bounds = jax.device_get(evidence.detections[:2])
        return np.sort(bounds[score > 0.3], 0)

    empty = first_view(ground)
    sparse, full = (found(empty, scene(2), index) for index in (1, 5))
    assert len(full) == 2 and not np.array_equal(sparse, full)
    assert_allclose(sparse, full, atol=0.3)
    assert len(found(empty, scene(12), 1)) == 12
    # What is in the background too is held in view if the last key frames had it.
    resting = scene(12)[::-1]
    resting[:100] = ground[:100]
    still = first_view(resting)._replace(occupied=np.pad(np.full((3, 4), 2), [(6, 1), (0, 10)]))
    assert step(still, make_frame(resting, 1)).foreground[100:].max() > 0
    assert step(first_view(resting), make_frame(resting, 1)).foreground[100:].max() == 0
    assert step(first_view(resting), make_frame(resting, 5)).foreground[100:].max() > 0


@pytest.mark.parametrize(
    ("needed", "blocks"), [([0], 16), ([40] * 35 + [300], 32), ([40, 100], 48), ([300], 400)]
)
def test_the_budget_of_blocks_serves_most_frames(needed, blocks):
    """From 32, the rungs 48 and 64 hold 40 blocks and their trail. From 48 they would take 72."""
    assert choose_blocks(np.array(needed), (320, 320)) == blocks


def test_an_outline_is_not_trimmed_past_a_crisp_edge(request):
    ground = np.full((1, pasting.TILE, pasting.TILE, 3), 180, np.uint8)
    image = ground.copy()
    for place in [(25, 30), (70, 40), (50, 85)]:
        cv2.ellipse(image[0], place, (12, 6), 20, 0, 360, (60, 60, 60), cv2.FILLED)
    weights = files.load_detector(files.PRETRAINED).weights._replace(contrast=np.float32(120))
    unknown = np.full(image.shape[:3], pasting.DOUBTFUL, np.uint8)
    real = pasting.Tiles(image, ground, unknown), np.zeros_like(unknown)
    edge = learning.find_edge(Spec(), weights, learning.TrainingSet(None, *real, None, 1))

    def area(weights):
        found = survey.survey(survey.tile_spec(Spec()), np.float32(0.6), 1.0, weights, *real)
        return (found.labels > 0).sum()

    assert edge == 0 and area(weights) < 0.9 * area(weights._replace(edge=edge))
    reason = "before it has learned from a video, the detector's outline is 4% too small"
    request.applymarker(pytest.mark.xfail(raises=AssertionError, reason=reason))
    assert area(weights._replace(edge=edge)) == pytest.approx((image[..., 0] < 99).sum(), rel=0.03)


def test_bright_gaps_between_dark_cells_are_halos_and_a_bright_animal_is_not():
    ground = np.full((pasting.TILE, pasting.TILE, 3), 100, np.uint8)
    image = ground.copy()
    image[10:40, 10:40], image[10:40, 23:27], image[60:90, 60:90] = 40, 160, 160
    background = Background(ground, image[None], 0.15)
    cell, animal = (Example(0, at, np.ones((30, 13), bool)) for at in [(10, 10), (60, 60)])
    assert halos.polarity_of(background, [cell], 60) == -1
    assert halos.polarity_of(background, [cell, cell, animal], 60) == 0
    found = halos.find_halos(pasting.Tiles(image[None], ground[None], None), -1, 60)[0]
    assert found[10:40, 23:27].all() and found[:50].sum() == 120 and not found[63:87, 63:87].any()


def test_a_walkers_legs_are_completed_and_a_whole_walker_is_kept():
    footage = render_menagerie(1007)  # which the pre-trained detector has not seen
    background = estimate_background(footage.images, None, 0.15)
    wholes = [cut_example(sample, labels == 1) for sample, labels in enumerate(footage.labels[:12])]
    wholes = [each for each in wholes if each.area and each.is_inside(background.image.shape)]
    zoom = network.OBJECT_SIZE / np.median([each.area for each in wholes]) ** 0.5
    legs = []
    for sample, corner, mask in wholes:
        legs.append(cut_example(sample, mask & (np.indices(mask.shape)[0] > len(mask) / 2), corner))
    samples = np.stack([resize(sample, zoom) for sample in background.samples])
    completed = complete(background, legs + wholes, samples, zoom)
    heights = np.array([len(each.mask) for each in completed])
    ratios = heights.reshape(2, -1) / [len(each.mask) for each in wholes]
    assert np.median(ratios, 1) == pytest.approx([1, 1], abs=0.1)


@pytest.mark.parametrize("seed", [2, 3])
def test_a_rendered_tiles_labels_lie_on_what_differs(seed):
    tiles = render_material(seed).tiles
    apart = np.abs(tiles.image.astype(int) - tiles.background).mean(-1)
    assert apart[(tiles.labels > 0)].mean() > 3 * apart[tiles.labels == 0].mean()


def test_thin_parts_go_as_they_do_under_opencv():
    noise = np.random.default_rng(0).normal(size=(60, 70))
    mask = cv2.GaussianBlur(noise, None, 2) > 0
    opened = jax.jit(survey.without_thin_parts)(mask)
    assert 0 < opened.sum() < mask.sum() and np.array_equal(opened, without_thin_parts(mask, 2))


def test_light_that_halves_on_one_side_is_undone_and_an_object_is_not():
    background = np.random.default_rng(0).integers(45, 100, (3, 96, 144)) * np.float32(2)
    scene = background.copy()
    scene[:, 40:52, 20:32] = scene[:, :16, :16] = 20
    seen = scene.copy()
    seen[..., :72] = (seen[..., :72] + 8) / 2 - 8

    @jax.jit
    def relight(seen, background):
        seen, background = packed.from_planes(seen), packed.from_planes(background)
        even, size = light.even_light(seen.shape), jnp.array([144, 96])
        gains = light.measure_gains(seen, background, even[0] > 0, even, size)
        return packed.to_planes(light.relight(seen, gains))

    lit = np.array(relight(seen, background))
    assert_allclose(np.delete(lit, range(68, 76), -1), np.delete(scene, range(68, 76), -1), atol=1)


def test_the_median_of_the_light_is_the_plain_one():
    values = np.random.default_rng(0).integers(0, 9, (13, 500)).astype(np.float32)
    assert_allclose(jax.jit(light._median)(list(values)), np.median(values, 0))


def test_a_detector_comes_back_from_its_file_and_other_files_are_refused(tmp_path):
    learned = files.load_detector(files.PRETRAINED)._replace(looks=np.ones((3, 6), "f4"))
    (path := tmp_path / "d.safetensors").write_bytes(files.encode_detector(learned))
    jax.tree.map(np.testing.assert_array_equal, files.load_detector(path), learned)
    del learned.weights.params["heads"]
    path.write_bytes(files.encode_detector(learned))
    bank = files.ASSETS / "crbm4.safetensors"
    for given, message in [(path, "damaged"), (bank, "not a detector"), (tmp_path, "is a folder")]:
        with pytest.raises(InputError, match=message):
            files.require_fit(Spec(), files.load_detector(given).weights)


def test_a_bank_starts_the_first_layer():
    kernel = files.starting_weights(Spec(), "crbm4").params["down0"]["kernel"]
    given = np.asarray(load_bank("crbm4").filters)[1, ..., 0]
    assert np.corrcoef(kernel[..., 3, 2].ravel(), given.ravel())[0, 1] == pytest.approx(1)


def test_there_is_room_for_a_crowd_of_objects_too_small_to_enlarge():
    frames = list(swarm_scene(500, 8, 800).frames())
    preset = tracker.load_preset("default", {"outlines": "blobs", "steps": 0})
    assert tracker.calibrate(*preset, frames).spec.detections > 500
