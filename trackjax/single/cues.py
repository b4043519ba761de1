"""What the extent network reads: how each cell round a box matches the first frame's.

Such cues hold for objects of any kind. Coordinates are pixels of the patch, measured from its
centre, and maps have no batch axis.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from trackjax.geometry.boxes import Box
from trackjax.single.features import STRIDES, Grid, Pyramid, ramp, resample, unit

FINE, COARSE = 20, 10
"""Cells along a side of the window."""
_MARGIN = 1.3  # the window exceeds the box by this many times the root of its area
_SHARPNESS, _RIDGE = 6.0, 0.3


class Exemplar(NamedTuple):
    """One layer of the first frame's window."""

    mean: Float[Array, " channels"]
    keys: Float[Array, "cells channels"]
    places: Float[Array, "cells 3"]
    """Whether each cell is in the box, and if so where."""
    duals: Float[Array, "cells 3"]
    """The kernel ridge regression from `keys` to `places`."""


class Level(NamedTuple):
    """The network's input at one resolution."""

    features: Grid
    cues: Grid


def make_exemplars(pyramid: Pyramid, box: Box) -> dict[str, Exemplar]:
    """Of each layer, from maps that show the target in `box`."""
    places = as_rows(_places(box, COARSE))

    def exemplar(name: str) -> Exemplar:
        features = as_rows(_features(pyramid, name, box))
        mean = features.mean(0)
        keys = unit(features - mean)
        gram = _kernel(keys, keys) + _RIDGE * jnp.eye(len(keys))
        return Exemplar(mean, keys, places, jax.scipy.linalg.solve(gram, places, assume_a="pos"))

    return {name: exemplar(name) for name in STRIDES}


def read_cues(exemplars: dict[str, Exemplar], pyramid: Pyramid, box: Box) -> tuple[Level, Level]:
    """The fine and the coarse input for the window round a rough box."""
    with_colour = sample(pyramid["layer1"], STRIDES["layer1"], box, FINE)
    fine, colour = with_colour[..., :-1], with_colour[..., -1:]
    early, middle, late = (_features(pyramid, name, box) for name in STRIDES)
    fine_cues = [
        _match(exemplars["layer1"], fine),
        _kinship(fine, early, box),
        4 * colour - 2,
        _places(box, FINE),
    ]
    coarse_cues = [
        _match(exemplars["layer2"], middle),
        _match(exemplars["layer3"], late),
        _kinship(middle, middle, box),
        _kinship(late, late, box),
    ]
    return (
        Level(fine, jnp.concatenate(fine_cues, -1)),
        Level(jnp.concatenate([middle, late], -1), jnp.concatenate(coarse_cues, -1)),
    )


def window(box: Box) -> Box:
    """What the network sees round a box."""
    return jnp.concatenate([box[:2], box[2:] + _MARGIN * jnp.sqrt(box[2:].prod())])


def sample(maps: Grid, stride: int, box: Box, count: int) -> Grid:
    """The box's window of a map, as `count` cells a side."""
    return resample(maps, stride, window(box), count)


def _places(box: Box, count: int) -> Grid:
    """Each cell's share that is in the box, and that times its x and y from -1 to 1."""
    reach = 2 * window(box)[2:, None] / box[2:, None]
    x, y = at = reach * ramp(count)
    across, down = jnp.clip(0.5 + (1 - jnp.abs(at)) * count / reach, 0, 1)
    inside = down[:, None] * across
    return jnp.stack([inside, inside * x, inside * y[:, None]], -1)


def as_rows(grid: Grid) -> Float[Array, "cells channels"]:
    """A row for each cell."""
    return grid.reshape(-1, grid.shape[-1])


def _match(exemplar: Exemplar, grid: Grid) -> Grid:
    """Where each cell lies in the first box, by regression and by attention; and how like it is."""
    likeness = _kernel(unit(as_rows(grid) - exemplar.mean), exemplar.keys)
    ones = jnp.ones_like(exemplar.places[:, :1])
    sums = likeness @ jnp.concatenate([exemplar.duals, exemplar.places, ones], 1)
    regressed, attended = jnp.split(sums[:, :-1], 2, 1)
    mass = sums[:, -1:]
    cues = jnp.concatenate([4 * regressed, 3 * attended / mass, jnp.log(mass)], -1)
    return cues.reshape(*grid.shape[:2], -1)


def _kinship(grid: Grid, own: Grid, box: Box) -> Grid:
    """Whether each cell's likenesses among the window's own cells lie in the rough box."""
    own = as_rows(own)
    likeness = _kernel(unit(as_rows(grid) - own.mean(0)), unit(own - own.mean(0)))
    inside = as_rows(_places(box, COARSE))[:, :1]
    sums = likeness @ jnp.concatenate([inside, jnp.ones_like(inside)], 1)
    return (3 * sums[:, 0] / sums[:, 1]).reshape(*grid.shape[:2], 1)


def _kernel(queries: Array, keys: Array) -> Array:
    return jnp.exp(_SHARPNESS * (queries @ keys.T - 1))


def _features(pyramid: Pyramid, name: str, box: Box) -> Grid:
    """A layer's coarse window, without the early layers' colour channel."""
    grid = sample(pyramid[name], STRIDES[name], box, COARSE)
    return grid if name == "layer3" else grid[..., :-1]
