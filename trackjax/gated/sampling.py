"""Random boxes round a target: candidates, and examples of it and of its background."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Shaped

from trackjax.gated.vggm import CROP_CONTEXT, CROP_SIZE, Crops
from trackjax.geometry.boxes import Box, Boxes, crop, overlap
from trackjax.shapes import require_shape

POSITIVE_OVERLAP = 0.7
NEGATIVE_OVERLAP = 0.5
_GOLDEN_RATIO = (1 + 5**0.5) / 2
_SPARES = 16  # draws for each example kept, so that enough pass the test of overlap


def draw_candidates(
    key: Array, box: Box, count: int, reach: Float[Array, "..."], scale_step: float
) -> Boxes:
    """Boxes within `reach` pixels of the box, denser near it, and within `scale_step` of its size.

    They lie on a spiral, turned at random, which leaves no gaps as independent draws would.
    """
    index, (phase, turn, size) = jnp.arange(count)[:, None], jax.random.uniform(key, (3,))
    radius = ((index + phase) / count) ** 0.75
    angle = 2 * jnp.pi * (turn + index * _GOLDEN_RATIO)
    centres = box[:2] + reach * radius * jnp.hstack([jnp.cos(angle), jnp.sin(angle)])
    return jnp.hstack([centres, box[2:] * scale_step ** (2 * ((size + index * 2**0.5) % 1) - 1)])


def draw_positives(key: Array, box: Box, count: int) -> Boxes:
    """Boxes that overlap the target by at least 0.7."""
    boxes = _scatter(key, box, count, 0.04, 0.12 * box[2:], log_scale=0.12)
    return boxes[first_true(overlap(boxes, box) >= POSITIVE_OVERLAP, count)]


def draw_negatives(key: Array, box: Box, count: int) -> Boxes:
    """Boxes near the target, of many sizes, that overlap it by at most 0.5."""
    boxes = _scatter(key, box, count, 0.5, 1.5 * box[2:].mean(), log_scale=0.7)
    return boxes[first_true(overlap(boxes, box) <= NEGATIVE_OVERLAP, count)]


def first_true(mask: Array, count: int) -> Array:
    """Indices of the first `count` true entries, followed by false ones if there are too few."""
    return jnp.argsort(~mask, stable=True)[:count]


def cut_crops(image: Shaped[Array, "height width 3"], boxes: Boxes) -> Crops:
    """What the network sees of an RGB image at each box, which is (cx, cy, width, height)."""
    require_shape("an RGB image", image, "height", "width", 3)
    require_shape("the boxes", boxes, "count", 4)
    context, pixels = jnp.array([1, 1, CROP_CONTEXT, CROP_CONTEXT]), jnp.asarray(image)
    return jax.vmap(lambda box: crop(pixels, box * context, CROP_SIZE))(boxes)


def _scatter(
    key: Array, box: Box, count: int, near: float, far: Array, log_scale: float
) -> Float[Array, "_ 4"]:
    """Half move by up to `near` times the box's sides, and half by up to `far` pixels."""
    noise = jax.random.uniform(key, (_SPARES * count + 64, 4), minval=-1)
    # The near negatives teach position and scale, and the far ones what else is about.
    reach = jnp.where(noise[:, 3:] > 0, far, near * box[2:])
    centres = box[:2] + reach * noise[:, :2]
    return jnp.concatenate([centres, box[2:] * jnp.exp(log_scale * noise[:, 2:3])], 1)
