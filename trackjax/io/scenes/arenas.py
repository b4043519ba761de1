"""Grey laboratory scenes: look-alike animals in an arena, and cells under a microscope."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from trackjax.errors import InputError
from trackjax.io.scenes.scene import Poses, Scene, mottle

_ANIMAL = np.array([12.0, 5.0])
_AREA_PER_ANIMAL = 400
"""The fewest pixels of arena for each animal; in less they would be one heap."""


@dataclass(frozen=True)
class _Gait:
    """How a crowd wanders. Lengths are in pixels, angles in radians and times in frames."""

    speed: float
    """The mean; each individual has its own, within 40% of this."""
    wobble: float
    """The deviation of the random turn in each frame."""
    sight: float
    """Within this distance, an individual turns away from a neighbour or a wall."""
    agility: float
    """The turn away from something that it touches, in each frame."""
    body: float
    """Two centres that are closer than this push each other apart."""


def swarm_scene(count: int = 20, length: int = 300, size: int = 160, seed: int = 0) -> Scene:
    """`count` identical dark animals of 12x5 pixels, for `length` frames, in a square of `size`.

    They steer clear of each other but sometimes touch, and none leaves. A `size` of 36 times the
    square root of `count` keeps the default density.
    """
    if count < 1 or length < 1 or size < 48 or size**2 < count * _AREA_PER_ANIMAL:
        raise InputError(
            f"a swarm needs at least 1 animal, 1 frame, a side of 48 and {_AREA_PER_ANIMAL} pixels"
            f" an animal, not {count} for {length} frames in {size}x{size}"
        )
    random = np.random.default_rng(seed)
    floor = 196 + 5 * mottle(random, size, size, 40) + 2.5 * mottle(random, size, size, 2)
    half_length, half_breadth = (_ANIMAL / 2).tolist()
    reach = math.ceil(half_length) + 1
    gait = _Gait(speed=1.0, wobble=0.1, sight=20.0, agility=0.5, body=7.0)

    def paint(index: int, poses: Poses) -> np.ndarray:
        pixels, dx, dy = _patches(poses, reach, size)
        heading = poses[:, 2, None, None].astype(np.float32)
        cos, sin = np.cos(heading), np.sin(heading)
        along, across = (dx * cos + dy * sin) / half_length, (dy * cos - dx * sin) / half_breadth
        cover = (0.5 + (1 - np.sqrt(along**2 + across**2)) * half_breadth).clip(0, 1)
        light = np.ones(size * size, np.float32)
        np.minimum.at(light, pixels, (1 - cover * (0.68 + 0.1 * along)).ravel())  # darker heads
        return floor * light.reshape(size, size)

    return Scene(
        "swarm",
        size,
        size,
        25.0,
        length,
        labels=["animal"] * count,
        sizes=np.tile(_ANIMAL, (count, 1)),
        motion=lambda: _wander(gait, count, size, reach + 1, seed),
        paint=paint,
        noise=2.0,
        seed=seed,
    )


def cell_scene(seed: int = 0) -> Scene:
    """Faint round cells with bright halos, drifting slowly in noise under a light that varies.

    The truth is each cell's body, without its halo.
    """
    count, size, length, reach = 16, 320, 200, 22
    random = np.random.default_rng(seed)
    radii = random.uniform(8, 12, (count, 1, 1)).astype(np.float32)
    slide = 118 + 2 * mottle(random, size, size, 5)
    shading, drifting = (mottle(random, size, size, 200) for _ in range(2))
    phases = random.uniform(0, 2 * np.pi, (2, count, 1, 1))
    gait = _Gait(speed=0.45, wobble=0.08, sight=40.0, agility=0.15, body=24.0)

    def paint(index: int, poses: Poses) -> np.ndarray:
        pixels, dx, dy = _patches(poses, reach, size)
        outside = np.hypot(dx, dy) - radii
        granules = np.sin(0.7 * dx + phases[0]) * np.sin(0.6 * dy + phases[1])
        body = (0.5 - outside / 2).clip(0, 1) * (5 * granules - 16)
        halo = 18 * np.exp(-(((outside - 2) / 2.2) ** 2))
        cells = np.bincount(pixels, (body + halo).ravel(), size * size).reshape(size, size)
        drift = math.sin(1.5 * math.pi * index / length)
        light = 1 + 0.04 * shading + drift * (0.07 + 0.025 * drifting)
        return ((slide + cells) * light).astype(np.float32)

    return Scene(
        "cells",
        size,
        size,
        10.0,
        length,
        labels=["cell"] * count,
        sizes=np.tile(2.0 * radii[:, 0], 2).astype(float),
        # A round cell has no heading, so its box stays upright.
        motion=lambda: (poses * (1, 1, 0) for poses in _wander(gait, count, size, reach + 1, seed)),
        paint=paint,
        noise=5.0,
        seed=seed,
    )


def _patches(poses: Poses, reach: int, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The flat indices of the pixels round each object, and their x and y from its centre."""
    cells = poses[:, :2, None].astype(int) + np.arange(-reach, reach + 1)
    offsets = (cells + 0.5 - poses[:, :2, None]).astype(np.float32)
    pixels = cells[:, 1, :, None] * size + cells[:, 0, None, :]
    return pixels.ravel(), offsets[:, 0, None, :], offsets[:, 1, :, None]


def _wander(gait: _Gait, count: int, size: int, margin: int, seed: int) -> Iterator[Poses]:
    """Endless poses that start apart and stay `margin` inside a square. Points are complex."""
    random = np.random.default_rng([seed, 2])
    side = math.ceil(math.sqrt(count))
    cells = np.column_stack(np.divmod(random.permutation(side**2)[:count], side))
    xy = margin + (cells + random.uniform(0.35, 0.65, (count, 2))) * (size - 2 * margin) / side
    heading = random.uniform(-np.pi, np.pi, count)
    speed = gait.speed * random.uniform(0.6, 1.4, count)
    clearance = margin + gait.sight / 2
    while True:
        yield np.column_stack([xy, heading])
        points = xy.view(complex)[:, 0]
        one, other = KDTree(xy).query_pairs(gait.sight, output_type="ndarray").T
        gaps = points[one] - points[other]
        distance = np.abs(gaps) + 1e-9
        urge = (xy.clip(clearance, size - clearance) - xy).view(complex)[:, 0] * 2 / gait.sight
        shove = np.zeros(count, complex)
        for total, strength in (
            (urge, 1 - distance / gait.sight),
            (shove, np.maximum(gait.body - distance, 0) / 2),
        ):
            np.add.at(total, one, gaps * strength / distance)
            np.subtract.at(total, other, gaps * strength / distance)
        # Each turns towards its urge.
        relative = urge * np.exp(-1j * heading)
        turn = np.minimum(np.abs(urge), 1) * np.angle(relative).clip(-1, 1)
        heading = heading + gait.agility * turn + gait.wobble * random.standard_normal(count)
        points = points + speed * np.exp(1j * heading) + shove
        xy = points.view(float).reshape(count, 2).clip(margin, size - margin)
