"""The move of any camera from one frame to the next, as a shift, a turn and a zoom."""

import jax
import jax.numpy as jnp
from jax.scipy.ndimage import map_coordinates
from jaxtyping import Array, Bool, Float, UInt8

from trackjax.geometry.pooling import box_mean, gradients, pool

_SIDE = 160
_REFINEMENTS = 5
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
    image: UInt8[Array, "height width 3"], foreground: Array, bounds: Float[Array, "found 4"]
) -> Thumbnail:
    """`bounds` are the detections' left, top, right and bottom. Empty ones are padding."""
    cell = _cell(foreground.shape)
    grey = box_mean(pool((image[..., 0] / 3 + image[..., 1] / 3 + image[..., 2] / 3), cell), 1)
    free = box_mean(pool(foreground, cell), 2) < 0.01
    return jnp.stack([grey, 1.0 * free, 1.0 * _far_from(bounds / cell, grey.shape)])


def _far_from(
    bounds: Float[Array, "found 4"], shape: tuple[int, ...]
) -> Bool[Array, "rows columns"]:
    shorter = (bounds[:, 2:] - bounds[:, :2]).min(1, keepdims=True)
    margin = jnp.where(shorter > 0, _MARGIN * shorter + 2, 0)
    low, high = bounds[:, :2] - margin, bounds[:, 2:] + margin
    x, y = jnp.arange(shape[1]) + 0.5, jnp.arange(shape[0]) + 0.5
    across, down = (low[:, :1] < x) & (x < high[:, :1]), (low[:, 1:] < y) & (y < high[:, 1:])
    return jnp.matmul(1.0 * down.T, 1.0 * across) == 0


def camera_motion(last: Thumbnail, now: Thumbnail, shape: tuple[int, ...]) -> Float[Array, "2 3"]:
    """The affine map from the last frame's pixels to this one's, for frames of a `shape`.

    Phase correlation finds a jolt, and robust Lucas-Kanade steps refine it. It is taken for the
    camera's only if the ground follows it, and on plain ground the camera is taken to be still.
    """
    rows, columns = last.shape[1:]
    middle = jnp.array([columns - 1, rows - 1]) / 2
    # Thumbnails are blurred, so every other point says as much.
    y, x = jnp.indices((rows, columns))[:, ::2, ::2].reshape(2, -1) - middle[::-1, None]
    along_x, along_y, before, was_free = (
        each[::2, ::2].ravel() for each in (*gradients(last[0]), *last[:2])
    )
    edge = jnp.hypot(along_x, along_y)
    design = jnp.stack([along_x, along_y, x * along_x + y * along_y, x * along_y - y * along_x])

    def moved(planes: Array, move: Array) -> list[Array]:
        across = middle[0] + move[0] + (1 + move[2]) * x - move[3] * y
        down = middle[1] + move[1] + move[3] * x + (1 + move[2]) * y
        return [map_coordinates(plane, [down, across], 1) for plane in planes]

    def residuals(move: Array) -> tuple[Array, Array]:
        grey, free = moved(now[:2], move)
        error, valid = before - grey, (free > 0.999) * was_free
        return error - (error * valid).sum() / (valid.sum() + 1), valid

    def misfit(move: Array) -> Array:
        error, valid = residuals(move)
        return ((edge * valid * jnp.sqrt(jnp.abs(error))).sum() + 1) / ((edge * valid).sum() + 1e-3)

    def refine(_: int, move: Array) -> Array:
        error, valid = residuals(move)
        typical = ((jnp.sqrt(jnp.abs(error)) * valid).sum() / (valid.sum() + 1)) ** 2 + 0.1
        weighted = design * valid / (1 + (error / (3 * typical + edge)) ** 2) ** 2
        damping = 8 * typical**2 * jnp.array([1, 1, (columns / 2) ** 2, (columns / 2) ** 2])
        normal = jnp.matmul(weighted, design.T, precision="highest") + jnp.diag(damping)
        return move + jnp.linalg.solve(normal, (weighted * error).sum(1))

    starts = jnp.zeros((2, 4)).at[1, :2].set(phase_correlate(last[0], now[0]))
    misfits = jax.vmap(misfit)(starts)
    move = jax.lax.fori_loop(0, _REFINEMENTS, refine, starts[misfits.argmin()])
    move *= misfit(move) < _LEAST_GAIN * misfits[0]
    old, new = _detail(last), _detail(now)
    followed = jnp.stack(moved(new, move)).reshape(old[:, ::2, ::2].shape)
    move *= _ground_follows(old[:, ::2, ::2], new[:, ::2, ::2], followed)
    change = jnp.array([[move[2], -move[3]], [move[3], move[2]]])
    shift = (move[:2] - (change * (middle + 0.5)).sum(1)) * _cell(shape)
    return jnp.column_stack([jnp.eye(2) + change, shift])


def _detail(view: Thumbnail) -> Detail:
    """Without smooth shading, which looks the same after any move, and without the dark border."""
    grey, _, ground = view
    inner = jnp.zeros_like(ground).at[3:-3, 3:-3].set(1)
    return jnp.stack([grey - box_mean(grey, 2), ground * inner])


def _ground_follows(last: Detail, still: Detail, followed: Detail) -> Bool[Array, ""]:
    """Whether much of the ground's detail is found again after the move, and less without it.

    Noise is never found again, so it counts for neither.
    """
    free = last[1] * still[1] * (followed[1] > 0.999)
    detail, if_still, if_moved = (
        box_mean(free * each**2, 1) for each in (last[0], last[0] - still[0], last[0] - followed[0])
    )
    found_again = (free > 0) & (jnp.minimum(if_still, if_moved) + _FAINTEST < detail / 2)
    moving, resting = found_again & (if_moved < if_still), found_again & (if_moved >= if_still)
    return (moving.mean() > _LEAST_GROUND) & (moving.sum() > resting.sum())


def _cell(shape: tuple[int, ...]) -> int:
    return max(min(-(-max(shape) // _SIDE), min(shape) // 8), 1)


def phase_correlate(last: Array, now: Array) -> Float[Array, "2"]:
    taper = jnp.sqrt(jnp.hanning(now.shape[0])[:, None] * jnp.hanning(now.shape[1]) + 1e-6)
    first, second = (jnp.fft.rfft2((each - each.mean()) * taper) for each in (now, last))
    cross = first * second.conj()
    match = jnp.fft.irfft2(cross / (jnp.abs(cross) ** 0.8 + 1e-6), now.shape)
    row, column = jnp.unravel_index(match.argmax(), match.shape)
    size = jnp.array(match.shape[::-1])
    return (jnp.stack([column, row]) + size // 2) % size - size // 2
