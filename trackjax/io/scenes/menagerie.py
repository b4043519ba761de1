"""Varied scenes with exact masks, from which a classifier learns what a whole object is.

Each is a few frames, far apart in time, of one or two species that roam, rest, huddle or grow into
a colony, among still marks and things that change but are no objects.
"""

import dataclasses
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, Int, UInt8

from trackjax.io.scenes import creatures, grounds
from trackjax.io.scenes.creatures import Coat, Figure

FRAMES = 20
_POSES = 3


class Kind(NamedTuple):
    """The ranges from which a scene of one species is drawn."""

    species: str
    lengths: tuple[float, float]
    """As shares of the frame's width."""
    counts: tuple[int, int]
    habits: tuple[str, ...]
    clutter: float = 0.15
    size_spread: float = 0.1
    """The deviation of the log of its individuals' lengths."""


_ANIMAL = ("roam", "roam", "rest", "huddle", "stir")
KINDS = (
    Kind("rod", (0.04, 0.12), (15, 90), ("colony",), 0.05),
    Kind("rodent", (0.1, 0.32), (1, 4), _ANIMAL, 0.7),
    Kind("walker", (0.07, 0.3), (3, 40), ("roam",), 1),
    Kind("nucleus", (0.025, 0.1), (6, 150), ("creep", "creep", "colony", "still"), 0.05),
    Kind("insect", (0.035, 0.14), (2, 25), _ANIMAL, 0.4),
    Kind("oval", (0.025, 0.2), (1, 30), (*_ANIMAL, "creep", "colony")),
    Kind("worm", (0.04, 0.16), (1, 20), ("roam", "stir", "creep", "huddle")),
    Kind("rodent", (0.1, 0.32), (1, 3), ("stir", "rest", "roam"), 0.9),
    Kind("spread_cell", (0.05, 0.16), (3, 40), ("creep", "creep", "stir", "colony"), 0.05),
    Kind("vehicle", (0.06, 0.22), (2, 14), ("roam", "roam", "rest"), 1),
    Kind("fish", (0.04, 0.13), (1, 20), ("roam", "roam", "rest", "huddle")),
    Kind("spider", (0.04, 0.18), (1, 6), _ANIMAL, 0.3),
    Kind("walker", (0.15, 0.45), (4, 20), ("file",), 1),
    Kind("rod", (0.03, 0.1), (5, 120), ("colony", "creep", "roam"), 0.05),
    Kind("oval", (0.04, 0.2), (0, 1), ("roam",), 0.3),
)
HARD_KINDS = (
    Kind("patchwork", (0.04, 0.12), (3, 14), ("roam", "roam", "rest"), 0.7, 0.45),
    Kind("walker", (0.15, 0.4), (4, 16), ("file", "file", "huddle"), 1),
    Kind("oval", (0.04, 0.15), (3, 9), ("pair",), 0.2),
    Kind("vehicle", (0.06, 0.2), (2, 10), ("roam",), 0.8, 0.2),
    Kind("oval", (0.02, 0.04), (50, 180), ("creep", "creep", "colony"), 0.05, 0.2),
    Kind("walker", (0.06, 0.16), (15, 70), ("roam", "huddle"), 0.8),
    Kind("insect", (0.05, 0.14), (2, 8), ("pair", "roam"), 0.3),
    Kind("patchwork", (0.05, 0.2), (1, 8), ("roam", "rest", "huddle"), 0.5, 0.2),
    Kind("spider", (0.06, 0.2), (2, 3), ("roam", "rest"), 0.3, 0.4),
)
"""Scenes in which a part or a group is easily taken for an object."""


class Footage(NamedTuple):
    images: UInt8[np.ndarray, "frames height width 3"]
    labels: Int[np.ndarray, "frames height width"]
    """The object that shows at each pixel, from 1."""
    boxes: list[Float[np.ndarray, "objects 4"]]
    """Each frame's left, top, right and bottom by label, with hidden parts. Absent ones are 0."""


