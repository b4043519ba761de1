"""Training scenes with exact truth: examples pasted on tiles of the video, often touching."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, UInt8

CANVAS, TILE, SPRITE = 80, 112, 96
"""Sides in pixels: of a scene, of a tile that it is cut from, and of an example's picture."""
PASTED, LABELLED = 10, 16
"""The most objects that are pasted on a scene, and that a tile may show already."""
DOUBTFUL = 255
"""The label of a tile's pixels that may or may not be an object's."""
_SLIP = 6
"""The most pixels by which a background slips, as when a dish is nudged."""
RAMP = 6.0
"""An example's alpha falls from 1 to 0 over this many pixels, and is a half on its outline."""


class Sprites(NamedTuple):
    """Examples, each scaled to fill a square picture round its centroid."""

    pixels: UInt8[Array, "sprites side side 4"]
    zoom: Float[Array, " sprites"]
    """A picture's pixels in one working pixel."""
    covariance: Float[Array, "sprites 2 2"]
    ground: Float[Array, "sprites 3"]
    """The colour of the background that it was cut from."""


class Tiles(NamedTuple):
    """Squares of real frames."""

    image: UInt8[Array, "tiles side side 3"]
    background: UInt8[Array, "tiles side side 3"]
    labels: UInt8[Array, "tiles side side"]
    """0 for background, up to `LABELLED` for objects, or `DOUBTFUL`."""


class Material(NamedTuple):
    """All that scenes are made from. Its shapes are the same for every video."""

    sprites: Sprites
    tiles: Tiles
    contrast: Float[Array, ""]
    """The grey levels by which a typical object differs from the background."""
    upright: Bool[Array, ""]
    """Whether the examples share one orientation, as things seen from the side do. It is then
    kept, and they differ more in size and colour, cast shadows and pass behind posts."""


class Augmentations(NamedTuple):
    """How scenes differ from the examples. Shares are of objects, unless they say otherwise."""

    beside: float = 0.6
    """The share that are placed against another."""
    packed: float = 0.4
    """The share of scenes whose objects are all in one tight pack, as in a colony or a crowd."""
    size_spread: float = 0.2
    """The deviation of the log of their scale. It is half as much again if they are upright."""
    faded: float = 0.3
    """The share whose contrast is lowered, to as little as an eighth."""
    specks: float = 0.12
    """The share that are shrunk to under half the least example's length, and are no objects, as
    droppings are not. Upright ones never are, since they may be far away."""
    echoes: float = 0.15
    """The share of those against another that are far fainter and no objects, like reflections."""
    resting: float = 0.08
    """The share that are in the background too. As many again are only there, as ghosts."""
    shadowed: float = 0.5
    """The share that cast a shadow, if they are upright."""
    disturbed: float = 0.15
    """The share of scenes with a slipped background, with uneven light, and behind a post."""


class Scene(NamedTuple):
    image: Float[Array, "3 side side"]
    background: Float[Array, "3 side side"]
    foreground: Float[Array, "side side"]
    labels: Int[Array, "side side"]
    known: Bool[Array, "side side"]


class _Dice:
    """Hands out uniform numbers from one draw, since each draw is slow to compile."""

    def __init__(self, key: Array, *shape: int) -> None:
        self._numbers = iter(jax.random.uniform(key, (48, *shape)))

    def uniform(self, low: float | Array = 0, high: float = 1) -> Array:
        return low + (high - low) * next(self._numbers)

    def chance(self, share: float | Array) -> Array:
        return self.uniform() < share

    def below(self, count: int) -> Array:
        return self.uniform(0, count).astype(int)

    def normal(self) -> Array:
        return (self.uniform(-1, 1) + self.uniform(-1, 1)) * 1.5**0.5


