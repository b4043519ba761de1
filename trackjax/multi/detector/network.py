"""The detector: a small U-Net from a frame and its background to float maps."""

import dataclasses
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from trackjax.branching import stored
from trackjax.errors import InputError
from trackjax.multi.detector.blocks import SIDE, Blocks
from trackjax.multi.settings import Spec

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
        return to_maps(heads), maps


def to_maps(heads: Float[Array, "batch rows columns 8"]) -> Maps:
    """The maps from a network's last layer, which has 8 numbers for each cell of 2 by 2 pixels.

    Four are for the cell's pixels, and the others for its heat, offset and size. Gains and biases
    leave each of them near 1 in size, and make a layer of zeros find nothing.
    """
    if heads.ndim != 4 or heads.shape[-1] != 8:
        raise InputError(f"to_maps takes an array (batch, rows, columns, 8), not {heads.shape}")
    batch, rows, columns, _ = heads.shape
    pixels, heat, offset, size = jnp.split(heads, [4, 5, 7], -1)
    pixels = pixels.reshape(batch, rows, columns, STRIDE, STRIDE).swapaxes(2, 3)
    foreground = pixels.reshape(batch, rows * STRIDE, columns * STRIDE)
    offset, log_size = offset * OBJECT_SIZE / 2, size[..., 0] + jnp.log(OBJECT_SIZE)
    return Maps(2 * foreground - 2, 2 * heat[..., 0] - 4, offset, log_size)


@dataclasses.dataclass(frozen=True)
class OwnNetwork:
    """A user's module, from whole images to `Maps`, behind the calls of a `Detector`."""

    module: nn.Module

    def init(self, key: Array, inputs: Array) -> Any:
        maps, variables = self.module.init_with_output(key, inputs)
        name, (batch, height, width, _) = type(self.module).__name__, inputs.shape
        if set(variables) != {"params"}:
            raise InputError(f"{name} must have params and no other variables, as BatchNorm has")
        cells = batch, height // STRIDE, width // STRIDE
        wanted = [(batch, height, width), cells, (*cells, 2), cells]
        if not isinstance(maps, Maps) or [each.shape for each in maps] != wanted:
            raise InputError(
                f"{name} must give Maps whose cells are 2 by 2 pixels: for inputs {inputs.shape}, "
                f"`to_maps` of an array {(*cells, 8)}"
            )
        return variables

    def apply(self, variables: Any, inputs: Array, blocks: Blocks | None = None) -> tuple[Any, Any]:
        """The maps, and for want of its features, those of the cells once more."""
        if blocks is None:
            maps: Any = self.module.apply(variables, inputs)
        else:
            maps = self._in_blocks(variables, inputs, blocks)
        return maps, jnp.concatenate([maps.heat[..., None], maps.offset], -1)

    def _in_blocks(self, variables: Any, inputs: Array, blocks: Blocks) -> Any:
        rows, columns = blocks.place.shape
        whole = jax.vmap(blocks.paste, -1, -1)(inputs)

        def cut(batch: Array) -> Array:
            side = batch.shape[1] // rows
            tiled = batch.reshape(rows, side, columns, side, *batch.shape[3:])
            return tiled[blocks.row, :, blocks.column]

        return jax.tree.map(cut, self.module.apply(variables, whole[None]))


Network = Detector | OwnNetwork


def choose_network(spec: Spec) -> Network:
    """The user's network, or else ours."""
    return Detector(spec.skips) if spec.network is None else OwnNetwork(spec.network)


def init_params(key: Array, network: Network | None = None) -> Params:
    """Random parameters, of our own network unless another is given."""
    return (network or Detector()).init(key, jnp.zeros((1, SIDE, SIDE, 7)))["params"]


def make_inputs(
    image: Colours, background: Colours, level: Array, contrast: Float[Array, ""] | np.float32
) -> Float[Array, "batch height width 7"]:
    """The image, its difference from the background and that difference's size, compressed.

    `level` is the background's mean.
    """
    difference = (image - background) * (3 / contrast)
    size = jnp.sqrt(sum(difference**2) / 3 + 1e-6)
    channels = jnp.concatenate([(image - level) / contrast, difference, size[None]])
    flat = stored(stored(channels).ravel())
    compressed = stored(flat / jnp.sqrt(1 + jnp.abs(flat)))  # like asinh, and much quicker
    return jnp.moveaxis(stored(compressed.reshape(channels.shape)), 0, -1)


def _enlarge(edged: Float[Array, "batch rows columns features"]) -> Array:
    """Twice the size, bilinearly, less a margin of one cell. `jax.image.resize` is much slower."""
    for axis in (1, 2):
        side = edged.shape[axis] - 2
        before, own, after = (lax.slice_in_dim(edged, at, at + side, 1, axis) for at in range(3))
        pair = [0.75 * own + 0.25 * each for each in (before, after)]
        edged = lax.collapse(jnp.stack(pair, axis + 1), axis, axis + 2)
    return edged
