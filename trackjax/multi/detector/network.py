"""The detector: a small U-Net from a frame and its background to float maps."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from trackjax.geometry.slopes import correlate

OBJECT_SIZE = 16.0
"""Frames are resized until the root of a typical object's area is this many pixels."""
STRIDE = 2
_WIDTHS = (16, 32, 48, 64)
_COARSEST = 2 ** len(_WIDTHS)

Params = dict[str, Any]
Images = Float[Array, "batch height width 3"]


class Weights(NamedTuple):
    """A trained detector."""

    params: Params
    contrast: Float[Array, ""] | np.float32
    """The grey levels by which its objects differ from the background."""
    scale: Float[Array, ""] | np.float32
    """Working pixels in a pixel of the video that it learned from, or 0 if it has seen none."""


class Maps(NamedTuple):
    """What the network says of each pixel, or of each cell of `STRIDE` pixels."""

    foreground: Float[Array, "*batch height width"]
    """Log-odds that a pixel belongs to an object."""
    heat: Float[Array, "*batch rows columns"]
    """Log-odds that a cell holds an object's centroid."""
    offset: Float[Array, "*batch rows columns 2"]
    """Pixels from a cell's middle to the centroid of its object."""
    log_size: Float[Array, "*batch rows columns"]
    """The log of the root of that object's area."""


class Detector(nn.Module):
    """Gives the maps, and the last hidden layer's features."""

    skips: bool = True
    """Whether early maps are added to late ones, as by the second paper's gate."""
    scanned: bool = False
    """Whether to take the form of the gradient that is quick inside a scan."""

    @nn.compact
    def __call__(
        self, image: Images, background: Images, contrast: Float[Array, ""]
    ) -> tuple[Maps, Float[Array, "batch rows columns features"]]:
        def conv(features: int, size: int, name: str, stride: int = 1) -> nn.Conv:
            kernel = _correlate_same if self.scanned else None
            return nn.Conv(features, (size, size), stride, conv_general_dilated=kernel, name=name)

        batch, height, width, _ = image.shape
        margins = [(0, 0), (0, -height % _COARSEST), (0, -width % _COARSEST), (0, 0)]
        maps, early = jnp.pad(_inputs(image, background, contrast), margins), []
        for level, features in enumerate(_WIDTHS):
            maps = nn.relu(conv(features, 3 if level else 4, f"down{level}", 2)(maps))
            if level:
                maps = nn.relu(maps + conv(features, 3, f"across{level}")(maps))
            early.append(maps)
        for level in reversed(range(len(_WIDTHS) - 1)):
            maps = _enlarge(conv(_WIDTHS[level], 1, f"narrow{level}")(maps))
            maps = nn.relu(conv(_WIDTHS[level], 3, f"up{level}")(maps + self.skips * early[level]))
        maps = maps[:, : -(-height // STRIDE), : -(-width // STRIDE)]
        heads = nn.Dense(8, kernel_init=nn.initializers.zeros, name="heads")(maps)
        _, rows, columns, _ = heads.shape
        pixels = heads[..., :4].reshape(batch, rows, columns, STRIDE, STRIDE).swapaxes(2, 3)
        foreground = pixels.reshape(batch, STRIDE * rows, -1)[:, :height, :width]
        # Gains and biases that leave every head's own output near 1 in size.
        offset, log_size = heads[..., 5:7] * OBJECT_SIZE / 2, heads[..., 7] + jnp.log(OBJECT_SIZE)
        return Maps(2 * foreground - 2, 2 * heads[..., 4] - 4, offset, log_size), maps


def init_params(key: Array) -> Params:
    blank = jnp.zeros((1, _COARSEST, _COARSEST, 3))
    return Detector().init(key, blank, blank, jnp.float32(1))["params"]


def _correlate_same(maps: Array, kernel: Array, strides: Any, padding: str, **_: Any) -> Array:
    margins = lax.padtype_to_pads(maps.shape[1:3], kernel.shape[:2], strides, padding)
    return correlate(maps, kernel, strides[0], tuple(margins))


def _enlarge(maps: Float[Array, "batch rows columns features"]) -> Array:
    """Twice the size, bilinearly, since votes are ramps. `jax.image.resize` is much slower."""
    for axis in (1, 2):
        side = maps.shape[axis]
        edged = jnp.pad(maps, [(int(each == axis),) * 2 for each in range(4)])
        neighbours = (lax.slice_in_dim(edged, at, at + side, 1, axis) for at in (0, 2))
        pair = [0.75 * maps + 0.25 * each for each in neighbours]
        maps = lax.collapse(jnp.stack(pair, axis + 1), axis, axis + 2)
    return maps


def _inputs(image: Images, background: Images, contrast: Float[Array, ""]) -> Array:
    """The image, its difference from the background and that difference's size, compressed."""
    difference = (image - background) * (3 / contrast)
    size = jnp.sqrt((difference**2).mean(-1, keepdims=True) + 1e-6)
    level = background.mean((1, 2, 3), keepdims=True)
    channels = jnp.concatenate([(image - level) / contrast, difference, size], -1)
    return channels / jnp.sqrt(1 + jnp.abs(channels))  # like asinh, and much quicker
