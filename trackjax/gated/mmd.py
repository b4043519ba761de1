"""Maximum mean discrepancy (Gretton et al., 2012): how far apart two sets of features lie."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from trackjax.shapes import require_shape

Features = Float[Array, "_ features"]


def linear_mmd(reference: Features, adapted: Features) -> Float[Array, ""]:
    """MMD squared when the feature map is the identity: the squared distance between the means.

    `reference` and `adapted` have a row for each example, and may differ in their number. Both
    kernels give the square, which is what a loss needs, and has a gradient at zero.
    """
    _require_alike(reference, adapted)
    return jnp.square(reference.mean(0) - adapted.mean(0)).sum()


def gaussian_mmd(reference: Features, adapted: Features) -> Float[Array, ""]:
    """MMD squared under k(a, b) = exp(-|a - b|^2 / s).

    s is the mean squared distance between reference features, so the result has no unit. The
    arguments are those of `linear_mmd`.
    """
    _require_alike(reference, adapted)
    centre = reference.mean(0)
    reference, adapted = reference - centre, adapted - centre
    spread = 2 * jnp.square(reference).sum(1).mean() + 1e-6

    def similarity(a: Features, b: Features) -> Array:
        products = jnp.matmul(a, b.T, precision=jax.lax.Precision.HIGHEST)
        distances = jnp.square(a).sum(1)[:, None] + jnp.square(b).sum(1) - 2 * products
        return jnp.exp(-jax.nn.relu(distances) / spread).mean()

    across = similarity(reference, adapted)
    return similarity(reference, reference) + similarity(adapted, adapted) - 2 * across


def _require_alike(reference: Features, adapted: Features) -> None:
    require_shape("the reference features", reference, "examples", "features")
    require_shape("the adapted features", adapted, "examples", reference.shape[1])


KERNELS: dict[str, Callable[[Features, Features], Array]] = {
    "linear": linear_mmd,
    "gaussian": gaussian_mmd,
}
