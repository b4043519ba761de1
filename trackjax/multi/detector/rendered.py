"""Material from rendered scenes, with their true masks, to pre-train the detector on."""

import cv2
import numpy as np

from trackjax.io.frames import resize
from trackjax.io.scenes.creatures import UPRIGHT
from trackjax.io.scenes.menagerie import HARD_KINDS, KINDS, Footage, render_menagerie
from trackjax.multi.detector.material import contrasts, make_sprite, tile_window, usual_contrast
from trackjax.multi.detector.pasting import DOUBTFUL, LABELLED, TILE, Material, Sprites, Tiles
from trackjax.multi.detector.scale import working_scale
from trackjax.multi.examples.example import Example, cut_example
from trackjax.multi.scene.background import estimate_background, paint_out
from trackjax.multi.settings import Spec

_KINDS = tuple(kind for kind in KINDS + HARD_KINDS if kind.counts[0])
_SPRITES, _TILES = 12, 24
_SCALE_SPREAD = 0.15
"""The deviation of the log of the scale, which a real video's examples only roughly give."""
_PAINTED_OUT = 0.85
"""The share of scenes whose resting objects are taken out of the background."""
_ANYWHERE = 0.25
"""The share of tiles that are cut round whatever changes, and not round objects alone."""


def render_material(seed: int) -> Material:
    """One species on one ground. Its tiles are labelled with the truth."""
    random, footage = np.random.default_rng(seed), render_menagerie(seed, _KINDS, every=2)
    upright = _KINDS[seed % len(_KINDS)].species in UPRIGHT
    background = estimate_background(footage.images, None, Spec.threshold)
    occupied = footage.labels > 0
    if random.random() < _PAINTED_OUT:
        background = paint_out(background, occupied.mean(0) > 0.5)
    examples = _true_examples(random, footage)
    zoom = working_scale(background, examples, upright) * np.exp(random.normal(0, _SCALE_SPREAD))
    zoom = min(zoom, 2)
    samples = np.stack([resize(sample, zoom) for sample in background.samples])
    empty = resize(background.image, zoom)
    sprites = [make_sprite(each, zoom, samples[each.sample], empty) for each in examples]

    changes = background.differences.astype(float) ** 2 + 1
    odds = _ANYWHERE * changes / changes.sum() + (1 - _ANYWHERE) * occupied / occupied.sum()
    drawn = random.choice(odds.size, _TILES, p=odds.ravel())
    tiles = []
    for sample, *point in zip(*np.unravel_index(drawn, odds.shape), strict=True):
        window = tile_window((zoom * np.array(point)).astype(int), empty.shape[:2])
        labels = cv2.resize(
            footage.labels[sample], empty.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT
        )
        tiles.append((samples[sample][window], empty[window], _number(labels, window)))
    contrast = usual_contrast(background, contrasts(background, examples))
    facts: tuple = np.float32(contrast), np.bool_(upright)
    return Material(
        Sprites._make(map(np.stack, zip(*sprites, strict=True))),
        Tiles._make(map(np.stack, zip(*tiles, strict=True))),
        *facts,
    )


def _true_examples(random: np.random.Generator, footage: Footage) -> list[Example]:
    """Objects at random, of which those that are least hidden or cut are kept."""
    shown = [
        (sample, label)
        for sample, labels in enumerate(footage.labels)
        for label in np.flatnonzero(np.bincount(labels.ravel())[1:]) + 1
    ]
    rated = []
    for sample, label in random.choice(np.array(shown), 3 * _SPRITES):
        example = cut_example(sample, footage.labels[sample] == label)
        left, top, right, bottom = footage.boxes[sample][label - 1]
        seen = example.mask.size / (right - left) / (bottom - top)
        rated.append((seen + example.is_inside(footage.labels.shape[1:]), example))
    return [example for _, example in sorted(rated, key=lambda pair: -pair[0])[:_SPRITES]]


def _number(labels: np.ndarray, window: tuple) -> np.ndarray:
    """A tile's labels, counted from its middle outwards. A mirror image is another object."""
    rows, columns = (np.r_[0, np.diff(each.ravel()) == 0].cumsum() for each in window)
    copy = rows[:, None] * TILE + columns
    own = np.where(labels[window] > 0, labels[window] + copy * (int(labels.max()) + 1), 0)
    outwards = np.argsort(np.hypot(*(np.indices(own.shape) - TILE / 2)), axis=None)
    found = dict.fromkeys(own.ravel()[outwards].tolist())
    numbered = np.full(own.shape, DOUBTFUL, np.uint8)
    for number, label in enumerate([0, *[each for each in found if each][:LABELLED]]):
        numbered[own == label] = number
    return numbered
