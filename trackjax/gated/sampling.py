"""Random boxes round a target: candidates, and examples of it and of its background."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Shaped

from trackjax.gated.vggm import CROP_CONTEXT, CROP_SIZE, Crops
from trackjax.geometry.boxes import Box, Boxes, crop, overlap

POSITIVE_OVERLAP = 0.7
NEGATIVE_OVERLAP = 0.5
_SPARES = 16  # draws for each example kept, so that enough pass the test of overlap


def draw_candidates(key: Array, box: Box, count: int, shift: Array, scale_step: float) -> Boxes:
    """MDNet's proposals, within `shift` mean sides of the box and `scale_step` of its size."""
    noise = jnp.clip(0.5 * jax.random.normal(key, (count, 3)), -1, 1)
    centres = box[:2] + shift * box[2:].mean() * noise[:, :2]
    return jnp.concatenate([centres, box[2:] * scale_step ** noise[:, 2:]], 1)


def draw_positives(key: Array, box: Box, count: int) -> Boxes:
    """Boxes that overlap the target by at least 0.7."""
    boxes = _scatter(key, box, count, shift=0.12, log_scale=0.12)
    return boxes[first_true(overlap(boxes, box) >= POSITIVE_OVERLAP, count)]


def draw_negatives(key: Array, box: Box, count: int) -> Boxes:
    """Boxes near the target, of many sizes, that overlap it by at most 0.5."""
    boxes = _scatter(key, box, count, shift=1.2, log_scale=0.7)
    return boxes[first_true(overlap(boxes, box) <= NEGATIVE_OVERLAP, count)]


def first_true(mask: Array, count: int) -> Array:
    """Indices of the first `count` true entries, followed by false ones if there are too few."""
    return jnp.argsort(~mask, stable=True)[:count]


def cut_crops(image: Shaped[Array, "height width 3"], boxes: Boxes) -> Crops:
    """What the network sees of each box."""
    context = jnp.array([1, 1, CROP_CONTEXT, CROP_CONTEXT])
    return jax.vmap(lambda box: crop(image, box * context, CROP_SIZE))(boxes)


def _scatter(
    key: Array, box: Box, count: int, shift: float, log_scale: float
) -> Float[Array, "_ 4"]:
    noise = jax.random.uniform(key, (_SPARES * count + 64, 4), minval=-1)
    # Half of the boxes stay near: those are the negatives that teach position and scale.
    reach = jnp.where(noise[:, 3:] > 0, shift, shift / 3)
    centres = box[:2] + reach * box[2:] * noise[:, :2]
    return jnp.concatenate([centres, box[2:] * jnp.exp(log_scale * noise[:, 2:3])], 1)
