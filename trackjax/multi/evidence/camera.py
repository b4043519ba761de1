"""Following a camera that shakes or pans slowly, as a shift and a small rotation.

A pose is (x, y, radians). It takes a point of the background to its place in the frame, turning
about the middle of the canvas.
"""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from trackjax.branching import stored
from trackjax.geometry.pooling import box_mean, pool
from trackjax.multi.detector.blocks import Size, shown
from trackjax.multi.evidence.registration import Grey, Points, carry, only, phase_correlate

Pose = Float[Array, "3"]
Poses = Float[Array, "poses 3"]

_COARSE_SIDE = 160
_FINE_POINTS = 64
_REFINEMENTS, _DAMPING = 4, 30.0
_LEAST_GAIN = 0.97
"""A jolt must cut the misfit to this share."""


def inverse(pose: Pose) -> Pose:
    """The pose that takes the frame's points to the background."""
    return -turned(pose, -pose[2])


def turned(pose: Pose, angle: Array) -> Pose:
    """The pose with its shift turned by an angle."""
    cos, sin = jnp.cos(angle), jnp.sin(angle)
    return jnp.stack([cos * pose[0] - sin * pose[1], sin * pose[0] + cos * pose[1], pose[2]])


def between(earlier: Pose, later: Pose) -> Pose:
    """The move that takes the points of the earlier frame to the later."""
    return later - turned(earlier, later[2] - earlier[2])


def places(pose: Pose, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """The x and y to which a pose takes the middle of every pixel."""
    y, x = jnp.indices(shape) + 0.5
    return carry(pose, x, y, shape)


def locate(
    image: Grey, background: Grey, known: Bool[Array, "height width"], guesses: Poses, size: Size
) -> Pose:
    """The pose that best lays the `known` part of the background on an image of that `size`.

    It starts from the first of the `guesses`, so a featureless scene stays where it is, unless
    another or a jolt fits better.
    """
    image, background = stored((image, background))
    cell = -(-max(image.shape) // _COARSE_SIDE)
    coarse = pool(jnp.where(known, background, image), cell), pool(image, cell)
    jolts = (
        jnp.tile(guesses[-1], (2, 1)).at[:, :2].set(cell * phase_correlate(*coarse, size // cell))
    )
    grid = tuple(slice(2, -2, max(1, side // _FINE_POINTS)) for side in image.shape)
    points = Points.of(box_mean(background, 1), box_mean(known * 1.0, 2) > 0.99, grid)
    image = only(box_mean(image, 1), shown(image.shape, size - 1))
    start = points.best(image, jnp.concatenate([guesses, jolts]), _LEAST_GAIN)
    return points.refine(image, start, _REFINEMENTS, _DAMPING)