def paste_scene(how: Augmentations, material: Material, key: Array) -> Scene:
    """One random scene."""
    scene_key, object_key, noise_key = jax.random.split(key, 3)
    dice, each = _Dice(scene_key), _Dice(object_key, PASTED)
    image, background, labels = _cut_tile(how, material.tiles, dice)
    y, x = jnp.indices((CANVAS, CANVAS)) + 0.5
    sprite = each.below(len(material.sprites.zoom))
    packed = dice.chance(how.packed)
    beside = each.chance(jnp.where(packed, 0.95, how.beside)).at[0].set(False)
    speck = each.chance(how.specks) & ~material.upright & ~packed
    ghost, resting = each.chance(how.resting), each.chance(how.resting)
    placing, centres, reach = _place(how, material, sprite, (beside, packed, speck, ghost), each)
    colours, depth = jax.vmap(_sample, (None, 0, 0, 0))(material.sprites, sprite, placing, centres)

    present = (jnp.arange(PASTED) < jnp.where(packed, PASTED, dice.uniform(-0.5, PASTED - 2)))[
        :, None, None
    ]
    alpha, halo = (jnp.clip(depth + edge, 0, 1) * present for edge in (0.5, 2))
    # What is much fainter than the object that it touches is more often a wing or a halo.
    faintest = jnp.where(beside | jnp.roll(beside, -1), 0.7, 0.35)
    faded = each.chance(how.faded)
    fade = jnp.where(faded, each.uniform(faintest, 1) ** 2, jnp.exp(0.15 * each.normal()))
    echo = (
        beside & ~jnp.roll(faded | speck, 1) & each.chance(how.echoes) & ~material.upright & ~packed
    )
    fade = jnp.where(echo, each.uniform(0.08, 0.33), fade)
    dye = jnp.stack([each.normal() for _ in range(3)], -1) * 0.15 + each.normal()[:, None] * 0.25
    dye *= material.contrast * material.upright * each.chance(0.5)[:, None]
    lingering = (ghost | resting) * jnp.minimum(each.uniform(0.3, 1.7), 1)
    post = jnp.abs(x - dice.uniform(0, CANVAS)) < dice.uniform(0.5, 2)
    post &= dice.chance(how.disturbed) & material.upright
    # Cells tint what is behind them, and most other things hide it.
    sheer = dice.chance(0.5) & ~material.upright

    image *= _shadows(how, material, centres, reach, present[:, 0, 0] & ~ghost, each)
    ground, known = image, labels != DOUBTFUL
    foreground, labels = ((labels > 0) & known).astype(float), labels * known
    for index in range(PASTED):
        own_ground = material.sprites.ground[sprite[index], :, None, None]
        source = jnp.where(sheer, own_ground, ground)
        tint = (colours[index] + dye[index, :, None, None] - source) * fade[index]
        cover, glow = alpha[index], (halo - alpha)[index] * ~material.upright
        cover *= 1 - echo[index] * foreground
        background += lingering[index] * (cover * (ground + tint - background) + glow * tint)
        image += (~ghost[index] & ~post) * (cover * (ground + tint - image) + glow * tint)
        shown = alpha[index] * ~ghost[index] * ~(speck | echo)[index]
        foreground = jnp.maximum(foreground, shown)
        labels = jnp.where(shown > 0.3, LABELLED + 1 + index, labels)

    turn = dice.uniform(0, 2 * jnp.pi)
    side = (x - CANVAS / 2) * jnp.cos(turn) + (y - CANVAS / 2) * jnp.sin(turn) + 20 * dice.normal()
    side = jnp.clip(side * jnp.exp(dice.uniform(-4.5, 0)), -0.5, 0.5) + 0.5
    light = 1 + dice.chance(how.disturbed) * dice.uniform(-0.5, 0.4) * side
    noise = jax.random.uniform(noise_key, (CANVAS, CANVAS), minval=-1) * dice.uniform(0, 0.08)
    image = jnp.clip(image * light + noise * material.contrast, 0, 255)
    background = jnp.clip(background * jnp.where(dice.chance(0.5), light, 1), 0, 255)
    return Scene(image, background, foreground, labels, known | (labels > 0))


def _cut_tile(how: Augmentations, tiles: Tiles, dice: _Dice) -> tuple[Array, Array, Array]:
    tile = dice.below(len(tiles.image))
    corner = jnp.stack([_SLIP + dice.below(TILE - CANVAS - 2 * _SLIP) for _ in range(2)])
    slip = jnp.stack([dice.uniform(-_SLIP, _SLIP) for _ in range(2)]).round().astype(int)
    slip *= dice.chance(how.disturbed)

    def cut(array: Array, corner: Array) -> Array:
        start = (tile, *corner, 0)[: array.ndim]
        return jax.lax.dynamic_slice(array, start, (1, CANVAS, CANVAS, 3)[: array.ndim])[0]

    image, background = cut(tiles.image, corner), cut(tiles.background, corner + slip)
    # Channels first, which a CPU vectorises.
    image, background = (jnp.moveaxis(each, -1, 0).astype(float) for each in (image, background))
    return image, background, cut(tiles.labels, corner).astype(int)


