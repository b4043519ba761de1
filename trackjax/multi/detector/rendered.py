"""Material that is rendered from random shapes and grounds, to pre-train the detector on."""

import cv2
import numpy as np

from trackjax.multi.detector.material import cut_tiles, make_sprite, stack_sprites
from trackjax.multi.detector.network import OBJECT_SIZE
from trackjax.multi.detector.pasting import Material
from trackjax.multi.examples.example import cut_example

_SIDE, _FINE = 256, 3
"""The side of a ground, and how much finer than working pixels the shapes are drawn."""
_ALONG = np.linspace(-2, 2, _SIDE)[None, :, None]


def render_material(seed: int) -> Material:
    """One kind of object on one kind of ground."""
    random = np.random.default_rng(seed)
    shape = (_round, _tailed, _walker, _boxy, _ragged)[seed % 5]
    plain = bool(random.random() < (0.15 if shape in (_walker, _boxy) else 0.8))
    contrast = random.uniform(20, 90)
    ground = _ground(random, plain, contrast)
    sign = 1 if ground.mean() < 110 else -1
    build, grain = random.random(3), random.uniform(0.05, 0.8)
    mixed = random.random() < 0.2  # lighter and darker than the ground, as in phase contrast
    rows = []
    for _ in range(24):
        mask = np.zeros((_SIDE, _SIDE), np.uint8)
        shape(random, mask, np.clip(build + random.normal(0, 0.15, 3), 0, 1))
        example = cut_example(0, mask)
        scale = OBJECT_SIZE / np.sqrt(example.area) * np.exp(random.normal(0, 0.15))
        scale = min(scale, 52 / max(example.mask.shape))
        level = np.full((_SIDE, _SIDE, 3), ground.mean(), np.float32)
        texture = _texture(random, _SIDE, random.uniform(8, 50), 1 if plain else 3)
        if plain:  # fading towards the tail
            fading = np.exp(-np.clip(_ALONG + 0.3, 0, 1) * 2 * grain * (shape is not _round))
            strength = contrast * np.exp(random.normal(0, 0.25)) * fading
            colour = level + sign * strength * (1 + grain * texture) + mixed * contrast * texture
        else:  # in two colours, as a coat and trousers are
            above, below = random.uniform(0, 220, (2, 1)) + 20 * random.normal(size=(2, 3))
            upper = _ALONG.swapaxes(0, 1) < random.normal(0, 0.1)
            colour = np.where(upper, above, below) + 50 * grain * texture
        cover = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), random.uniform(0.5, 3))[..., None]
        pictures = (np.clip(each, 0, 255) for each in (level + cover * (colour - level), level))
        small = (
            cv2.resize(each.astype(np.uint8), None, None, scale, scale, cv2.INTER_AREA)
            for each in pictures
        )
        rows.append(make_sprite(example, scale, *small))
    noise = random.normal(0, random.uniform(0, 0.12) * contrast, (4, _SIDE, _SIDE, 1))
    drift = [0.06 * contrast * _texture(random, _SIDE, random.uniform(2, 40), 1) for _ in noise]
    images = np.clip(ground + noise + drift, 0, 255).astype(np.uint8)
    tiles = cut_tiles(random, images, ground.astype(np.uint8), np.ones((4, _SIDE // 4, _SIDE // 4)))
    upright = shape is _walker or (shape is _boxy and random.random() < 0.7)
    facts: tuple = np.float32(contrast), np.bool_(upright)
    return Material(stack_sprites(rows), tiles, *facts)


def _texture(random: np.random.Generator, side: int, grain: float, channels: int) -> np.ndarray:
    coarse = random.normal(size=(int(side / grain) + 2,) * 2 + (channels,))
    coarse = 0.8 * coarse[..., :1] + 0.2 * coarse
    return np.atleast_3d(cv2.resize(coarse, (side, side), interpolation=cv2.INTER_CUBIC))


def _ground(random: np.random.Generator, plain: bool, contrast: float) -> np.ndarray:
    ground = np.full((_SIDE, _SIDE, 3), random.uniform(10, 210))
    for _ in range(random.integers(8) if plain else 80):
        colour = (ground.mean() + random.normal(0, 45) + random.normal(0, 10, 3)).tolist()
        corners = random.uniform(0, _SIDE, 2) + random.normal(0, random.uniform(2, 60), (4, 2))
        if plain or random.random() < 0.5:
            cv2.polylines(ground, [corners[:2].astype(np.int32)], False, colour, 1)
        else:
            cv2.fillPoly(ground, [corners.astype(np.int32)], colour)
    for grain in (3, 12, 80):
        strength = random.uniform(0, 0.08 if plain else 0.25) * contrast
        ground += strength * _texture(random, _SIDE, grain, 1)
    return np.clip(cv2.GaussianBlur(ground, (0, 0), 0.6), 0, 255)


def _stroke(mask: np.ndarray, start: complex, end: complex, width: float) -> None:
    ends = [[round(_SIDE / 2 + _FINE * at) for at in (p.real, p.imag)] for p in (start, end)]
    cv2.line(mask, ends[0], ends[1], [1], max(1, round(_FINE * width)))


def _polygon(mask: np.ndarray, points: np.ndarray) -> None:
    corners = _SIDE / 2 + _FINE * np.c_[points.real, points.imag]
    cv2.fillPoly(mask, [corners.astype(np.int32)], [1])


def _round(random: np.random.Generator, mask: np.ndarray, build: np.ndarray) -> None:
    turns = np.linspace(0, 2 * np.pi, 48)
    radius = 1 + 0.1 * build[1] * np.cos(3 * turns + random.uniform(0, 7))
    _polygon(mask, radius * (9 * (1 + 1.5 * build[0]) * np.cos(turns) + 9j * np.sin(turns)))


def _ragged(random: np.random.Generator, mask: np.ndarray, build: np.ndarray) -> None:
    """A body with lobes or legs."""
    _round(random, mask, build * [0.5, 3, 1])
    for turn in random.uniform(0, 2 * np.pi, random.integers(2, 9)):
        _stroke(mask, 0, np.exp(1j * turn) * random.uniform(10, 20), 1.5 + 7 * build[2])


def _tailed(random: np.random.Generator, mask: np.ndarray, build: np.ndarray) -> None:
    """A fish or a worm."""
    along = np.linspace(0, 1, 16)
    bend = random.normal(0, 1.2) * along**2 + random.normal(0, 0.3) * np.sin(6 * along)
    spine = np.cumsum(np.exp(1j * bend)) * (2 + 2 * build[0])
    spine -= spine.mean()
    for start, end, share in zip(spine, spine[1:], along, strict=False):
        _stroke(mask, start, end, 1.5 + (4 + 5 * build[1]) * (1 - share) ** (0.3 + 2 * build[2]))


def _walker(random: np.random.Generator, mask: np.ndarray, build: np.ndarray) -> None:
    stride = random.uniform(0, 8)
    _stroke(mask, -16j, -15j, 5)
    _stroke(mask, -9j, -1j, 7 + 4 * build[0])
    for side in (-1, 1):
        _stroke(mask, side * 1.5, side * stride + 18j, 3.5 + build[1])
        _stroke(mask, side * 3 - 10j, side * random.uniform(3, 8) + 1j, 2.5)


def _boxy(random: np.random.Generator, mask: np.ndarray, build: np.ndarray) -> None:
    """A vehicle."""
    corners = np.array([-1 + 1j, 1 + 1j, 1 - 0.2j, 0.7 - 1j, -0.7 - 1j, -1 - 0.2j])
    corners += random.normal(0, 0.07, (6, 2)) @ [1, 1j]
    _polygon(mask, 9 * (corners.real * (1 + 1.2 * build[0]) + 1j * corners.imag))
