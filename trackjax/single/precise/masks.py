"""Square crops of the image, and the masks that SAM gives in them."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, UInt8

from trackjax.geometry.boxes import Box, crop

Logits = Float[Array, "cells cells"]
OFF = -10.0
"""The logit of a cell that is ruled out."""
_GREY = 115
_TAPS = 6
_BLOCK = 4  # cells; parts of a mask in blocks that touch are one object


class Mask(NamedTuple):
    """A target's mask, and the square of the image that it covers."""

    logits: Float[Array, "*targets cells cells"]
    window: Float[Array, "*targets 4"]


def cut(
    image: UInt8[Array, "height width 3"], window: Box, size: int, frame_size: Float[Array, "2"]
) -> UInt8[Array, "size size 3"]:
    """Grey beyond the frame, since SAM would follow the streaks of a repeated border."""
    pixels = jnp.round(crop(image, window, size, _TAPS))
    return jnp.where(_in_frame(window, size, frame_size)[..., None], pixels, _GREY).astype("uint8")


def main_part(logits: Logits) -> Logits:
    """Rules out what is apart from the mask's heaviest spot, such as specks and look-alikes."""
    blocks = len(logits) // _BLOCK
    mass = nn.relu(logits).reshape(blocks, _BLOCK, blocks, _BLOCK).sum((1, 3))

    def grow(kept: Array) -> Array:
        return nn.max_pool(kept[..., None], (3, 3), padding="SAME")[..., 0]

    seed = (mass == mass.max()).astype(float)
    kept = jax.lax.fori_loop(0, 2 * blocks, lambda _, kept: grow(kept) * (mass > 0), seed)
    return jnp.where(grow(kept).repeat(_BLOCK, 0).repeat(_BLOCK, 1) > 0, logits, OFF)


def bounds(mask: Mask, frame_size: Float[Array, "2"]) -> tuple[Box, Bool[Array, ""]]:
    """The tightest box round the mask's part of the frame, and whether it has any."""
    size = 4 * len(mask.logits)
    on = jax.image.resize(mask.logits, (size, size), "bilinear") > 0
    on &= _in_frame(mask.window, size, frame_size)
    lines = jnp.stack([on.any(0), on.any(1)])
    low, high = lines.argmax(1) / size - 0.5, 0.5 - lines[:, ::-1].argmax(1) / size
    centre, side = mask.window[:2], mask.window[2:]
    return jnp.concatenate([centre + side * (low + high) / 2, side * (high - low)]), lines.any()


def paint(masks: Mask, shape: tuple[int, ...]) -> UInt8[Array, "height width"]:
    """A label image of slot + 1. Where masks overlap, the highest logit wins."""
    targets, cells, _ = masks.logits.shape

    def weights(pixels: int, centre: Array, side: Array) -> Float[Array, "pixels cells"]:
        place = (jnp.arange(pixels)[:, None] + 0.5 - centre) / side
        cell = jnp.clip((place + 0.5) * cells - 0.5, 0, cells - 1)
        return nn.relu(1 - jnp.abs(cell - jnp.arange(cells))) * (jnp.abs(place) < 0.5)

    def add(slot: Array, painted: tuple[Array, Array]) -> tuple[Array, Array]:
        (labels, best), (x, y, width, height) = painted, masks.window[slot]
        logits = weights(shape[0], y, height) @ masks.logits[slot] @ weights(shape[1], x, width).T
        return jnp.where(logits > best, jnp.uint8(slot + 1), labels), jnp.maximum(logits, best)

    return jax.lax.fori_loop(0, targets, add, (jnp.zeros(shape, "uint8"), jnp.zeros(shape)))[0]


def _in_frame(window: Box, size: int, frame_size: Float[Array, "2"]) -> Bool[Array, "size size"]:
    places = window[:2, None] + window[2:, None] * ((jnp.arange(size) + 0.5) / size - 0.5)
    across, down = (places >= 0) & (places < frame_size[:, None])
    return down[:, None] & across
