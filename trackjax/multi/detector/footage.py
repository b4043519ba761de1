"""From a video's samples and examples to all that its detector is learned from."""

import dataclasses
import itertools
from typing import NamedTuple

import cv2
import jax
import numpy as np

from trackjax.io.frames import resize
from trackjax.multi.detector.halos import find_halos, polarity_of
from trackjax.multi.detector.learning import TrainingSet
from trackjax.multi.detector.material import (
    SPRITES,
    TILES,
    contrasts,
    cut_tiles,
    make_sprite,
    outline_tile,
    stack_sprites,
    usual_contrast,
)
from trackjax.multi.detector.network import OBJECT_SIZE
from trackjax.multi.detector.pasting import DOUBTFUL, Augmentations, Material, Tiles
from trackjax.multi.examples.choice import balance
from trackjax.multi.examples.discovery import Discovery
from trackjax.multi.examples.example import Example, grow
from trackjax.multi.scene.background import Background, Stack, difference
from trackjax.multi.scene.camera import has_landmarks

_ALIGNED = 0.6
"""The mean resultant of upright objects' axes. Few of them must also pass Rayleigh's test."""
_VARIED = 0.2
"""The deviation of the log of the examples' contrasts, above which they are said to vary."""
_SPECK = OBJECT_SIZE**2 / 12
"""Smaller patches of foreground are taught as background."""


class Footage(NamedTuple):
    """Of one video or of several."""

    data: TrainingSet
    looks: np.ndarray
    """Of the examples, in source pixels."""
    crowd: float
    landmarks: bool
    chance: float
    """That an example is a whole object, by the classifier."""
    boxed: list[tuple[tuple, float]]
    """A tile of each object that the user drew a box round, and that box's area in it."""


