"""Following a camera that shakes or pans slowly, as a shift and a small rotation.

A pose is (x, y, radians). It takes a point of the background to its place in the frame, turning
about the middle.
"""

import jax.numpy as jnp
from jax.scipy.ndimage import map_coordinates
from jaxtyping import Array, Bool, Float

from trackjax.geometry.pooling import box_mean, gradients, pool
from trackjax.multi.evidence.flow import phase_correlate

Grey = Float[Array, "height width"]
Pose = Float[Array, "3"]

_COARSE_SIDE = 160
_FINE_POINTS = 64
_REFINEMENTS = 4


def to_frame(
    pose: Pose, x: Array | float, y: Array | float, shape: tuple[int, ...]
) -> tuple[Array, Array]:
    """Where points of the background are in the frame."""
    cos, sin, middle_x, middle_y = jnp.cos(pose[2]), jnp.sin(pose[2]), shape[1] / 2, shape[0] / 2
    x, y = x - middle_x, y - middle_y
    return middle_x + pose[0] + cos * x - sin * y, middle_y + pose[1] + sin * x + cos * y


def inverse(pose: Pose) -> Pose:
    """The pose that takes the frame's points to the background."""
    cos, sin = jnp.cos(pose[2]), jnp.sin(pose[2])
    return -jnp.stack([cos * pose[0] + sin * pose[1], cos * pose[1] - sin * pose[0], pose[2]])


def as_matrix(pose: Pose, shape: tuple[int, ...]) -> Float[Array, "3 3"]:
    """`to_frame`, as a matrix on (x, y, 1)."""
    cos, sin, (x, y) = jnp.cos(pose[2]), jnp.sin(pose[2]), to_frame(pose, 0.0, 0.0, shape)
    return jnp.array([[cos, -sin, x], [sin, cos, y], [0, 0, 1]])


def align(
    planes: Float[Array, "planes height width"], pose: Pose
) -> tuple[Float[Array, "planes height width"], Bool[Array, "height width"]]:
    """A frame's planes on the background's pixels, and which of those it shows."""
    y, x = jnp.indices(planes.shape[1:]) + 0.5
    values, inside = zip(*(_sample(plane, pose, x, y) for plane in planes), strict=True)
    return jnp.stack(values), inside[0]


def locate(image: Grey, background: Grey, known: Bool[Array, "height width"], guess: Pose) -> Pose:
    """The pose that best lays the background on the image.

    Phase correlation finds a jolt, and robust Lucas-Kanade steps refine it. The jolt is taken only
    if it fits better than `guess`, so a featureless scene stays where it is.
    """
    cell = -(-max(image.shape) // _COARSE_SIDE)
    coarse = pool(jnp.where(known, background, image), cell), pool(image, cell)
    jolt = jnp.append(cell * phase_correlate(*coarse), guess[2])
    image, background = box_mean(image, 1), box_mean(background, 1)
    down, across = (max(1, side // _FINE_POINTS) for side in image.shape)
    points = (slice(2, -2, down), slice(2, -2, across))
    y, x = (jnp.indices(image.shape) + 0.5)[:, *points].reshape(2, -1)
    along_x, along_y = (slope[points].ravel() for slope in gradients(background))
    turn = (x - image.shape[1] / 2) * along_y - (y - image.shape[0] / 2) * along_x
    expected, usable = background[points].ravel(), box_mean(known * 1.0, 2)[points].ravel() > 0.99
    # The last two columns absorb a change of light.
    design = jnp.stack([along_x, along_y, turn, expected - expected.mean(), jnp.ones_like(x)])
    edge = jnp.hypot(along_x, along_y) * usable

    def residuals(pose: Pose) -> tuple[Array, Array]:
        seen, inside = _sample(image, pose, x, y)
        error, valid = expected - seen, usable & inside
        return error - (error * valid).sum() / (valid.sum() + 1), valid

    def misfit(pose: Pose) -> Array:
        error, valid = residuals(pose)
        return (edge * valid * jnp.sqrt(jnp.abs(error))).sum() / ((edge * valid).sum() + 1e-6)

    pose = jnp.where(misfit(jolt) < 0.97 * misfit(guess), jolt, guess)
    for _ in range(_REFINEMENTS):
        error, valid = residuals(pose)
        typical = (jnp.sqrt(jnp.abs(error)) * valid).sum() ** 2 / (valid.sum() + 1) ** 2 + 0.1
        weighted = design * valid / (1 + (error / (3 * typical + edge)) ** 2) ** 2
        damping = 30 * typical**2 * jnp.array([1, 1, (image.shape[1] / 2) ** 2, 1e-3, 1e-3])
        normal = jnp.matmul(weighted, design.T, precision="highest") + jnp.diag(damping)
        pose += jnp.linalg.solve(normal, (weighted * error).sum(1))[:3]
    return pose


def _sample(image: Grey, pose: Pose, x: Array, y: Array) -> tuple[Array, Array]:
    x, y = to_frame(pose, x, y, image.shape)
    inside = (x > 0) & (x < image.shape[1]) & (y > 0) & (y < image.shape[0])
    return map_coordinates(image, [y - 0.5, x - 0.5], order=1, mode="nearest"), inside
