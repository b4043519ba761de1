"""The detector: a small U-Net from a frame and its background to float maps."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from trackjax.branching import stored
from trackjax.multi.detector.blocks import SIDE, Blocks

OBJECT_SIZE = 16.0
"""Frames are resized until the root of a typical object's area is this many pixels."""
STRIDE = 2
_WIDTHS = (16, 32, 48, 64)
_MARGINS = ((0, 0), (1, 1), (1, 1), (0, 0))

Params = dict[str, Any]
Colours = Float[Array, "3 batch height width"]


class Weights(NamedTuple):
    """A trained detector."""

    params: Params
    contrast: Float[Array, ""] | np.float32
    """The grey levels by which its objects differ from the background."""
    scale: Float[Array, ""] | np.float32
    """Working pixels in a pixel of the video that it learned from, or 0 if it has seen none."""
    edge: Float[Array, ""] | np.float32 = np.float32(1)
    """The `trim` that puts its outlines on the objects' steepest edges. None goes further in."""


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

    @nn.compact
    def __call__(
        self, inputs: Float[Array, "batch height width 7"], blocks: Blocks | None = None
    ) -> tuple[Maps, Float[Array, "batch rows columns features"]]:
        """The batch is of scenes whose sides are multiples of 16, or of one frame's `blocks`."""

        def in_blocks(maps: Array, kernel: Array, strides: Any, *_: Any, **__: Any) -> Array:
            assert blocks is not None
            return blocks.correlate(maps, kernel, strides[0])

        def conv(features: int, size: int, name: str, stride: int = 1) -> nn.Conv:
            form = in_blocks if blocks else None
            return nn.Conv(features, (size, size), stride, conv_general_dilated=form, name=name)

        maps, early = inputs, []
        for level, features in enumerate(_WIDTHS):
            maps = nn.relu(conv(features, 3 if level else 4, f"down{level}", 2)(maps))
            if level:
                maps = nn.relu(maps + conv(features, 3, f"across{level}")(maps))
            early.append(maps)
        for level in reversed(range(len(_WIDTHS) - 1)):
            maps = conv(_WIDTHS[level], 1, f"narrow{level}")(maps)
            edged = blocks.surround(maps) if blocks else jnp.pad(maps, _MARGINS)
            maps = _enlarge(edged) + self.skips * early[level]
            maps = nn.relu(conv(_WIDTHS[level], 3, f"up{level}")(maps))
        heads = nn.Dense(8, kernel_init=nn.initializers.zeros, name="heads")(maps)
        pixels, heat, offset, size = jnp.split(heads, [4, 5, 7], -1)
        pixels = pixels.reshape(*heads.shape[:3], STRIDE, STRIDE).swapaxes(2, 3)
        foreground = pixels.reshape(inputs.shape[:3])
        # Gains and biases that leave every head's own output near 1 in size.
        offset, log_size = offset * OBJECT_SIZE / 2, size[..., 0] + jnp.log(OBJECT_SIZE)
        return Maps(2 * foreground - 2, 2 * heat[..., 0] - 4, offset, log_size), maps


def init_params(key: Array) -> Params:
    return Detector().init(key, jnp.zeros((1, SIDE, SIDE, 7)))["params"]


def make_inputs(
    image: Colours, background: Colours, level: Array, contrast: Float[Array, ""] | np.float32
) -> Float[Array, "batch height width 7"]:
    """The image, its difference from the background and that difference's size, compressed.

    `level` is the background's mean.
    """
    difference = (image - background) * (3 / contrast)
    size = jnp.sqrt(sum(difference**2) / 3 + 1e-6)
    channels = stored(jnp.concatenate([(image - level) / contrast, difference, size[None]]))
    # Like asinh, and much quicker.
    return jnp.moveaxis(stored(channels / jnp.sqrt(1 + jnp.abs(channels))), 0, -1)


def _enlarge(edged: Float[Array, "batch rows columns features"]) -> Array:
    """Twice the size, bilinearly, less a margin of one cell. `jax.image.resize` is much slower."""
    for axis in (1, 2):
        side = edged.shape[axis] - 2
        before, own, after = (lax.slice_in_dim(edged, at, at + side, 1, axis) for at in range(3))
        pair = [0.75 * own + 0.25 * each for each in (before, after)]
        edged = lax.collapse(jnp.stack(pair, axis + 1), axis, axis + 2)
    return edged
