"""Fitting a camera's move between two grey images: phase correlation, then robust Lucas-Kanade.

A move is (x, y, radians, log of the zoom), about the middle. Without its last number it is rigid.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int

from trackjax.branching import stored
from trackjax.geometry.pooling import gradients

_HIDDEN, _BRIGHTEST = 1e9, 1e3
"""The first stands for pixels that cannot be compared, so that any sample that touches one is
above the second."""

Grey = Float[Array, "height width"]
Move = Float[Array, " parameters"]


def carry(move: Move, x: ArrayLike, y: ArrayLike, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """Where a move takes points of an image that has a `shape`."""
    zoom = jnp.exp(move[3]) if len(move) > 3 else 1
    cos, sin = stored((zoom * jnp.cos(move[2]), zoom * jnp.sin(move[2])))
    middle_x, middle_y = shape[1] / 2, shape[0] / 2
    x, y = x - middle_x, y - middle_y
    return middle_x + move[0] + cos * x - sin * y, middle_y + move[1] + sin * x + cos * y


def as_matrix(move: Move, shape: tuple[int, ...]) -> Float[Array, "2 3"]:
    """`carry`, as a matrix on (x, y, 1)."""
    zoom = jnp.exp(move[3]) if len(move) > 3 else 1
    cos, sin, (x, y) = zoom * jnp.cos(move[2]), zoom * jnp.sin(move[2]), carry(move, 0, 0, shape)
    return jnp.array([[cos, -sin, x], [sin, cos, y]])


def corners(image: Array, x: Array, y: Array) -> list[tuple[Array, Array]]:
    """The four pixels round each point, or the nearest at an edge, with their bilinear weights."""
    height, width = image.shape
    x, y = jnp.clip(x - 0.5, 0, width - 1), jnp.clip(y - 0.5, 0, height - 1)
    left, top = x.astype(int), y.astype(int)
    across = [(left, 1 - (x - left)), (jnp.minimum(left + 1, width - 1), x - left)]
    down = [(top, 1 - (y - top)), (jnp.minimum(top + 1, height - 1), y - top)]
    flat = image.ravel()
    return [
        (flat.at[row * width + column].get(mode="clip", wrap_negative_indices=False), wide * high)
        for row, high in down
        for column, wide in across
    ]


def sample(image: Grey, x: Array, y: Array) -> Array:
    """The image at some points, bilinearly."""
    return sum((value * weight for value, weight in corners(image, x, y)), jnp.float32(0))


def only(image: Grey, free: Bool[Array, "height width"]) -> Grey:
    """The image, for `Points` to compare with where it is `free`."""
    return stored(jnp.where(free, image, _HIDDEN))


class Points(NamedTuple):
    """Points of a reference image, which are to be found in another of the same shape."""

    x: Float[Array, " points"]
    y: Float[Array, " points"]
    grey: Float[Array, " points"]
    along_x: Float[Array, " points"]
    along_y: Float[Array, " points"]
    usable: Bool[Array, " points"]

    @classmethod
    def of(cls, image: Grey, usable: Bool[Array, "height width"], grid: tuple[slice, ...]) -> Self:
        """Those on a grid of rows and columns."""
        y, x = np.indices(image.shape, np.float32) + 0.5
        image = stored(image)
        maps = x, y, image, *gradients(image), usable
        return cls(*[stored(stored(each[grid]).ravel()) for each in maps])

    def misfit(self, image: Grey, move: Move) -> Array:
        """The mean root of the error along edges, in an image that `only` gave."""
        error, valid = self._errors(image, move)
        edge = jnp.hypot(self.along_x, self.along_y) * valid
        return ((edge * jnp.sqrt(jnp.abs(error))).sum() + 1) / (edge.sum() + 1e-3)

    def best(self, image: Grey, moves: Float[Array, "moves parameters"], gain: float) -> Move:
        """The first of the moves, unless another cuts its misfit to that share."""
        misfits = jax.lax.map(lambda move: self.misfit(image, move), moves)
        return moves[misfits.at[0].multiply(gain).argmin()]

    def refine(self, image: Grey, move: Move, steps: int, damping: float) -> Move:
        """The move after some steps. `damping` keeps it still where there is little detail."""
        x, y, radius = self.x - image.shape[1] / 2, self.y - image.shape[0] / 2, image.shape[1] / 2
        turn, zoom = x * self.along_y - y * self.along_x, x * self.along_x + y * self.along_y
        slopes = [self.along_x, self.along_y, turn, zoom][: len(move)]
        level = (self.grey * self.usable).sum() / (self.usable.sum() + 1)
        light = [self.grey - level, jnp.ones_like(x)]  # these two absorb a change of it
        design = stored(jnp.stack(slopes + light))
        stiffness = damping * jnp.array([1, 1, radius**2, radius**2][: len(move)] + [1e-3] * 2)
        edge = jnp.hypot(self.along_x, self.along_y)

        def step(_: int, move: Move) -> Move:
            error, valid = self._errors(image, move)
            typical = ((jnp.sqrt(jnp.abs(error)) * valid).sum() / (valid.sum() + 1)) ** 2 + 0.1
            weighted = design * stored(valid / (1 + (error / (3 * typical + edge)) ** 2) ** 2)
            normal = jnp.matmul(weighted, design.T, precision="highest")
            normal += jnp.diag(typical**2 * stiffness)
            return move + jnp.linalg.solve(normal, (weighted * error).sum(1))[: len(move)]

        return jax.lax.fori_loop(0, steps, step, move)

    def _errors(self, image: Grey, move: Move) -> tuple[Array, Array]:
        """Less their mean, which is a change of light, and whether each can be trusted."""
        x, y = carry(move, self.x, self.y, image.shape)
        inside = (x > 0.5) & (x < image.shape[1] - 0.5) & (y > 0.5) & (y < image.shape[0] - 0.5)
        seen = stored(sample(image, x, y))
        valid = stored(self.usable & inside & (seen < _BRIGHTEST))
        error = jnp.where(valid, self.grey - seen, 0)
        return stored(error - error.sum() / (valid.sum() + 1)), valid


def phase_correlate(last: Grey, now: Grey, size: Array | None = None) -> Int[Array, "2 2"]:
    """The two likeliest shifts from `last` to `now`, within the width and height of `size`.

    The best may be that of the window itself, or of one bold object.
    """
    width, height = now.shape[::-1] if size is None else size
    taper = _hann(height, now.shape[0])[:, None] * _hann(width, now.shape[1])
    taper = stored(jnp.sqrt(taper + 1e-6))
    first, second = (
        jnp.fft.rfft2((each - (each * taper).sum() / taper.sum()) * taper) for each in (now, last)
    )
    cross = first * second.conj()
    power = cross.real**2 + cross.imag**2
    # Stored, or a CPU would divide by a complex number, one at a time.
    weight = stored(1 / (jnp.exp(0.4 * jnp.log(stored(power) + 1e-30)) + 1e-6))
    match = jnp.fft.irfft2(jax.lax.complex(cross.real * weight, cross.imag * weight), now.shape)
    y, x = ((jnp.arange(side) + side // 2) % side - side // 2 for side in now.shape)
    shifts = []
    for _ in range(2):
        # By rows, since an argmax over many values is slow on a CPU.
        row = stored(match.max(1)).argmax()
        shifts.append(jnp.stack([x[match[row].argmax()], y[row]]))
        beside = (jnp.abs(y - y[row]) <= 2)[:, None] & (jnp.abs(x - shifts[-1][0]) <= 2)
        match = stored(jnp.where(beside, -jnp.inf, match))
    return jnp.stack(shifts)


def _hann(extent: Array | int, length: int) -> Float[Array, " length"]:
    """A window over the first `extent` places, and zeros after them."""
    share = jnp.arange(length) / jnp.maximum(extent - 1, 1)
    return stored(jnp.sin(jnp.pi * share) ** 2 * (share < 1))
