"""Training the detector on one video: first on its pasted examples, then on its own frames too."""

import functools
import itertools
from typing import Any

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from tqdm import tqdm

from trackjax.interface import LEAN
from trackjax.multi.detector.files import Learned
from trackjax.multi.detector.footage import Footage
from trackjax.multi.detector.network import Detector, Weights
from trackjax.multi.detector.pasting import DOUBTFUL, LABELLED, Tiles
from trackjax.multi.detector.training import learning_rate, start_training, train_step
from trackjax.multi.evidence.observe import detect
from trackjax.multi.examples.example import grow, without_thin_parts
from trackjax.multi.scene.background import difference
from trackjax.multi.settings import Hparams, Spec

_STATIC, _CLEAR = 0.08, 0.3
"""A detection that differs from the background by under the first share of the contrast is false.
What differs by the second, and is not thin, may be an object that was missed."""
_TRIMS, _EDGE_TILES, _FLAT_TOP = np.linspace(0, 0.4, 11), 16, 0.99
_SAME = 0.6
"""The IoU at which a detection is of a marked object alone."""
_SLOPPINESS = 0.06
"""The sigma of the log of a drawn box's size."""


def train(spec: Spec, start: Weights, footage: Footage, scale: float, seed: int) -> Learned:
    material, key = footage.material, jax.random.key(seed % 2**32)
    weights = Weights(start.params, material.contrast, np.float32(scale))
    training = jax.tree.map(jnp.array, start_training(start.params))
    anchor = (jax.device_put(start.params), spec.mmd_weight) if spec.mmd_weight else None
    network, material = Detector(spec.skips), jax.device_put(material)
    for step in tqdm(range(spec.steps), "learning", unit="step", disable=None, leave=False):
        if step == round((1 - spec.self_training) * spec.steps):
            labelled = label_tiles(spec, weights._replace(params=training.params), footage.real)
            mixed = jax.tree.map(lambda a, b: np.r_[a[len(b) :], b], material.tiles, labelled)
            material = material._replace(tiles=jax.device_put(mixed))
        rate = learning_rate(spec.learning_rate, step, spec.steps)
        training, loss = train_step(
            network, training, footage.how, material, key, step, rate, anchor
        )
        loss.block_until_ready()
    weights = weights._replace(params=jax.device_get(training.params))
    weights = weights._replace(edge=find_edge(spec, weights, footage.real))
    provenance = {
        "made_by": "track",
        "seed": seed,
        "skips": spec.skips,
        "examples": len(footage.looks),
        "object_size": round(float(4 * np.exp(np.median(footage.looks[:, 1]))), 1),
        "example_chance": round(footage.chance, 3),
        "box_growth": round(box_growth(spec, weights, footage), 3),
        "crowd": round(footage.crowd, 1),
        "upright": bool(material.upright),
        "landmarks": footage.landmarks,
    }
    return Learned(weights, footage.looks, provenance)


def box_growth(spec: Spec, weights: Weights, footage: Footage) -> float:
    """How much larger the user draws boxes than the detector does, as far as the marks show it."""
    ratios = []
    for (image, background, marked), area in footage.boxed:
        _, labels, found = _detect_tile(spec, weights, image, background, Hparams().trim)
        label = np.bincount(labels[marked == 1], minlength=1).argmax()
        detected, meant = labels == label, marked == 1
        # A detection that takes in a neighbour says nothing of how boxes are drawn.
        if label and (detected & meant).sum() > _SAME * (detected | meant).sum():
            low, high = found.bounds[label - 1].reshape(2, 2)
            ratios.append(np.log(area / np.prod(high - low)) / 2)
    if len(ratios) < 2:  # one box may be a slip
        return 1.0
    usual, variance = np.median(ratios), (np.var(ratios) + _SLOPPINESS**2) / len(ratios)
    return float(np.exp(usual**3 / (usual**2 + variance)))


def label_tiles(spec: Spec, weights: Weights, tiles: Tiles) -> Tiles:
    """The tiles with the detector's confident objects, and with its doubtful ones left out."""
    labelled = []
    for image, background, _ in zip(*tiles, strict=True):
        foreground, labels, found = _detect_tile(spec, weights, image, background, 0)
        # The background is taken to be empty, so what does not differ from it is a mistake.
        differences = difference(image, background)
        apart = np.bincount(labels.ravel(), differences.ravel(), len(found.score) + 1)
        static = apart[1:] < _STATIC * weights.contrast * found.area
        foreground = foreground * ~np.append(False, static)[labels]
        sure = np.append(False, (found.score > spec.sure_score) & ~static)
        numbers = (sure.cumsum() * sure)[labels]
        doubtful = ((foreground > 0.5) & (numbers == 0)) | (numbers > LABELLED)
        missed = (differences > _CLEAR * weights.contrast) & ~grow(numbers > 0, 1)
        doubtful = grow(doubtful | without_thin_parts(missed, 2), 1)
        doubtful &= (numbers == 0) | (numbers > LABELLED)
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
    return detect(spec, Hparams(trim=trim), weights, image, background)