@dataclasses.dataclass
class _Individual:
    figures: list[Figure]
    length: float
    """Of its body, in pixels."""
    place: complex
    heading: float
    rests_until: int
    born: int = 0


class _Shadow(NamedTuple):
    slant: complex
    """It is 0 for none."""
    darkness: float
    on_floor: bool


def render_menagerie(seed: int, kinds: tuple[Kind, ...] = KINDS, every: int = 1) -> Footage:
    """Consecutive seeds take turns among the `kinds`. Only one frame in `every` is drawn."""
    random, kind = np.random.default_rng([seed, 7]), kinds[seed % len(kinds)]
    width = int(random.uniform(240, 560))
    shape = int(width * random.uniform(0.6, 1)), width
    upright, habit = kind.species in creatures.UPRIGHT, random.choice(kind.habits)
    length = max(width * np.exp(random.uniform(*np.log(kind.lengths))), 10)
    count = int(np.exp(random.uniform(*np.log1p([kind.counts[0], kind.counts[1] + 1]))) - 1)
    count = min(count, int(shape[0] * width / length**2 * (2.5 if upright else 0.7)) + 1)

    level = random.uniform(70, 170) if upright else random.choice([20, 60, 120, 170, 215])
    sign = 1 if level < 100 or (level < 150 and random.random() < 0.3) else -1
    contrast = sign * (255 - level if sign > 0 else level) * random.uniform(0.15, 0.9)
    tint = random.normal(0, 12, 3) * (upright or random.random() < 0.3)
    clutter = kind.clutter * random.uniform(0.5 * upright, 1) ** (1 if upright else 2)
    ground = grounds.render_ground(random, shape, level + tint, clutter)
    if upright:  # a floor, which is plainer than the walls behind it
        horizon = int(shape[0] * random.uniform(0, 0.7))
        ground[horizon:] = grounds.render_ground(random, shape, level + tint, clutter / 3)[horizon:]
    else:
        grounds.add_marks(random, ground, contrast, length)
    nuisances = grounds.choose_nuisances(random, ground, contrast, length, FRAMES)
    crowd = _populate(random, kind, count, length, level + tint, contrast, habit)
    for each in crowd:
        each.place = _anywhere(random, shape)
    shadow = complex(*random.normal(0, 0.15, 2)) * (random.random() < (0.7 if upright else 0.25))
    perspective, dark = upright * random.uniform(0, 0.9), random.uniform(0.15, 0.6)
    if upright and shadow:  # it lies on the floor, behind its owner or in front like a reflection
        shadow = complex(5 * shadow.real, random.uniform(-1.5, -0.7))
    if habit == "file":
        perspective *= 2
    blur, noise, quality = random.uniform(0.4, 1.3), random.exponential(2), random.integers(60, 98)

    frames = []
    for index in range(FRAMES):
        _move(random, crowd, habit, index, shape, upright)
        if index % every:
            continue
        picture, labels = ground.copy(), np.zeros(shape, np.int16)
        boxes = np.zeros((len(crowd), 4))
        for nuisance in nuisances:
            first = crowd[0].place if crowd else 0j
            nuisance(picture, index, np.array([first.real, first.imag]))
        for number in np.argsort([each.place.imag for each in crowd]):
            if (each := crowd[number]).born <= index:
                moves = habit in ("roam", "huddle", "file", "pair") or kind.species == "worm"
                figure = each.figures[random.integers(_POSES) * moves]
                size = each.length * (1 + perspective * (2 * each.place.imag / shape[0] - 1.2))
                light = _Shadow(shadow, dark, upright)
                boxes[number] = _paste(picture, labels, number + 1, figure, each, size, light)
        picture = cv2.GaussianBlur(picture, (0, 0), blur) * random.normal(1, 0.004)
        picture += noise * random.standard_normal((*shape, 1), np.float32)
        packed = cv2.imencode(".jpg", picture.clip(0, 255).astype(np.uint8), [1, int(quality)])[1]
        frames.append((cv2.imdecode(packed, cv2.IMREAD_COLOR), labels, boxes))
    images, masks, bounds = zip(*frames, strict=True)
    return Footage(np.stack(images), np.stack(masks), list(bounds))