def gather(
    background: Background,
    found: Discovery,
    samples: Stack,
    looks: np.ndarray,
    scale: float,
    zoom: float,
    upright: bool,
    seed: int,
) -> Footage:
    """The detector sees these `samples`, which are the background's at `zoom` times their size.

    That is the video at `scale`. `looks` are those of the examples that were `found`.
    """
    random, examples = np.random.default_rng(seed % 2**32), found.examples
    own_contrasts, balanced = contrasts(background, examples), balance(examples, SPRITES)
    contrast = usual_contrast(background, own_contrasts)
    empty, unknown = resize(background.image, zoom), _unknown(background, found, contrast, zoom)
    sprites = stack_sprites([make_sprite(e, zoom, samples[e.sample], empty) for e in balanced])
    tiles, real = _cut_samples(random, samples, empty, unknown)

    def tile_of(outline: Example, label: int) -> tuple:
        return outline_tile(
            outline, label, zoom, samples[outline.sample], empty, unknown[outline.sample]
        )

    # What an upright example leaves out is more often its own leg than a tail.
    shown = [] if upright else [(each, 1) for each in examples]
    rows = iter(range(TILES - 1, 0, -1))
    for group, count in [(shown, TILES // 4), ([(each, 0) for each in found.others], TILES // 8)]:
        for given, row in zip(itertools.islice(itertools.cycle(group), count), rows, strict=False):
            turns, mirror = int(random.integers(4)) * (not upright), random.choice([1, -1])
            for stack, image in zip(tiles, tile_of(*given), strict=True):
                stack[row] = np.rot90(image[:, ::mirror], turns)
    polarity = polarity_of(background, examples, contrast)
    tiles.labels[find_halos(tiles, polarity, contrast) & (tiles.labels == DOUBTFUL)] = 0
    real = real._replace(labels=np.uint8(DOUBTFUL) * ~find_halos(real, polarity, contrast))
    material = Material._make([sprites, tiles, np.float32(contrast), np.bool_(upright)])
    differences = np.stack(list(map(difference, real.image, real.background)))
    suited = _suited(background, found, own_contrasts)
    return Footage(
        TrainingSet(material, real, differences, suited, np.float32(scale)),
        looks,
        count_objects(background, zoom),
        has_landmarks(background.image),
        found.chance,
        [(tile_of(outline, 1), area * zoom**2) for outline, area in found.boxed],
    )


def _suited(background: Background, found: Discovery, own_contrasts: np.ndarray) -> Augmentations:
    """The factor by which each augmentation is tempered."""
    crowding = np.mean([packing(background, each) for each in found.examples])
    how = Augmentations._make([1.0] * len(Augmentations._fields))._replace(packed=float(crowding))
    if found.others:  # a faded example might be like what the user marked as no object
        how = how._replace(faded=0.0)
    if np.log1p(own_contrasts).std() > _VARIED:
        # As among stained cells, a faint neighbour may be real.
        how = how._replace(echoes=0.0)
    return how


def _unknown(background: Background, found: Discovery, contrast: float, zoom: float) -> np.ndarray:
    """The working pixels of each sample that may be an object's."""
    threshold = min(1.5 * contrast / background.contrast, 1) * background.threshold
    foreground = dataclasses.replace(background, threshold=threshold).foreground
    masks = []
    for mask in foreground if found.rejected is None else foreground & ~found.rejected:
        mask = (resize(mask * np.uint8(255), zoom) > 100).view(np.uint8)
        _, labels, stats, _ = cv2.connectedComponentsWithStats(mask)
        masks.append(np.append(False, stats[1:, cv2.CC_STAT_AREA] > _SPECK)[labels.astype(int)])
    return np.stack(masks)


def _cut_samples(
    random: np.random.Generator, samples: np.ndarray, empty: np.ndarray, unknown: np.ndarray
) -> tuple[Tiles, Tiles]:
    """Tiles of what is left without the objects, such as noise and leaves, and tiles of objects."""
    unknown = np.stack([grow(mask, 3) for mask in unknown])
    changes = np.stack([cv2.absdiff(sample, empty)[::4, ::4, 1] for sample in samples]) ** 2.0
    # Whatever stands out in the background is what might be taken for an object.
    edges = difference(empty, cv2.blur(empty, (15, 15)))[::4, ::4] ** 2.0
    cleared, occupied = np.where(unknown[..., None], empty, samples), unknown[:, ::4, ::4]
    return (
        cut_tiles(random, cleared, empty, changes * ~occupied + edges + edges.mean() / 2 + 1),
        cut_tiles(random, samples, empty, np.sqrt(changes) * occupied + 0.01, TILES // 2),
    )


def packing(background: Background, example: Example) -> float:
    """The share of foreground within its own breadth of an example."""
    breadth = int(example.area / example.length) + 1
    window, mask = example.surroundings(breadth, background.image.shape)
    near = grow(mask, breadth) & ~mask
    return (background.foreground[example.sample][window] & near).sum() / (near.sum() + 1)


def stand_upright(examples: list[Example]) -> bool:
    """Whether the examples' long axes agree, as those of people and of cars on a road do.

    An animal that rests agrees only with itself, so each place counts once.
    """
    places: dict[complex, complex] = {}
    for each in examples:
        centre, ((xx, xy), (_, yy)) = each.moments()
        if all(abs(complex(*centre) - place) > each.length / 2 for place in places):
            places[complex(*centre)] = (xx - yy + 2j * xy) / (xx + yy)
    axes = np.array(list(places.values()))
    return bool(abs(axes.sum()) > abs(axes).sum() * max(_ALIGNED, np.sqrt(3 / len(axes))))


def count_objects(background: Background, zoom: float) -> float:
    """About how many objects the fullest sample holds."""
    return float(background.foreground.sum((1, 2)).max() * (zoom / OBJECT_SIZE) ** 2)


def pool(videos: list[Footage]) -> Footage:
    """Takes sprites and tiles from each video in turn, and facts from the middle one."""

    def mix(*parts: np.ndarray) -> np.ndarray:
        if not np.ndim(parts[0]):
            return np.sort(parts)[len(parts) // 2]
        return np.stack([parts[row % len(parts)][row] for row in range(len(parts[0]))])

    data = jax.tree.map(mix, *(video.data for video in videos))
    suited = Augmentations(*np.min([video.data.suited for video in videos], 0).tolist())
    return Footage(
        data._replace(suited=suited),
        np.concatenate([video.looks for video in videos]),
        max(video.crowd for video in videos),
        any(video.landmarks for video in videos),
        float(np.median([video.chance for video in videos])),
        [each for video in videos for each in video.boxed],
    )
