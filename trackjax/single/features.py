"""From a search region to the feature maps that every candidate is read from."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from trackjax.gated.vggm import Params, gate
from trackjax.geometry.boxes import Box
from trackjax.networks.convolution import Maps
from trackjax.networks.resnet import run_resnet
from trackjax.single.settings import Hparams, Spec

Grid = Float[Array, "cells cells channels"]
Pyramid = dict[str, Maps]
"""The maps of "layer1" to "layer3"."""
STRIDES = {"layer1": 4, "layer2": 8, "layer3": 16}
_CHANNELS = {"layer1": 65, "layer2": 129, "layer3": 256}  # the early layers have a colour channel
GATE = gate(256, 3)
_LONGEST_ASPECT = 6.0  # a longer box is squeezed, so that it still fits in the patch
_SHORTEST_SIDE, _THINNEST = 6.0, 1 / 8
_LEAST_SHARE = 0.6  # of `target_size`, which even the tiniest target is enlarged to


def thickening(size: Float[Array, "2"]) -> Float[Array, "2"]:
    """Factors for the sides of a first box that is too thin or small to be learned or sought.

    The tracker then follows the thicker box round it.
    """
    least = jnp.maximum(_SHORTEST_SIDE, _THINNEST * size.max())
    return jnp.where(size < least, least / size, 1)


def pixel_step(hparams: Hparams, box: Box) -> Float[Array, "2"]:
    """Image pixels to one pixel of the patch, along x and y."""
    aspect = jnp.log(box[2] / box[3])
    kept = jnp.clip(
        (1 - hparams.stretch) * aspect, -jnp.log(_LONGEST_ASPECT), jnp.log(_LONGEST_ASPECT)
    )
    # Enlarging a tiny target further would add no detail, and would narrow the search.
    enlarged = hparams.most_zoom * jnp.sqrt(box[2:].prod())
    target_size = jnp.clip(enlarged, _LEAST_SHARE * hparams.target_size, hparams.target_size)
    return box[2:] / (target_size * jnp.exp(jnp.array([0.5, -0.5]) * kept))


def run_backbone(weights: Params, patches: Maps) -> Pyramid:
    """The frozen network's maps."""
    responses = run_resnet(weights["backbone"], patches)
    # Layer 3's second block would cost a fifth of the pass, and tracks no better.
    blocks = {"layer1": "layer1.1", "layer2": "layer2.1", "layer3": "layer3.0"}
    return {name: nn.relu(responses[block]) for name, block in blocks.items()}


def join(spec: Spec, weights: Params, pyramid: Pyramid) -> Pyramid:
    """Gives each cell's features unit length, and adds the gate's output to the last map."""
    pyramid = jax.tree.map(unit, pyramid)
    if spec.gate:
        early = nn.avg_pool(pyramid["layer2"], (3, 3), (2, 2), ((1, 1), (1, 1)))
        pyramid["layer3"] = unit(pyramid["layer3"] + GATE.apply({"params": weights["gate"]}, early))
    return pyramid


def blank_pyramid(side: int) -> Pyramid:
    """Zeros in the shapes of the maps that a search reads, for one patch of this side."""
    cells = {name: side // stride + 1 for name, stride in STRIDES.items()}
    return {name: jnp.zeros((1, count, count, _CHANNELS[name])) for name, count in cells.items()}


def resample(maps: Grid, stride: int, window: Box, count: int) -> Grid:
    """A window of one map, as `count` cells a side. It is given from the patch's centre."""
    cells, centre, side = len(maps), window[:2, None] / stride, window[2:, None] / stride
    at = jnp.clip(centre + side * ramp(count) + (cells - 1) / 2, 0, cells - 1)
    radius = jnp.maximum(side / count, 1)[..., None]
    weights = nn.relu(1 - jnp.abs(at[..., None] - jnp.arange(cells)) / radius)
    across, down = weights / weights.sum(-1, keepdims=True)
    return across @ (down @ maps.reshape(cells, -1)).reshape(count, cells, -1)


def ramp(count: int) -> Float[Array, " count"]:
    """The centres of `count` cells that span from -0.5 to 0.5."""
    return (jnp.arange(count) + 0.5) / count - 0.5


def unit(maps: Maps) -> Maps:
    """Scales each cell's features to unit length."""
    return maps * jax.lax.rsqrt(jnp.square(maps).sum(-1, keepdims=True) + 1e-6)
