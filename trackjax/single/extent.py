"""The extent network, which was trained offline to say where an object ends.

It reads a window of the frozen maps round a rough box. Most of what it is given is how each cell
matches the first frame's and its neighbours', which holds for objects of any kind.
Coordinates are pixels of the patch, measured from its centre.
"""

from typing import Any, NamedTuple, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from trackjax.geometry.boxes import Box
from trackjax.networks.convolution import patches
from trackjax.single.features import STRIDES, Grid, Pyramid, ramp, resample, unit

FINE, COARSE = 20, 10
"""Cells along a side of the window."""
_MARGIN = 1.3  # the window exceeds the box by this many times the root of its area
_WIDE, _NARROW = 64, 24
_SHARPNESS, _RIDGE = 6.0, 0.3


class Template(NamedTuple):
    """One layer of the first frame's window."""

    mean: Float[Array, " channels"]
    keys: Float[Array, "cells channels"]
    places: Float[Array, "cells 3"]
    """Whether each cell is in the box, and if so where."""
    duals: Float[Array, "cells 3"]
    """The kernel ridge regression from `keys` to `places`."""


class Extent(NamedTuple):
    """The network's answer. Sides are left, top, right and bottom."""

    sides: Float[Array, "4"]
    errors: Float[Array, "4"]
    """The mean error expected of each side, in the box's width or height."""
    sameness: Float[Array, ""]
    """The log-odds that this is the object of the first frame."""
    mask: Float[Array, "fine fine"]
    """Log-odds, which only training uses."""

    def box(self) -> Box:
        low, high = self.sides[:2], self.sides[2:]
        return jnp.concatenate([(low + high) / 2, jnp.maximum(high - low, 2)])


def make_templates(pyramid: Pyramid, box: Box) -> dict[str, Template]:
    """From the maps of one patch, which have no batch axis."""

    def template(name: str) -> Template:
        features = _rows(_features(name, sample(pyramid[name], STRIDES[name], box, COARSE)))
        mean, places = features.mean(0), _rows(_places(box, COARSE))
        keys = unit(features - mean)
        gram = _kernel(keys, keys) + _RIDGE * jnp.eye(len(keys))
        return Template(mean, keys, places, jax.scipy.linalg.solve(gram, places, assume_a="pos"))

    return {name: template(name) for name in STRIDES}


def measure(params: Any, templates: dict[str, Template], pyramid: Pyramid, box: Box) -> Extent:
    """The extent of the target that lies roughly in `box`."""
    fine, coarse = (sample(pyramid["layer1"], STRIDES["layer1"], box, n) for n in (FINE, COARSE))
    maps = [sample(pyramid[name], STRIDES[name], box, COARSE) for name in ("layer2", "layer3")]
    matches = [
        _match(templates[name], _features(name, grid), _features(name, own), box)
        for name, grid, own in zip(STRIDES, [fine, *maps], [coarse, *maps], strict=True)
    ]
    cues = jnp.concatenate([matches[0], 4 * fine[..., -1:] - 2, _places(box, FINE)], -1)
    deep = jnp.concatenate([_features("layer2", maps[0]), maps[1]], -1)
    levels = (_features("layer1", fine), cues), (deep, jnp.concatenate(matches[1:], -1))
    extent = cast(Extent, Network().apply({"params": params}, *levels, box[2:] / window(box)))
    return extent._replace(sides=jnp.tile(box[:2], 2) + extent.sides * jnp.tile(window(box), 2))


def init_params(key: Array) -> Any:
    """An untrained network."""
    fine = jnp.zeros((FINE, FINE, 64)), jnp.zeros((FINE, FINE, 12))
    coarse = jnp.zeros((COARSE, COARSE, 384)), jnp.zeros((COARSE, COARSE, 16))
    return jax.jit(Network().init)(key, fine, coarse, jnp.ones(2))["params"]


def window(box: Box) -> Float[Array, "2"]:
    """The width and height that the network sees."""
    return box[2:] + _MARGIN * jnp.sqrt(box[2:].prod())


def sample(maps: Grid, stride: int, box: Box, count: int) -> Grid:
    """The box's window of a map, as `count` cells a side."""
    return resample(maps, stride, jnp.concatenate([box[:2], window(box)]), count)


