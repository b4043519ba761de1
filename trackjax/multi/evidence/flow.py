"""The move of any camera from one frame to the next, as a shift, a turn and a zoom."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, UInt8

from trackjax.branching import stored
from trackjax.geometry.pooling import box_mean, pool
from trackjax.multi.detector.blocks import Size, shown
from trackjax.multi.evidence import packed
from trackjax.multi.evidence.registration import (
    Points,
    as_matrix,
    carry,
    only,
    phase_correlate,
    sample,
)

_SIDE = 160
_REFINEMENTS, _DAMPING = 5, 8.0
_EVERY_OTHER = slice(None, None, 2), slice(None, None, 2)
_LEAST_GAIN = 0.95
"""A move must cut the misfit to this share, so that a fixed camera does not drift on noise."""

_MARGIN = 0.5
"""Round a detection, this share of its shorter side may hold its halo, its shadow or its limbs."""
_FAINTEST = 0.1
"""Detail with less than this variance, in grey levels, may be mere rounding."""
_LEAST_GROUND = 0.1
"""Ground must follow a move in this share of the picture. Less could be an undetected object."""

Thumbnail = Float[Array, "3 rows columns"]
"""Brightness, 1 where a pixel is free of objects, and 1 where it is so far that it is ground."""
Detail = Float[Array, "2 rows columns"]
"""Fine changes of brightness, and 1 where they are the ground's."""


def thumbnail(
    image: UInt8[Array, "height width 3"],
    foreground: Array,
    bounds: Float[Array, "found 4"],
    size: Size | None = None,
) -> Thumbnail:
    """`bounds` are the detections' left, top, right and bottom. Empty ones are padding.

    `size` is the frame's width and height, if it is padded to a canvas.
    """
    cell = _cell(foreground.shape)
    grey = box_mean(pool(stored(packed.grey(stored(packed.pack(image)))), cell), 1)
    cells = _cells(foreground.shape, size)
    # The blur darkens a frame's rim, which would seem to hold still.
    free = (box_mean(pool(foreground, cell), 2) < 0.01) & _inner(grey.shape, cells, 2)
    ground = _far_from(bounds / cell, grey.shape) & _inner(grey.shape, cells, 3)
    return jnp.stack([grey, 1.0 * free, 1.0 * ground])


def _cells(shape: tuple[int, ...], size: Size | None) -> Size:
    """The columns and rows of a thumbnail that show the frame."""
    return (jnp.array(shape[::-1]) if size is None else size) // _cell(shape)


def _inner(shape: tuple[int, ...], cells: Size, margin: int) -> Bool[Array, "rows columns"]:
    x, y = jnp.arange(shape[1]), jnp.arange(shape[0])[:, None]
    return (x >= margin) & (y >= margin) & shown(shape, cells - margin)


def _far_from(
    bounds: Float[Array, "found 4"], shape: tuple[int, ...]
) -> Bool[Array, "rows columns"]:
    shorter = (bounds[:, 2:] - bounds[:, :2]).min(1, keepdims=True)
    margin = jnp.where(shorter > 0, _MARGIN * shorter + 2, 0)
    low, high = bounds[:, :2] - margin, bounds[:, 2:] + margin
    x, y = jnp.arange(shape[1]) + 0.5, jnp.arange(shape[0]) + 0.5
    across, down = (low[:, :1] < x) & (x < high[:, :1]), (low[:, 1:] < y) & (y < high[:, 1:])
    return jnp.matmul(1.0 * down.T, 1.0 * across) == 0


def camera_motion(
    last: Thumbnail, now: Thumbnail, shape: tuple[int, ...], size: Size | None = None
) -> Float[Array, "2 3"]:
    """The affine map from the last frame's pixels to this one's, for a canvas of a `shape`.

    Phase correlation finds a jolt, and robust Lucas-Kanade steps refine it. It is taken for the
    camera's only if the ground follows it, and on plain ground the camera is taken to be still.
    """
    # Thumbnails are blurred, so every other point says as much.
    points, image = Points.of(last[0], last[1] > 0, _EVERY_OTHER), only(now[0], now[1] > 0)
    cells = _cells(shape, size)
    starts = jnp.zeros((2, 4)).at[1, :2].set(phase_correlate(last[0], now[0], cells)[0])
    move = points.refine(image, points.best(image, starts, 1), _REFINEMENTS, _DAMPING)
    move *= points.misfit(image, move) < _LEAST_GAIN * points.misfit(image, starts[0])
    old, new = stored((_detail(last)[:, *_EVERY_OTHER], _detail(now)))
    x, y = carry(move, points.x, points.y, image.shape)
    followed = stored(jnp.stack([sample(plane, x, y) for plane in new]).reshape(old.shape))
    move *= _ground_follows(old, new[:, *_EVERY_OTHER], followed, cells.prod() / 4)
    return as_matrix(move, image.shape) * jnp.array([1, 1, _cell(shape)])


def _detail(view: Thumbnail) -> Detail:
    """Without smooth shading, which looks the same after any move."""
    grey, _, ground = view
    return jnp.stack([grey - box_mean(grey, 2), ground])


def _ground_follows(
    last: Detail, still: Detail, followed: Detail, points: Array
) -> Bool[Array, ""]:
    """Whether much of the ground's detail is found again after the move, and less without it.

    Noise is never found again, so it counts for neither. So many `points` show the frame.
    """
    free = last[1] * still[1] * (followed[1] > 0.999)
    detail, if_still, if_moved = (
        box_mean(free * each**2, 1) for each in (last[0], last[0] - still[0], last[0] - followed[0])
    )
    found_again = (free > 0) & (jnp.minimum(if_still, if_moved) + _FAINTEST < detail / 2)
    moving, resting = found_again & (if_moved < if_still), found_again & (if_moved >= if_still)
    return (moving.sum() > _LEAST_GROUND * points) & (moving.sum() > resting.sum())


def _cell(shape: tuple[int, ...]) -> int:
    return max(min(-(-max(shape) // _SIDE), min(shape) // 8), 1)
