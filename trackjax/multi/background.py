"""A background model that forgives shadows, light and noise, and wears ghosts away.

Foreground is never learned, so an object that stops stays foreground. The hole that an object
leaves is told apart by its outline, which is in the background and not in the frame.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from trackjax.geometry.pooling import box_mean, pool, unpool
from trackjax.multi.settings import Hparams

Image = Float[Array, "3 height width"]
Mask = Bool[Array, "height width"]

_HIGHEST_THRESHOLD = 0.45
"""As a share of the contrast, so that objects are still seen on a restless pixel."""
_LIGHT_SAMPLES = 24
_GHOST_RADIUS = 5
"""In cells: outlines are judged over about the length of an object."""


class Background(NamedTuple):
    image: Image
    variance: Float[Array, "height width"]
    known: Mask
    """False where a moving camera has not looked yet."""
    ghost: Float[Array, "rows columns"]
    """For how many seconds each cell has looked like a ghost."""


def match_light(image: Image, background: Image, usable: Mask, noise: Array) -> Image:
    """The image under the background's lighting, by a robust gain and offset in each channel."""
    down, across = (max(1, side // _LIGHT_SAMPLES) for side in usable.shape)
    seen, expected, usable = (
        each[..., ::down, ::across].reshape(*each.shape[:-2], -1)
        for each in (image, background, usable)
    )
    change = seen - expected
    residual = change - median(change, usable)[:, None]
    for softness in (4, 2, 1):
        weights = usable / (1 + (residual**2).mean(0) / (2 * softness * noise) ** 2) ** 2 + 1e-12
        weights /= weights.sum()
        level, offset = ((weights * each).sum(1, keepdims=True) for each in (expected, change))
        spread = expected - level
        # The noise in the denominator leaves the gain at 1 on a featureless background.
        slope = (weights * spread * change).sum() / ((weights * spread**2).sum() + 12 * noise**2)
        residual = change - offset - slope * spread
    gain = jnp.clip(1 + slope, 0.25, 4)
    return (image - (level + offset)[..., None]) / gain + level[..., None]


def median(values: Float[Array, "rows count"], usable: Bool[Array, " count"]) -> Array:
    """Each row's median over the usable places, or 0 if there are none."""
    count = usable.sum()
    # On a CPU, `top_k` is much quicker than the sort in `nanmedian`.
    upper = jax.lax.top_k(jnp.where(usable, values, -jnp.inf), len(usable) // 2 + 1)[0]
    return jnp.where(count > 0, (upper[:, (count - 1) // 2] + upper[:, count // 2]) / 2, 0)


def unexplained(
    hparams: Hparams, image: Image, background: Image, contrast: Array
) -> Float[Array, "height width"]:
    """The mean squared difference from the background, under the shadow that explains most."""

    def dot(first: Image, second: Image) -> Array:
        return (first[0] * second[0] + first[1] * second[1] + first[2] * second[2]) / 3

    change, light = image - background, dot(background, background) + 1e-3
    deepest = jnp.minimum(
        hparams.shadow_depth, hparams.shadow_contrast * contrast / jnp.sqrt(light)
    )
    rest = change + jnp.clip(-dot(change, background) / light, 0, deepest) * background
    brightness = (rest[0] + rest[1] + rest[2]) / 3
    return brightness**2 + hparams.tint_weight**2 * (dot(rest, rest) - brightness**2)


def differs(
    hparams: Hparams, image: Image, background: Image, variance: Array, contrast: Array
) -> Mask:
    """The pixels that differ from the background by more than noise and shadows explain."""
    limit = hparams.noise_threshold**2 * variance + (hparams.contrast_threshold * contrast) ** 2
    limit = jnp.minimum(limit, (_HIGHEST_THRESHOLD * contrast) ** 2)
    return unexplained(hparams, image, background, contrast) > limit


def crowding(changed: Mask, cell: int) -> Float[Array, "height width"]:
    """The share of each pixel's neighbours that changed. Foreground is where it is high."""
    return box_mean(changed.astype(jnp.float32), (cell + 1) // 2)


def ghostly(
    hparams: Hparams, image: Image, background: Image, foreground: Mask, cell: int
) -> Bool[Array, "rows columns"]:
    """The cells near which the foreground's outline is much sharper in the background."""
    width = foreground.shape[1]

    def sharpness(grey: Array) -> Array:
        # Whole rows, which wrap round at their ends: padding each would take most of the time.
        flat = grey.ravel()
        across = (flat[2:] - flat[:-2])[width - 1 :][: grey[1:-1].size].reshape(-1, width)
        return jnp.abs(across) + jnp.abs(grey[2:] - grey[:-2])

    inner = (jnp.arange(width) > 0) & (jnp.arange(width) < width - 1)
    outline = sharpness(foreground.astype(jnp.float32)) * inner
    behind, in_frame = (sharpness(each[0] + each[1] + each[2]) for each in (background, image))
    excess = outline * (behind - hparams.ghost_ratio * in_frame)
    excess = pool(jnp.pad(excess, [(1, len(foreground) - len(excess) - 1), (0, 0)]), cell)
    return box_mean(excess, _GHOST_RADIUS) > 0


def learn(
    hparams: Hparams,
    background: Background,
    image: Image,
    visible: Mask,
    crowded: Float[Array, "height width"],
    cell: int,
    noise: Array,
    seconds: Array,
) -> Background:
    """Follows the image outside the foreground, and copies it over ghosts and new ground."""
    foreground = crowded > hparams.vote
    haunted = ghostly(hparams, image, background.image, foreground, cell)
    ghost = jnp.where(haunted, background.ghost + seconds, 0)
    copy = (
        unpool(ghost > hparams.ghost_time, cell, visible.shape) & foreground
    ) | ~background.known
    rate = jnp.minimum(seconds / hparams.background_time, 1) * (visible & ~foreground)
    # Slowly near foreground, or the thin parts of a standing object would be learned.
    rate *= jnp.where(crowded > hparams.vote / 3, 0.1, 1)
    change = image - background.image
    # Capped, or the faint edges of passing objects would be learned as noise.
    square = (change[0] ** 2 + change[1] ** 2 + change[2] ** 2) / 3
    square = jnp.clip(square, noise**2, 4 * background.variance)
    # In halves, since XLA's CPU code for an update in place is not vectorised.
    halves = zip(*(jnp.array_split(x, 2) for x in (background.variance, rate, square)), strict=True)
    variance = jnp.concatenate([old + share * (new - old) for old, share, new in halves])
    return Background(
        background.image + jnp.where(copy & visible, 1, rate) * change,
        variance,
        background.known | visible,
        ghost,
    )
