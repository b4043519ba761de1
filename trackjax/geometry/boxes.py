"""Upright boxes as (cx, cy, width, height), and the pixels under them."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Shaped

Box = Float[Array, "4"]
Boxes = Float[Array, "boxes 4"]


def from_corner(box: Float[Array, "... 4"]) -> Float[Array, "... 4"]:
    """Turns (x, y, width, height) into (cx, cy, width, height)."""
    return jnp.concatenate([box[..., :2] + box[..., 2:] / 2, box[..., 2:]], -1)


def to_corner(box: Float[Array, "... 4"]) -> Float[Array, "... 4"]:
    """Turns (cx, cy, width, height) into (x, y, width, height)."""
    return jnp.concatenate([box[..., :2] - box[..., 2:] / 2, box[..., 2:]], -1)


def scaled(box: Box, factors: Float[Array, "2"]) -> Box:
    """The box with its width and height multiplied, about its centre."""
    return box.at[2:].multiply(factors)


def within(box: Box, origin: Float[Array, "2"], unit: Float[Array, "2"]) -> Box:
    """The box in coordinates with another origin and unit."""
    return jnp.concatenate([(box[:2] - origin) / unit, box[2:] / unit])


def placed(box: Box, origin: Float[Array, "2"], unit: Float[Array, "2"]) -> Box:
    """Undoes `within`."""
    return jnp.concatenate([origin + box[:2] * unit, box[2:] * unit])


def overlap(a: Float[Array, "... 4"], b: Float[Array, "... 4"]) -> Float[Array, "..."]:
    """Intersection over union."""
    reach = (a[..., 2:] + b[..., 2:]) / 2 - jnp.abs(a[..., :2] - b[..., :2])
    shared = jnp.clip(reach, 0, jnp.minimum(a[..., 2:], b[..., 2:])).prod(-1)
    return shared / (a[..., 2:].prod(-1) + b[..., 2:].prod(-1) - shared)


def confine(box: Box, first_size: Float[Array, "2"], frame_size: Float[Array, "2"]) -> Box:
    """Keeps the centre in the frame, and the size between a few pixels and the frame's.

    A first box outside those sizes widens the limits, so that it is not changed for no reason.
    """
    size = jnp.clip(box[2:], jnp.minimum(first_size, 6), jnp.maximum(first_size, frame_size))
    return jnp.concatenate([jnp.clip(box[:2], 0, frame_size), size])


def crop(
    image: Shaped[Array, "height width channels"], box: Box, size: int, taps: int = 2
) -> Float[Array, "size size channels"]:
    """Resamples the box to a square, repeating the image's border where the box sticks out.

    Two taps a side is bilinear; `taps` of them shrink by up to `taps / 2` without aliasing.
    """
    rows = _resample(image, box[1], box[3], size, taps)
    return _resample(rows.swapaxes(0, 1), box[0], box[2], size, taps).swapaxes(0, 1)


def _resample(lines: Array, centre: Array, extent: Array, size: int, taps: int) -> Array:
    step = extent / size
    position = centre + (jnp.arange(size) - (size - 1) / 2) * step - 0.5
    radius = jnp.maximum(step, 1) if taps > 2 else 1.0
    stride = jnp.maximum(jnp.round(2 * radius / taps), 1)
    first = jnp.floor(position - (stride - 1) / 2) - (taps // 2 - 1) * stride
    index = first + jnp.arange(taps)[:, None] * stride
    weight = jax.nn.relu(1 - jnp.abs(index - position) / radius)
    weight /= weight.sum(0)
    index = jnp.clip(index, 0, len(lines) - 1).astype(int)
    terms = [lines[i] * w[:, None, None] for i, w in zip(index, weight, strict=True)]
    return sum(terms[1:], terms[0])