def _place(
    how: Augmentations,
    material: Material,
    sprite: Array,
    roles: tuple[Array, Array, Array, Array],
    each: _Dice,
) -> tuple[Float[Array, "pasted 2 2"], Float[Array, "pasted 2"], Float[Array, "pasted 2"]]:
    """Each object's linear map from its example, its centre, and its reach along x and y."""
    beside, packed, speck, ghost = roles
    turn = jnp.where(material.upright, 0.05 * each.normal(), each.uniform(0, 2 * jnp.pi))
    # In a pack, long bodies lie along their neighbours.
    (xx, xy), (_, yy) = material.sprites.covariance[sprite].transpose(1, 2, 0)
    mirror = jnp.where(each.chance(0.5), -1, 1)
    along = turn[0] + 0.35 * each.normal() - jnp.arctan2(2 * xy * mirror, xx - yy) / 2
    turn = jnp.where(packed & ~material.upright, along, turn)
    size = jnp.exp(how.size_spread * jnp.where(material.upright, 1.5, 1) * each.normal())
    sizes = jnp.linalg.det(material.sprites.covariance) ** 0.25
    size = jnp.where(speck, each.uniform(0.25, 0.55) * sizes.min() / sizes[sprite], size)
    stretch = jnp.exp(0.08 * each.normal())
    rotation = jnp.array([[jnp.cos(turn), -jnp.sin(turn)], [jnp.sin(turn), jnp.cos(turn)]])
    placing = (rotation * size * jnp.stack([stretch * mirror, 1 / stretch])).transpose(2, 0, 1)
    covariance = placing @ material.sprites.covariance[sprite] @ placing.mT

    bearing = each.uniform(0, 2 * jnp.pi)
    # A pack is a spiral round its first object.
    bearing = jnp.where(packed, bearing[0] + 2.4 * jnp.arange(PASTED), bearing)
    # Those who stand on a floor pass in front of each other, mostly side by side.
    towards = jnp.stack([jnp.cos(bearing), jnp.sin(bearing) * (1 - 0.6 * material.upright)], -1)
    towards /= jnp.linalg.norm(towards, axis=1, keepdims=True)
    both = jnp.stack([covariance, jnp.roll(covariance, 1, 0)])
    touching = 2 * jnp.sqrt(jnp.einsum("pi,spij,pj->sp", towards, both, towards)).sum(0)
    # A ghost may lie under its neighbour, as that of an object that has just set off does.
    nearest = jnp.where(ghost, 0.1, 0.65 - 0.25 * material.upright)
    steps = towards * (touching * each.uniform(nearest, 1.2))[:, None]
    anywhere = jnp.stack([each.uniform(0, CANVAS) for _ in range(2)], -1)
    centres = [anywhere[0]]
    for index in range(1, PASTED):
        centres.append(jnp.where(beside[index], centres[-1] + steps[index], anywhere[index]))
    extent = 2 * jnp.linalg.cholesky(covariance.mean(0))
    radii = (
        jnp.sqrt(jnp.arange(PASTED) + 0.3)
        * each.uniform(0.9, 1.2)
        * jnp.where(material.upright, 0.85, 1.1)
    )
    spiral = (jnp.stack([jnp.cos(bearing), jnp.sin(bearing)], -1) * radii[:, None]) @ extent.T
    placed = jnp.where(packed, CANVAS / 4 + anywhere[0] / 2 + spiral, jnp.stack(centres))
    return placing, placed, 2 * jnp.sqrt(jnp.diagonal(covariance, 0, 1, 2))


def _sample(sprites: Sprites, sprite: Array, placing: Array, centre: Array) -> tuple[Array, Array]:
    """An object's colour at each pixel of the scene, and how far inside its outline that is."""
    (a, b), (c, d) = placing
    zoom = sprites.zoom[sprite] / (a * d - b * c)
    y, x = jnp.indices((CANVAS, CANVAS)) + 0.5 - centre[::-1, None, None]
    column, row = (
        jnp.clip(place * zoom + SPRITE / 2, 0, SPRITE - 1).astype(int)
        for place in (d * x - b * y, a * y - c * x)
    )
    # The pictures are finer than the scene, so one gather of whole pixels does for interpolation.
    words = jax.lax.bitcast_convert_type(sprites.pixels, jnp.uint32).ravel()
    words = words.at[(sprite * SPRITE + row) * SPRITE + column].get(mode="promise_in_bounds")
    colour = (words >> jnp.array([0, 8, 16], jnp.uint32)[:, None, None]) & 255
    return colour.astype(float), ((words >> 24) / 255 - 0.5) * RAMP


def _shadows(
    how: Augmentations, material: Material, centres: Array, reach: Array, cast: Array, each: _Dice
) -> Float[Array, "side side"]:
    """The share of the light that is left by an oval shadow at the foot of some objects."""
    strength = each.uniform(0.1, 0.65) * each.chance(how.shadowed) * cast * material.upright
    size = reach.mean(1, keepdims=True)
    radii = size * jnp.stack([each.uniform(0.7, 2), each.uniform(0.15, 0.6)], -1)
    middles = centres + jnp.stack([each.uniform(-1, 1) * radii[:, 0], 0.9 * reach[:, 1]], -1)
    x, y = ((jnp.arange(CANVAS) + 0.5 - middles[..., None]) / radii[..., None]).swapaxes(0, 1) ** 2
    inside = jnp.clip(3 * (1 - x[:, None] - y[:, :, None]), 0, 1)
    return 1 - (strength[:, None, None] * inside).max(0)
