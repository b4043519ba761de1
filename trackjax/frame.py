"""What every tracker's `step` is given."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int, UInt8


class Frame(NamedTuple):
    """One RGB image and its place in the run. A sweep never batches it."""

    image: UInt8[Array, "height width 3"]
    index: Int[Array, ""]  # type: ignore[assignment]  # hides tuple.index
    """Counts the frames given to this tracker, from 0."""
    time: Float[Array, ""]
    """Seconds since the first of them, or NaN if unknown."""
    valid: Bool[Array, ""]
    """False for the padding that fills a chunk, which `rollout` and the runner skip."""
    extras: Any = None
    """Further inputs, such as detections: a pytree whose shapes are the same in every frame."""


def make_frame(image: ArrayLike, index: int = 0, time: float = float("nan")) -> Frame:
    """Wraps an RGB uint8 image for a tracker's `init` or `step`."""
    return Frame(jnp.asarray(image), jnp.int32(index), jnp.float32(time), jnp.bool_(True))