def _anywhere(random: np.random.Generator, shape: tuple[int, int]) -> complex:
    return complex(*random.uniform(0.04, 0.96, 2) * shape[::-1])


def _populate(
    random: np.random.Generator,
    kind: Kind,
    count: int,
    length: float,
    ground: np.ndarray,
    contrast: float,
    habit: str,
) -> list[_Individual]:
    species = kind.species
    clothed, cell = species in creatures.CLOTHED, species in ("rod", "nucleus", "spread_cell")
    build, marking = random.random(4), random.uniform(-0.3 * cell, 1.3, 2)
    variety, grain = random.uniform(0.03, 0.45 if cell else 0.15), random.exponential(0.07)
    halo = np.append(ground - contrast, random.uniform(0.2, 1) * (cell and contrast < 0))
    # Where there are two sizes, as of a female and a male, every other one is the smaller.
    smaller = random.uniform(0.3, 0.65) if not cell and random.random() < 0.25 else 1
    if clothed:
        smaller = 1
    wardrobe, sombre = [], 1 + 2 * build[0]
    for _ in range(min(count, 12)):
        strength = contrast * np.exp(variety * random.normal())
        colours = ground + strength * np.append(1, marking)[:, None]
        if clothed:
            dye = random.normal(0, 1, (3, 3)) * random.exponential(15, (3, 1))
            colours = 15 + 220 * random.random((3, 1)) ** sombre + dye
            build = random.random(4)
        coat = Coat(build, colours.clip(0, 255))
        poses = range(_POSES)
        rough = grain * abs(strength)
        wardrobe.append([creatures.draw_figure(random, species, coat, rough, halo) for _ in poses])
    crowd = []
    for number in range(count):
        own = length * np.exp(random.normal(0, kind.size_spread)) * (smaller if number % 2 else 1)
        rests = habit == "rest" and (number == 0 or random.random() < 0.5)
        until = int(random.uniform(0.55, 1.1 if number else 0.95) * FRAMES) * rests
        born = int(FRAMES * np.log((number + 1) / 3) / np.log(count / 2.5 + 1))
        heading = random.normal(0, 0.03) if species in creatures.UPRIGHT else random.uniform(0, 7)
        figures = wardrobe[number % len(wardrobe)]
        crowd.append(_Individual(figures, own, 0j, heading, until, born * (habit == "colony")))
    return crowd


def _move(
    random: np.random.Generator,
    crowd: list[_Individual],
    habit: str,
    index: int,
    shape: tuple[int, int],
    upright: bool,
) -> None:
    step = {"still": 0, "stir": 0.025, "creep": 0.1, "colony": 0.05}.get(habit)
    for number, each in enumerate(crowd):
        elder = crowd[random.integers(number)] if number else each
        beside = elder.place + elder.length * np.exp(1j * random.uniform(0, 7)) * 0.45
        if upright:  # companions walk abreast
            beside = elder.place + elder.length * complex(*random.normal(0, [0.3, 0.06]))
        if habit == "pair" and number % 3 == 1:  # it keeps its place at its partner's side
            partner = crowd[number - 1]
            each.heading = partner.heading + 0.2 * (number % 5 - 2)
            each.place = partner.place + 0.4 * each.length * np.exp(1j * (partner.heading + number))
        elif habit == "colony" and max(each.born, 0) == index:
            each.place = beside if number else complex(shape[1], shape[0]) / 2
            each.heading = elder.heading + random.normal(0, 0.4)
        elif step is not None or index < each.rests_until:
            stir = 0.005 * (number % 2 == 0) if step is None else step
            each.place += stir * each.length * complex(*random.normal(size=2))
            each.heading += 2 * stir * random.normal() * (not upright)
        else:
            together = number and random.random() < (0.75 if habit == "huddle" else 0.2)
            each.place = beside if together else _anywhere(random, shape)
            if habit == "file":  # seen from the side, so that heads are at one height
                each.place = complex(each.place.real, shape[0] * random.uniform(0.42, 0.68))
            each.heading = each.heading if upright else random.uniform(0, 7)
    if not upright and (present := [each for each in crowd if each.born <= index]):
        _push_apart(present)


