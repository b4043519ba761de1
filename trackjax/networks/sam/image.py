"""SAM on an image of any shape, with prompts and masks in that image's own pixels."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from trackjax.errors import InputError
from trackjax.networks.sam.decoder import require_prompts, segment
from trackjax.networks.sam.encoder import embed, to_shares
from trackjax.networks.sam.layers import Params
from trackjax.shapes import require_shape

_MOST_FLOAT = 2.0
"""Resampling may take floats a little past 1. Those far past it are on another scale."""


def segment_image(
    params: Params, image: Any, points: Any, labels: Any, side: int = 512
) -> tuple[Float[Array, "prompts 4 height width"], Float[Array, "prompts 4"]]:
    """Each prompt's four masks, as logits for each pixel of `image`, and their predicted IoUs.

    `image` is grey or RGB, of bytes or of floats from 0 to 1. `points` and `labels` are those of
    `segment`. The image is stretched to a square of `side` pixels, a multiple of 32. SAM was
    trained at 1024, and a smaller side is quicker.
    """
    image, points, labels = jnp.asarray(image), jnp.asarray(points, float), jnp.asarray(labels)
    image = image[..., None] if image.ndim == 2 else image
    require_shape("SAM's image", image, "height", "width", (1, 3))
    require_prompts(points, labels)
    if side < 32 or side % 32:
        raise InputError(f"side must be a multiple of 32, not {side}")
    image = to_shares(image)
    if not isinstance(peak := image.max(), jax.core.Tracer) and not peak <= _MOST_FLOAT:
        raise InputError(f"SAM takes floats from 0 to 1, but this image reaches {peak:g}")
    # There is no `jit` round this, so that a new size of image does not compile the network again.
    height, width, channels = image.shape
    square = jax.image.resize(image, (side, side, channels), "bilinear")
    embedding = embed(params, jnp.broadcast_to(square, (side, side, 3)))
    logits, ious = segment(params, embedding, points * side / jnp.array([width, height]), labels)
    return jax.image.resize(logits, (*logits.shape[:2], height, width), "bilinear"), ious
