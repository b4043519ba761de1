"""Where new subtrackers come from: unexplained foreground, and ellipses that hold two objects."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from trackjax.cactus.default.measure import lattice, point_area, point_moments
from trackjax.cactus.default.observe import OCCUPIED, Evidence
from trackjax.cactus.default.scene import Sizes
from trackjax.cactus.default.settings import Hparams
from trackjax.cactus.default.subtracker import Subtracker, fit_ellipse
from trackjax.geometry import components
from trackjax.geometry.ellipses import Ellipse, covered, to_body, to_image

_SPLIT_ROUNDS = 4


def unexplained_regions(
    hparams: Hparams, sizes: Sizes, tracked: Subtracker, evidence: Evidence, cell: int
) -> tuple[Ellipse, Bool[Array, " slots"]]:
    """The largest regions of foreground that no subtracker covers, and which are large enough."""
    claimed = covered(
        (tracked.ellipse.centre - evidence.origin) / cell,
        jax.vmap(lambda e: e.covariance)(tracked.ellipse) * (hparams.gate / cell) ** 2,
        tracked.active,
        (evidence.cells.shape[0], evidence.cells.shape[1]),
    )
    labels = components.label((evidence.cells > OCCUPIED) & ~claimed)
    least = hparams.birth_mass * sizes.fill * jnp.exp(sizes.kinds[0].sum()) / cell**2
    mass, centres, covariances = components.heaviest(
        evidence.cells, labels, len(tracked.serial), least
    )
    centres = centres * cell + evidence.origin
    ellipses = jax.vmap(fit_ellipse, (None, 0, 0, None))(sizes, centres, covariances * cell**2, 0.0)
    return ellipses, mass * cell**2 > hparams.birth_mass * jax.vmap(sizes.unit_mass)(ellipses)


def best_split(
    hparams: Hparams, sizes: Sizes, ellipse: Ellipse, mask: Array
) -> tuple[Ellipse, Bool[Array, ""]]:
    """Two ellipses fitted to what one subtracker owns, and whether they are two objects."""
    along, across = lattice(len(mask))
    x, y = to_image(ellipse, along, across)
    weights = mask.ravel() + 1e-6
    whole = fit_ellipse(sizes, *point_moments(weights, x, y), ellipse.angle)
    along, across = to_body(whole, x, y)

    def fit(side: Array) -> Ellipse:
        return fit_ellipse(sizes, *point_moments(weights * side, x, y), ellipse.angle)

    def reassign(sides: Array, _: None) -> tuple[Array, None]:
        along, across = jax.vmap(to_body, (0, None, None))(jax.vmap(fit)(sides), x, y)
        squared = along**2 + across**2
        first = jax.nn.sigmoid(squared[1] - squared[0])
        return jnp.stack([first, 1 - first]), None

    def attempt(direction: Array) -> tuple[Ellipse, Array]:
        first = jax.nn.sigmoid(8 * (jnp.cos(direction) * along + jnp.sin(direction) * across))
        sides, _ = jax.lax.scan(reassign, jnp.stack([first, 1 - first]), length=_SPLIT_ROUNDS)
        parts = jax.vmap(fit)(sides)
        masses = (sides * weights).sum(1) * point_area(ellipse, len(mask))
        kinds, oddness = jax.vmap(sizes.nearest)(parts)
        whole_objects = (masses > hparams.split_mass * sizes.fill * jnp.exp(kinds.sum(1))) & (
            parts.sigmas[:, 0] > hparams.split_length * jnp.exp(kinds[:, 0])
        )
        gain = sizes.nearest(whole)[1] - oddness.mean()
        allowed = hparams.split_area + hparams.split_prior * jnp.clip(4 * gain, -1, 1)
        margin = allowed - parts.sigmas.prod(1).sum() / whole.sigmas.prod()
        return parts, jnp.where(whole_objects.all(), margin, -1)

    parts, margins = jax.vmap(attempt)(jnp.arange(4) * (jnp.pi / 4))
    return jax.tree.map(lambda leaf: leaf[margins.argmax()], parts), margins.max() > 0
