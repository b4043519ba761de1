"""Which colours belong to the target: a cue that survives turning, bending and blur."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from trackjax.geometry.boxes import Box
from trackjax.networks.convolution import Maps
from trackjax.single.features import STRIDES, Pyramid

Histograms = Float[Array, "2 colours"]
"""The colours of the target, and of its surroundings."""
_LEVELS = 16
_MOST_GREY = 0.8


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
    likelihood = (gain * _likelihood(histograms))[_quantise(patches)][..., None]
    pyramid = dict(pyramid)
    for name in ("layer1", "layer2"):
        stride = STRIDES[name]
        cells = nn.avg_pool(likelihood, (stride + 1,) * 2, (stride,) * 2, [(stride // 2,) * 2] * 2)
        pyramid[name] = jnp.concatenate([pyramid[name], cells], -1)
    return pyramid


def follow_colour(
    cells: Float[Array, "side side"], size: float
) -> tuple[Float[Array, "2"], Float[Array, ""]]:
    """A mean shift from the middle of layer 1's colour channel, and how much it stands out."""
    places = STRIDES["layer1"] * (jnp.arange(len(cells)) - (len(cells) - 1) / 2)
    excess, centre = jnp.maximum(cells - cells.mean(), 0) ** 2, jnp.zeros(2)
    for _ in range(2):
        across, down = jnp.exp(-2 * ((places - centre[:, None]) / size) ** 2)
        window = down[:, None] * across
        mass = window * excess + 1e-12
        centre = jnp.stack([mass.sum(0), mass.sum(1)]) @ places / mass.sum()
    return centre, (window * cells).sum() / window.sum() - cells.mean()


def is_colourful(histograms: Histograms) -> Bool[Array, ""]:
    """Whether much of the target is not grey. Brightness alone is too easily found elsewhere."""
    return histograms[0, :: 1 + _LEVELS + _LEVELS**2].sum() < _MOST_GREY


def _likelihood(histograms: Histograms) -> Float[Array, " colours"]:
    target, others = histograms
    return target / (target + others + 1e-4)


def _quantise(pixels: Float[Array, "... 3"]) -> Int[Array, "..."]:
    levels = (pixels * (_LEVELS / 256)).astype(int)
    return (levels * _LEVELS ** jnp.arange(3)).sum(-1)
