"""Which colours belong to the target: a cue that survives turning, bending and blur."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from trackjax.geometry.boxes import Box
from trackjax.networks.convolution import Maps
from trackjax.single.features import STRIDES, Pyramid

Histograms = Float[Array, "2 colours"]
"""The colours of the target, and of its surroundings."""
_LEVELS = 16


def count_colours(patch: Float[Array, "size size 3"], box: Box) -> Histograms:
    """Histograms for a box given from the patch's centre. Its middle counts most."""
    pixels = jnp.arange(len(patch)) - (len(patch) - 1) / 2
    x, y = jnp.abs(pixels - box[:2, None]) / (box[2:, None] / 2)
    inside = jnp.maximum(1 - x**2 - y[:, None] ** 2, 0)
    outside = (jnp.maximum(x, y[:, None]) > 1) * 1.0
    weights = jnp.stack([inside.ravel(), outside.ravel()], 1)
    counts = jnp.zeros((_LEVELS**3, 2)).at[_quantise(patch).ravel()].add(weights).T
    return counts / (counts.sum(1, keepdims=True) + 1e-6)


def add_colour(pyramid: Pyramid, patches: Maps, histograms: Histograms, gain: float) -> Pyramid:
    """Gives the early maps one more channel: how much each cell's colours are the target's."""
    likelihood = gain * colour_likelihood(patches, histograms)[..., None]
    pyramid = dict(pyramid)
    for name in ("layer1", "layer2"):
        stride = STRIDES[name]
        cells = nn.avg_pool(likelihood, (stride + 1,) * 2, (stride,) * 2, [(stride // 2,) * 2] * 2)
        pyramid[name] = jnp.concatenate([pyramid[name], cells], -1)
    return pyramid


def colour_likelihood(pixels: Float[Array, "... 3"], histograms: Histograms) -> Float[Array, "..."]:
    """How much each pixel's colour is the target's, from 0 to 1."""
    target, others = histograms
    return (target / (target + others + 1e-4))[_quantise(pixels)]


def _quantise(pixels: Float[Array, "... 3"]) -> Int[Array, "..."]:
    levels = (pixels * (_LEVELS / 256)).astype(int)
    return (levels * _LEVELS ** jnp.arange(3)).sum(-1)
