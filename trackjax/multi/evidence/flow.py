"""The move of any camera from one frame to the next, as a shift, a turn and a zoom."""

import jax
import jax.numpy as jnp
from jax.scipy.ndimage import map_coordinates
from jaxtyping import Array, Float, UInt8

from trackjax.geometry.pooling import box_mean, gradients, pool

_SIDE = 160
_REFINEMENTS = 5
_LEAST_GAIN = 0.95
"""A move must cut the misfit to this share, so that a fixed camera does not drift on noise."""

Thumbnail = Float[Array, "2 rows columns"]
"""Brightness, and how much of each pixel is free of objects."""


def thumbnail(image: UInt8[Array, "height width 3"], foreground: Array) -> Thumbnail:
    cell = _cell(foreground.shape)
    grey = box_mean(pool((image[..., 0] / 3 + image[..., 1] / 3 + image[..., 2] / 3), cell), 1)
    return jnp.stack([grey, 1.0 * (box_mean(pool(foreground, cell), 2) < 0.01)])


def camera_motion(last: Thumbnail, now: Thumbnail, shape: tuple[int, ...]) -> Float[Array, "2 3"]:
    """The affine map from the last frame's pixels to this one's, for frames of a `shape`.

    Phase correlation finds a jolt, and robust Lucas-Kanade steps refine it.
    """
    rows, columns = last.shape[1:]
    middle = jnp.array([columns - 1, rows - 1]) / 2
    # Thumbnails are blurred, so every other point says as much.
    y, x = jnp.indices((rows, columns))[:, ::2, ::2].reshape(2, -1) - middle[::-1, None]
    along_x, along_y, before, was_free = (
        each[::2, ::2].ravel() for each in (*gradients(last[0]), *last)
    )
    edge = jnp.hypot(along_x, along_y)
    design = jnp.stack([along_x, along_y, x * along_x + y * along_y, x * along_y - y * along_x])

    def residuals(move: Array) -> tuple[Array, Array]:
        across = middle[0] + move[0] + (1 + move[2]) * x - move[3] * y
        down = middle[1] + move[1] + move[3] * x + (1 + move[2]) * y
        grey, free = (map_coordinates(plane, [down, across], 1) for plane in now)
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
    change = jnp.array([[move[2], -move[3]], [move[3], move[2]]])
    shift = (move[:2] - (change * (middle + 0.5)).sum(1)) * _cell(shape)
    return jnp.column_stack([jnp.eye(2) + change, shift])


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
