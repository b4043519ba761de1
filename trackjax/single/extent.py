"""The extent network, which was trained offline to say where an object ends.

Coordinates are pixels of the patch, measured from its centre, and maps have no batch axis.
"""

from typing import Any, NamedTuple, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from trackjax.geometry.boxes import Box
from trackjax.networks.convolution import patches
from trackjax.single import cues
from trackjax.single.cues import COARSE, FINE, Exemplar, Level, as_rows
from trackjax.single.features import Grid, Pyramid, ramp

_WIDE, _NARROW, _DEPTH = 80, 32, 4
_FEATURE_LAYERS = ("fine_features", "coarse_features")


class Extent(NamedTuple):
    """The network's answer. Sides are left, top, right and bottom.

    Tracking uses the sides and their errors. Having to give the rest too helps the network learn.
    """

    sides: Float[Array, "4"]
    errors: Float[Array, "4"]
    """The mean error expected of each side, in the box's width or height."""
    visible: Float[Array, ""]
    """The log-odds of the share of the target that shows."""
    mask: Float[Array, "fine fine 1"]
    """The log-odds that each cell of the rough box's window shows the target."""

    def box(self) -> Box:
        low, high = self.sides[:2], self.sides[2:]
        return jnp.concatenate([(low + high) / 2, jnp.maximum(high - low, 2)])


def measure(params: Any, exemplars: dict[str, Exemplar], pyramid: Pyramid, rough: Box) -> Extent:
    """The extent of the target that lies roughly in a box, and that the `exemplars` show."""
    centre, side = cues.window(rough).reshape(2, 2)
    levels = cues.read_cues(exemplars, pyramid, rough)
    extent = cast(Extent, Network().apply({"params": params}, *levels, rough[2:] / side))
    return extent._replace(sides=jnp.tile(centre, 2) + extent.sides * jnp.tile(side, 2))


def init_params(key: Array) -> Any:
    """An untrained network."""
    fine = Level(jnp.zeros((FINE, FINE, 64)), jnp.zeros((FINE, FINE, 12)))
    coarse = Level(jnp.zeros((COARSE, COARSE, 384)), jnp.zeros((COARSE, COARSE, 16)))
    return jax.jit(Network().init)(key, fine, coarse, jnp.ones(2))["params"]


def scale_features(params: Any, gain: Any) -> Any:
    """With a `gain` of 0 the network reads only the cues, which any backbone's maps can give."""
    return params | {
        name: jax.tree.map(lambda x: gain * x, params[name]) for name in _FEATURE_LAYERS
    }


class Network(nn.Module):
    """A small U-Net. `size` is the rough box's, as a share of the window's."""

    @nn.compact
    def __call__(self, fine: Level, coarse: Level, size: Float[Array, "2"]) -> Extent:
        def embed(level: Level, width: int, name: str) -> Grid:
            features = nn.Dense(width, use_bias=False, name=name)(4 * level.features)
            return nn.relu(features + nn.Dense(width)(level.cues))

        def convolve(maps: Grid) -> Grid:
            normal = nn.relu(nn.LayerNorm()(maps))
            return maps + nn.Dense(maps.shape[-1])(patches(normal[None], 3, 1, 1)[0])

        early = embed(fine, _NARROW, _FEATURE_LAYERS[0])
        blocks = early.reshape(COARSE, 2, COARSE, -1).swapaxes(1, 2).reshape(COARSE, COARSE, -1)
        maps = embed(coarse, _WIDE, _FEATURE_LAYERS[1]) + nn.Dense(_WIDE)(blocks)
        maps += self.param("places", nn.initializers.normal(0.1), maps.shape)
        for _ in range(_DEPTH):
            maps = convolve(maps)
            # Each cell hears of its whole row and column, since that is what a side depends on.
            normal = nn.relu(nn.LayerNorm()(maps))
            for axis in (0, 1):
                maps += nn.Dense(_WIDE)(normal.mean(axis, keepdims=True))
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
        voters = as_rows(shares).T @ as_rows(late)
        summary = jnp.concatenate(
            [maps.mean((0, 1)), voters.ravel(), 10 * spread, 10 * jnp.abs(sides - rough)]
        )
        verdict = nn.Dense(5)(nn.relu(nn.Dense(_WIDE)(summary)))
        return Extent(sides, 0.1 * jnp.exp(verdict[:4] / 2), verdict[4], heads[..., 8:])
