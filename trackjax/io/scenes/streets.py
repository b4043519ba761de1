"""Scenes of a park and its road, with objects of several kinds on set routes."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy.interpolate import CubicSpline, PchipInterpolator

from trackjax.io.scenes.scene import Poses, Scene, mottle
from trackjax.io.scenes.sprites import Colour, make_sprite, paste

_WIDTH, _HEIGHT, _LENGTH, _FPS = 640, 360, 200, 25.0
_RED, _YELLOW, _BLUE, _WHITE = (214, 48, 44), (246, 190, 40), (44, 110, 226), (236, 238, 240)
_ORANGE, _PURPLE, _TEAL, _PINK = (244, 122, 32), (136, 64, 190), (20, 178, 196), (232, 70, 150)


class _Actor(NamedTuple):
    label: str
    size: tuple[int, int]
    """Along its heading, and across."""
    colour: Colour
    route: Sequence[tuple[float, float]]
    """Points that it passes through."""
    timetable: dict[int, float]
    """The fraction of the route done at some frames. A repeated fraction is a stop."""


_EAST, _WEST = [(-70, 206), (710, 206)], [(710, 154), (-70, 154)]
_DEMO = [
    _Actor("car", (54, 26), _RED, _EAST, {-20: 0, 55: 0.4, 80: 0.4, 165: 1}),
    _Actor("bus", (84, 30), _YELLOW, _WEST, {60: 0, 215: 1}),
    _Actor("car", (50, 25), _WHITE, _WEST, {-40: 0, 85: 1}),
    _Actor("car", (52, 26), _BLUE, _EAST, {105: 0, 235: 1}),
    _Actor("walker", (17, 24), _PURPLE, [(334, 40), (330, 180), (338, 390)], {0: 0, 170: 1}),
    _Actor(
        "walker",
        (17, 24),
        _TEAL,
        [(660, 262), (480, 256), (330, 262), (130, 256)],
        {5: 0, 80: 0.42, 105: 0.42, 205: 1},
    ),
    _Actor("walker", (17, 24), _PINK, [(60, 104), (260, 98), (500, 106)], {0: 0, 200: 1}),
    _Actor("beetle", (30, 21), _ORANGE, [(30, 335), (130, 300), (290, 330)], {0: 0, 200: 1}),
    _Actor("beetle", (28, 20), _RED, [(400, 20), (500, 60), (670, 30)], {0: 0, 180: 1}),
    _Actor("beetle", (28, 20), _BLUE, [(600, 80), (510, 44), (380, 64)], {0: 0, 200: 1}),
]
_MIXED = [
    _Actor("bus", (110, 36), _YELLOW, _EAST, {-35: 0, 135: 1}),
    _Actor("car", (90, 36), _RED, _WEST, {-25: 0, 125: 1}),
    _Actor("car", (90, 36), _BLUE, _WEST, {70: 0, 220: 1}),
    _Actor("car", (90, 36), _WHITE, _EAST, {85: 0, 235: 1}),
    _Actor("walker", (13, 18), _PURPLE, [(50, 104), (180, 100), (300, 106)], {0: 0, 200: 1}),
    _Actor("walker", (13, 18), _TEAL, [(600, 258), (480, 262), (370, 256)], {0: 0, 200: 1}),
    _Actor("walker", (13, 18), _PINK, [(590, 30), (480, 66), (370, 40)], {0: 0, 200: 1}),
    _Actor("walker", (13, 18), _ORANGE, [(60, 330), (170, 300), (290, 326)], {0: 0, 200: 1}),
]


def demo_scene(seed: int = 0) -> Scene:
    """Cars, a bus, walkers and beetles that cross, stop for a second, enter and leave."""
    return _street_scene("demo", _DEMO, seed)


def mixed_size_scene(seed: int = 0) -> Scene:
    """Vehicles of 90 and 110 pixels among walkers of 18, none of which touch."""
    return _street_scene("mixed-sizes", _MIXED, seed)


def _street_scene(name: str, actors: list[_Actor], seed: int) -> Scene:
    random = np.random.default_rng(seed)
    ground = _paint_ground(random)
    sprites = [make_sprite(actor.label, actor.size, actor.colour, random) for actor in actors]
    poses = np.stack([_travel(actor, random) for actor in actors], axis=1)

    def paint(index: int, poses: Poses) -> np.ndarray:
        picture = ground.copy()
        for sprite, pose in zip(sprites, poses, strict=True):
            paste(picture, sprite, *pose)
        return picture

    return Scene(
        name,
        _WIDTH,
        _HEIGHT,
        _FPS,
        _LENGTH,
        labels=[actor.label for actor in actors],
        sizes=np.array([actor.size for actor in actors], float),
        motion=lambda: iter(poses),
        paint=paint,
        noise=2.0,
        seed=seed,
    )


def _travel(actor: _Actor, random: np.random.Generator) -> np.ndarray:
    """The actor's pose in each frame. The seed moves its route a little."""
    points = np.array(actor.route) + random.uniform(-2, 2, (len(actor.route), 2))
    distance = np.r_[0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum()]
    route = CubicSpline(distance / distance[-1], points)
    frames, fractions = zip(*actor.timetable.items(), strict=True)
    done = PchipInterpolator(frames, fractions)(np.arange(_LENGTH).clip(frames[0], frames[-1]))
    dx, dy = route(done, 1).T
    return np.column_stack([route(done), np.arctan2(dy, dx)])


def _paint_ground(random: np.random.Generator) -> np.ndarray:
    def surface(colour: Colour, coarse: float, fine: float) -> np.ndarray:
        blotches, grit = (mottle(random, _HEIGHT, _WIDTH, grain) for grain in (40, 2))
        return (1 + coarse * blotches + fine * grit)[..., None] * np.array(colour, np.float32)

    ground = surface((112, 156, 88), 0.05, 0.05)
    for x, y in random.integers(0, (_WIDTH, _HEIGHT), (90, 2)).tolist():
        cv2.circle(ground, (x, y), 1, (232, 232, 190), -1)
    paving = surface((196, 186, 168), 0.02, 0.025)
    paving[::18] *= 0.88
    paving[:, ::18] *= 0.88
    for area in (np.s_[84:276], np.s_[:, 306:360]):
        ground[area] = paving[area]
    ground[124:236] = surface((104, 106, 112), 0.025, 0.04)[124:236]
    ground[122:124] = ground[236:238] = 150
    for x in range(8, _WIDTH, 48):
        if not 280 < x < 364:
            ground[179:182, x : x + 24] = 222
    for y in range(129, 230, 15):
        ground[y : y + 8, 308:358] = 214
    return cv2.GaussianBlur(ground, (0, 0), 0.6)
