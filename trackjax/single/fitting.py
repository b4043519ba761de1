"""Fitting the box to the extent that the network sees, with the margins that the user drew."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from trackjax.gated.vggm import Params
from trackjax.geometry.boxes import Box, placed, within
from trackjax.single.cues import Exemplar, make_exemplars
from trackjax.single.extent import Extent, measure
from trackjax.single.features import Pyramid
from trackjax.single.settings import Hparams


class Reference(NamedTuple):
    """What is kept of the first frame."""

    exemplars: dict[str, Exemplar]
    margins: Box
    """The first box, in units of the extent that was measured in it and from its centre."""


def learn_extent(weights: Params, pyramid: Pyramid, box: Box) -> Reference:
    """From the first of these maps, which show the target in `box`."""
    maps = _first(pyramid)
    exemplars = make_exemplars(maps, box)
    tight = jax.lax.fori_loop(
        0, 2, lambda _, rough: measure(weights["extent"], exemplars, maps, rough).box(), box
    )
    return Reference(exemplars, within(box, tight[:2], tight[2:]))


def fit_extent(
    hparams: Hparams, weights: Params, reference: Reference, pyramid: Pyramid, box: Box
) -> tuple[Box, Extent]:
    """Moves each side of a box to the target's edge, as far as the network is sure of it.

    Also gives the network's own answer.
    """
    maps, margins = _first(pyramid), reference.margins
    size = box[2:] / margins[2:]
    rough = jnp.concatenate([box[:2] - margins[:2] * size, size])
    extent = measure(weights["extent"], reference.exemplars, maps, rough)
    sides = jnp.concatenate([rough[:2] - size / 2, rough[:2] + size / 2])
    gains = hparams.extent_gain / (1 + jnp.square(extent.errors / hparams.extent_doubt))
    tight = extent._replace(sides=sides + gains * (extent.sides - sides)).box()
    tight = tight.at[2:].set(resized(hparams, size, tight[2:]))
    return placed(margins, tight[:2], tight[2:]), extent


def resized(hparams: Hparams, size: Float[Array, "2"], wanted: Float[Array, "2"]) -> Array:
    """A size after the shares that are allowed of a change of its scale and of its aspect."""
    change = jnp.log(wanted / size)
    scale = change.mean()
    return size * jnp.exp(hparams.scale_gain * scale + hparams.aspect_gain * (change - scale))


def _first(pyramid: Pyramid) -> Pyramid:
    return {name: maps[0] for name, maps in pyramid.items()}
