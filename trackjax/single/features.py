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

Pyramid = dict[str, Maps]
"""The maps of "layer1" to "layer3"."""
STRIDES = {"layer1": 4, "layer2": 8, "layer3": 16}
GATE = gate(256, 3)
_LONGEST_ASPECT = 6.0  # a longer box is squeezed, so that it still fits in the patch
_SHORTEST_SIDE, _THINNEST = 6.0, 1 / 8


def thickening(size: Float[Array, "2"]) -> Float[Array, "2"]:
    """Factors for the sides of a first box that is too thin or small to be learned or sought.

    The heads then follow the thicker box round it.
    """
    least = jnp.maximum(_SHORTEST_SIDE, _THINNEST * size.max())
    return jnp.where(size < least, least / size, 1)


def pixel_step(hparams: Hparams, box: Box) -> Float[Array, "2"]:
    """Image pixels to one pixel of the patch, along x and y."""
    aspect = jnp.log(box[2] / box[3])
    kept = jnp.clip(
        (1 - hparams.stretch) * aspect, -jnp.log(_LONGEST_ASPECT), jnp.log(_LONGEST_ASPECT)
    )
    return box[2:] / (hparams.target_size * jnp.exp(jnp.array([0.5, -0.5]) * kept))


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


def unit(maps: Maps) -> Maps:
    return maps * jax.lax.rsqrt(jnp.square(maps).sum(-1, keepdims=True) + 1e-6)
