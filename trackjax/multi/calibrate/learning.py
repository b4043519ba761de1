"""Training the detector on one video: first on its pasted examples, then on its own frames too."""

import dataclasses
import functools
import itertools
from typing import Any, NamedTuple

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from tqdm import tqdm

from trackjax.interface import LEAN
from trackjax.io.frames import resize
from trackjax.multi.calibrate import resting
from trackjax.multi.calibrate.background import Background, difference
from trackjax.multi.calibrate.camera import has_landmarks
from trackjax.multi.calibrate.material import TILES, Example, cut_tiles, make_sprite, stack_sprites
from trackjax.multi.detector.files import Learned
from trackjax.multi.detector.network import OBJECT_SIZE, Detector, Weights
from trackjax.multi.detector.pasting import DOUBTFUL, LABELLED, Augmentations, Material, Tiles
from trackjax.multi.detector.training import learning_rate, start_training, train_step
from trackjax.multi.evidence.observe import detect, to_planes
from trackjax.multi.settings import Hparams, Spec

_LONGEST = 48
"""Working pixels along a typical example, beyond which the network could not see it whole."""
_STATIC = 0.08
"""A detection that differs from the background by under this share of the contrast is false."""
_TRIMS, _EDGE_TILES, _FLAT_TOP = np.linspace(0, 0.4, 11), 16, 0.99


def working_scale(examples: list[Example]) -> float:
    """The scale that gives the examples the detector's size, or less if they are very long."""
    measures = np.log([[np.sqrt(example.area), example.length] for example in examples])
    # Between the small and the large, so that both are in reach when kinds differ.
    size, length = np.exp(np.quantile(measures, [0.1, 0.7], axis=0).mean(0))
    return float(min(OBJECT_SIZE / size, _LONGEST / length))


def stand_upright(examples: list[Example]) -> bool:
    """Whether the examples' long axes agree, as those of people and of cars on a road do."""
    xx, xy, _, yy = np.array([each.moments()[1].ravel() for each in examples]).T
    axes = (xx - yy + 2j * xy) / (xx + yy)
    return bool(abs(axes.sum()) > 0.6 * abs(axes).sum())


def count_objects(background: Background, zoom: float) -> float:
    """About how many objects the fullest sample holds."""
    return float(background.foreground.sum((1, 2)).max() * (zoom / OBJECT_SIZE) ** 2)


class Footage(NamedTuple):
    """What a detector is learned from, of one video or of several."""

    material: Material
    real: Tiles
    looks: np.ndarray
    lengths: list[float]
    """Of the examples, in source pixels."""
    crowd: float
    landmarks: bool


def learn(
    spec: Spec,
    start: Weights,
    background: Background,
    examples: list[Example],
    held: float,
    scale: float,
    seed: int,
) -> Learned:
    """A detector for frames at `scale` times the source's size. The samples are at `held` times."""
    return train(spec, start, gather(background, examples, held, scale, seed), scale, seed)


def gather(
    background: Background, examples: list[Example], held: float, scale: float, seed: int
) -> Footage:
    """All that `train` needs of a video, whose size is the same for every video."""
    looks = resting.describe_examples(background, examples, held)
    background = resting.without_look_alikes(background, looks, held)
    random, zoom = np.random.default_rng(seed % 2**32), scale / held
    material, real = gather_material(random, background, examples, zoom)
    lengths = [float(example.length) / held for example in examples]
    crowd = count_objects(background, zoom)
    return Footage(material, real, looks, lengths, crowd, has_landmarks(background.image))