def _push_apart(crowd: list[_Individual]) -> None:
    """Bodies are three discs in a row, which touch but hardly overlap."""
    places = np.array([each.place for each in crowd])
    radii = np.zeros(len(crowd))
    axes = np.zeros(len(crowd), complex)
    for number, each in enumerate(crowd):
        _, _, long, wide = cv2.boundingRect(each.figures[0].body)
        scale = each.length / creatures.BODY
        radii[number] = 0.55 * scale * min(long, wide)
        axes[number] = max(long - wide, 0) * scale / 2 * np.exp(1j * each.heading)
    owner = np.repeat(np.arange(len(crowd)), 3)
    touching = (radii[owner, None] + radii[owner]) * (owner[:, None] != owner)
    for _ in range(12):
        discs = (places[:, None] + axes[:, None] * [-1, 0, 1]).ravel().astype(np.complex64)
        apart = discs[:, None] - discs
        distance = np.abs(apart) + 1e-3
        push = (np.maximum(touching - distance, 0) / distance * apart).sum(1)
        places += 0.35 * push.reshape(-1, 3).sum(1)
    for each, place in zip(crowd, places, strict=True):
        each.place = place


def _paste(
    picture: np.ndarray,
    labels: np.ndarray,
    label: int,
    figure: Figure,
    where: _Individual,
    length: float,
    shadow: _Shadow,
) -> tuple[int, int, int, int]:
    """Draws a figure and its shadow, and gives the bounds of its body."""
    length = max(length, 6)
    scale = length / creatures.BODY
    reach = int(scale * creatures.SIDE * 0.6) + 2
    left, top = (max(int(at) - reach, 0) for at in (where.place.real, where.place.imag))
    window = np.s_[top : top + 2 * reach, left : left + 2 * reach]
    if not labels[window].size:
        return 0, 0, 0, 0
    turn = scale * np.exp(1j * where.heading)
    middle = where.place - complex(left, top)

    def placed(image: np.ndarray, slant: complex = 0) -> np.ndarray:
        down = 1j * turn + slant * scale
        origin = middle - slant * length / 2 - (turn + down) * creatures.SIDE / 2
        columns = np.array([turn, down, origin])
        size = labels[window].shape[::-1]
        return cv2.warpAffine(image, np.array([columns.real, columns.imag]), size)

    if slant := shadow.slant:
        cast = placed(figure.pixels[..., 3], slant if shadow.on_floor else 4 * slant.real)
        cast = cv2.GaussianBlur(cast, (0, 0), 0.03 * length)
        if not shadow.on_floor:
            cast = np.roll(cast, int(slant.imag * length), 0)
        picture[window] *= 1 - shadow.darkness * (cast * (labels[window] == 0))[..., None]
    pixels = placed(cv2.GaussianBlur(figure.pixels, (0, 0), 0.3 / scale))
    body = placed(figure.body * np.uint8(255)) > 100
    pixels[~body & (labels[window] > 0)] *= 0.4  # a halo hides little of a neighbour
    picture[window] = picture[window] * (1 - pixels[..., 3:]) + pixels[..., :3]
    labels[window][body] = label
    x, y, wide, high = cv2.boundingRect(body.view(np.uint8))
    return left + x, top + y, left + x + wide, top + y + high
