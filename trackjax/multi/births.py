"""Where new subtrackers come from: foreground that no other explains."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from trackjax.geometry import components
from trackjax.geometry.ellipses import Ellipse, covered
from trackjax.multi.observe import OCCUPIED, Evidence
from trackjax.multi.scene import Sizes
from trackjax.multi.settings import Hparams
from trackjax.multi.subtracker import Subtracker, fit_ellipse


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