class Network(nn.Module):
    """A small U-Net. Each level is given features, and cues that do not depend on their kind."""

    @nn.compact
    def __call__(self, fine: tuple[Grid, Grid], coarse: tuple[Grid, Grid], size: Array) -> Extent:
        def embed(width: int, features: Grid, cues: Grid) -> Grid:
            return nn.relu(nn.Dense(width)(4 * features) + nn.Dense(width)(cues))

        def convolve(maps: Grid) -> Grid:
            normal = nn.relu(nn.LayerNorm()(maps))
            return maps + nn.Dense(maps.shape[-1])(patches(normal[None], 3, 1, 1)[0])

        early = embed(_NARROW, *fine)
        blocks = early.reshape(COARSE, 2, COARSE, -1).swapaxes(1, 2).reshape(COARSE, COARSE, -1)
        maps = embed(_WIDE, *coarse) + nn.Dense(_WIDE)(blocks)
        maps += self.param("places", nn.initializers.normal(0.1), maps.shape)
        for _ in range(3):
            maps = convolve(maps)
            # Each cell hears of its whole row and column, since that is what a side depends on.
            normal = nn.LayerNorm()(maps)
            for axis in (0, 1):
                maps += nn.Dense(_WIDE)(nn.relu(normal).mean(axis, keepdims=True))
        maps = nn.relu(nn.LayerNorm()(maps))
        blocks = nn.Dense(4 * _NARROW)(maps).reshape(COARSE, COARSE, 2, -1).swapaxes(1, 2)
        late = nn.relu(convolve(early + blocks.reshape(early.shape)))
        heads = nn.Dense(9, kernel_init=nn.initializers.zeros)(late)

        # Each side is a weighted vote of the cells, which starts on the rough box's own sides.
        ramps = jnp.tile(jnp.stack(jnp.meshgrid(ramp(FINE), ramp(FINE)), -1), 2)
        rough = jnp.concatenate([-size, size]) / 2
        shares = jax.nn.softmax(2 * heads[..., :4] - 15 * jnp.abs(ramps - rough), (0, 1))
        sides = (shares * (ramps + heads[..., 4:8] / FINE)).sum((0, 1))
        spread = (shares * jnp.abs(ramps - sides)).sum((0, 1))
        voters = _rows(shares).T @ _rows(late)
        summary = jnp.concatenate(
            [maps.mean((0, 1)), voters.ravel(), 10 * spread, 10 * jnp.abs(sides - rough)]
        )
        verdict = nn.Dense(5)(nn.relu(nn.Dense(_WIDE)(summary)))
        return Extent(sides, 0.1 * jnp.exp(verdict[:4] / 2), verdict[4], heads[..., 8])


def _match(template: Template, grid: Grid, own: Grid, box: Box) -> Grid:
    """Where each cell's likenesses lie in the first box, and whether they lie in the rough one."""
    features, own = _rows(grid), _rows(own)
    first = _kernel(unit(features - template.mean), template.keys)
    now = _kernel(unit(features - own.mean(0)), unit(own - own.mean(0)))
    mass = first.sum(1, keepdims=True)
    inside = now @ _rows(_places(box, COARSE))[:, :1] / now.sum(1, keepdims=True)
    cues = [
        4 * first @ template.duals,
        3 * first @ template.places / mass,
        jnp.log(mass),
        3 * inside,
    ]
    return jnp.concatenate(cues, -1).reshape(*grid.shape[:2], -1)


def _kernel(queries: Array, keys: Array) -> Array:
    return jnp.exp(_SHARPNESS * (queries @ keys.T - 1))


def _places(box: Box, count: int) -> Grid:
    """Each cell's share that is in the box, and that times its x and y from -1 to 1."""
    reach = 2 * window(box)[:, None] / box[2:, None]
    x, y = at = reach * ramp(count)
    across, down = jnp.clip(0.5 + (1 - jnp.abs(at)) * count / reach, 0, 1)
    inside = down[:, None] * across
    return jnp.stack([inside, inside * x, inside * y[:, None]], -1)


def _features(name: str, grid: Grid) -> Grid:
    """Without the early layers' colour channel."""
    return grid if name == "layer3" else grid[..., :-1]


def _rows(grid: Grid) -> Float[Array, "cells channels"]:
    return grid.reshape(-1, grid.shape[-1])
