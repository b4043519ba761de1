"""Scoring boxes in a search region."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from trackjax.geometry.boxes import Box
from trackjax.single import heads
from trackjax.single.features import Pyramid
from trackjax.single.heads import Filters, Head, Lattice
from trackjax.single.peaks import local_maxima
from trackjax.single.settings import Hparams, Spec

_SEARCH_SPACING = 2.0  # pixels of the patch
_PEAK_GAP = 0.4  # the least distance between two peaks, in boxes


def peak_count(spec: Spec) -> int:
    """One for the target, one for each distractor, and one for a newcomer."""
    return spec.distractors + 2


def locate(
    spec: Spec, hparams: Hparams, filters: list[Filters], pyramid: Pyramid, size: Float[Array, "2"]
) -> tuple[Float[Array, "peaks 2"], Float[Array, "filters peaks"]]:
    """The highest peaks under any of these location filters, among boxes of this size.

    Gives their centres, and each one's score under each of the filters.
    """
    head, middle = heads.location_head(spec, hparams), jnp.concatenate([jnp.zeros(2), size])
    lattice = heads.sliding_lattice(spec.patch_size, middle, _SEARCH_SPACING)
    scores = jnp.stack([_score(head, each, pyramid, lattice) for each in filters])
    gap = _PEAK_GAP * size / _SEARCH_SPACING
    cells, heights = local_maxima(scores.max(0), peak_count(spec), gap)
    columns, rows = cells.round().astype(int).T
    centres = lattice.centres[:, 0] + _SEARCH_SPACING * cells
    return centres, jnp.minimum(scores[:, rows, columns], heights)


def support(spec: Spec, hparams: Hparams, filters: Filters, pyramid: Pyramid, box: Box) -> Array:
    """The location head's best score for this box, give or take a fifth of its size."""
    centres = box[:2, None] + box[2:, None] * jnp.linspace(-0.2, 0.2, 5)
    lattice = Lattice(centres, jnp.broadcast_to(box[2:, None], centres.shape))
    return _score(heads.location_head(spec, hparams), filters, pyramid, lattice).max()


def _score(head: Head, filters: Filters, pyramid: Pyramid, lattice: Lattice) -> Array:
    lattices = jax.tree.map(lambda part: part[None], lattice)
    return heads.total(heads.score(head, filters, pyramid, lattices))[0]