def pool(videos: list[Footage]) -> Footage:
    """Takes sprites and tiles from each video in turn, and facts from the middle one."""

    def mix(*parts: np.ndarray) -> np.ndarray:
        if not np.ndim(parts[0]):
            return np.sort(parts)[len(parts) // 2]
        return np.stack([parts[row % len(parts)][row] for row in range(len(parts[0]))])

    material, real = jax.tree.map(mix, *(video[:2] for video in videos))
    _, _, looks, lengths, crowds, landmarks = zip(*videos, strict=True)
    every = np.concatenate(lengths).tolist()
    return Footage(material, real, np.concatenate(looks), every, max(crowds), any(landmarks))


def train(spec: Spec, start: Weights, footage: Footage, scale: float, seed: int) -> Learned:
    material, key = footage.material, jax.random.key(seed % 2**32)
    weights = Weights(start.params, material.contrast, np.float32(scale))
    training = jax.tree.map(jnp.array, start_training(start.params))
    anchor = (jax.device_put(start.params), spec.mmd_weight) if spec.mmd_weight else None
    network, how, material = Detector(spec.skips), Augmentations(), jax.device_put(material)
    for step in tqdm(range(spec.steps), "learning", unit="step", disable=None, leave=False):
        if step == round((1 - spec.self_training) * spec.steps):
            labelled = label_tiles(spec, weights._replace(params=training.params), footage.real)
            mixed = jax.tree.map(lambda a, b: np.r_[a[len(b) :], b], material.tiles, labelled)
            material = material._replace(tiles=jax.device_put(mixed))
        rate = learning_rate(spec.learning_rate, step, spec.steps)
        training, loss = train_step(network, training, how, material, key, step, rate, anchor)
        loss.block_until_ready()
    provenance = {
        "made_by": "track",
        "seed": seed,
        "skips": spec.skips,
        "examples": len(footage.lengths),
        "object_size": round(float(np.median(footage.lengths)), 1),
        "crowd": round(footage.crowd, 1),
        "upright": bool(material.upright),
        "landmarks": footage.landmarks,
    }
    weights = weights._replace(params=jax.device_get(training.params))
    weights = weights._replace(edge=find_edge(spec, weights, footage.real))
    return Learned(weights, footage.looks, provenance)


def gather_material(
    random: np.random.Generator, background: Background, examples: list[Example], zoom: float
) -> tuple[Material, Tiles]:
    """What the first scenes are pasted from, and tiles of real objects that have no labels yet."""
    insides = (background.differences[e.sample][e.window][e.mask] for e in examples)
    levels = [np.quantile(inside, 0.75) for inside in insides]
    contrast = max(float(np.median(levels)), 4 * background.noise)
    threshold = min(1.5 * contrast / background.contrast, 1) * background.threshold
    foreground = dataclasses.replace(background, threshold=threshold).foreground
    samples = np.stack([resize(sample, zoom) for sample in background.samples])
    empty = resize(background.image, zoom)
    sprites = stack_sprites([make_sprite(e, zoom, samples[e.sample], empty) for e in examples])

    # What is left of a sample without anything object-sized is real noise, leaves and specks.
    large = np.zeros(samples.shape[:3], bool)
    for index, mask in enumerate(foreground):
        mask = (resize(mask * np.uint8(255), zoom) > 100).view(np.uint8)
        _, labels, stats, _ = cv2.connectedComponentsWithStats(mask)
        mask = np.append(False, stats[1:, 4] > OBJECT_SIZE**2 / 12)[labels.astype(int)]
        large[index] = cv2.dilate(mask.view(np.uint8), np.ones((7, 7)))
    changes = np.stack([cv2.absdiff(sample, empty)[::4, ::4, 1] for sample in samples]) ** 2.0
    # Whatever stands out in the background is what might be taken for an object.
    edges = difference(empty, cv2.blur(empty, (15, 15)))[::4, ::4] ** 2.0
    cleared = np.where(large[..., None], empty, samples)
    occupied = large[:, ::4, ::4]
    tiles = cut_tiles(random, cleared, empty, changes * ~occupied + edges + edges.mean() / 2 + 1)
    real = cut_tiles(random, samples, empty, np.sqrt(changes) * occupied + 0.01, TILES // 2)
    upright = not background.plain and stand_upright(examples)
    facts: tuple = np.float32(contrast), np.bool_(background.plain), np.bool_(upright)
    return Material(sprites, tiles, *facts), real


def label_tiles(spec: Spec, weights: Weights, tiles: Tiles) -> Tiles:
    """The tiles with the detector's confident objects, and with its doubtful ones left out."""
    labelled = []
    for image, background, _ in zip(*tiles, strict=True):
        foreground, labels, found = _detect_tile(spec, weights, image, background, 0)
        # The background is taken to be empty, so what does not differ from it is a mistake.
        differences = difference(image, background).ravel()
        apart = np.bincount(labels.ravel(), differences, len(found.score) + 1)
        static = apart[1:] < _STATIC * weights.contrast * found.area
        foreground = foreground * ~np.append(False, static)[labels]
        sure = np.append(False, (found.score > spec.sure_score) & ~static)
        numbers = (sure.cumsum() * sure)[labels]
        doubtful = ((foreground > 0.5) & (numbers == 0)) | (numbers > LABELLED)
        doubtful = cv2.dilate(doubtful.view(np.uint8), np.ones((3, 3))) > 0
        labelled.append(np.where(doubtful, DOUBTFUL, numbers).astype(np.uint8))
    return tiles._replace(labels=jnp.asarray(np.stack(labelled)))


def find_edge(spec: Spec, weights: Weights, tiles: Tiles) -> np.float32:
    """The `trim` at which the difference from the background falls most across the outlines."""
    falls, lengths = np.zeros((2, len(_TRIMS)))
    for image, background, _ in itertools.islice(zip(*tiles, strict=True), _EDGE_TILES):
        apart = cv2.absdiff(image, background).mean(-1)
        for index, trim in enumerate(_TRIMS):
            inside = np.int8(_detect_tile(spec, weights, image, background, trim)[1] > 0)
            for axis in (0, 1):
                crossing = np.diff(inside, axis=axis)
                falls[index] += (np.diff(apart, axis=axis) * crossing).sum()
                lengths[index] += np.count_nonzero(crossing)
    steepness = falls / (lengths + 1)
    # The top is flat, and on a curved edge lies a little inside, so take its outer end.
    steepest = steepness >= _FLAT_TOP * steepness.max()
    return np.float32(_TRIMS[steepest.argmax()] if steepness.max() > 0 else weights.edge)


def _detect_tile(
    spec: Spec, weights: Weights, image: np.ndarray, background: np.ndarray, trim: float
) -> tuple:
    shapes = Spec(detections=4 * LABELLED, skips=spec.skips)
    return jax.device_get(_detect(shapes, np.float32(trim), weights, image, background))


@functools.partial(jax.jit, static_argnums=0, compiler_options=LEAN)
def _detect(spec: Spec, trim: Any, weights: Weights, image: Any, background: Any) -> tuple:
    return detect(spec, Hparams(trim=trim), weights, to_planes(image), to_planes(background))
