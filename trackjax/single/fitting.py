"""Fitting the box to the extent that the network sees, with the margins that the user drew."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from trackjax.gated.vggm import Params
from trackjax.geometry.boxes import Box, placed, within
from trackjax.single.extent import Template, make_templates, measure
from trackjax.single.features import Pyramid
from trackjax.single.search import freedom, resized
from trackjax.single.settings import Hparams

# The strangers of training came from other scenes, so a neighbour gets log-odds well above 0.
_EVEN_ODDS, _SAMENESS_SCALE = 2.0, 1.5


class Reference(NamedTuple):
    """What is kept of the first frame."""

    templates: dict[str, Template]
    margins: Box
    """The first box, in units of the extent that was measured in it and from its centre."""


def learn_extent(weights: Params, pyramid: Pyramid, box: Box) -> Reference:
    """From the first of these maps."""
    maps = _first(pyramid)
    templates = make_templates(maps, box)
    tight = jax.lax.fori_loop(
        0, 2, lambda _, rough: measure(weights["extent"], templates, maps, rough).box(), box
    )
    return Reference(templates, within(box, tight[:2], tight[2:]))


def fit_extent(
    hparams: Hparams,
    weights: Params,
    reference: Reference,
    pyramid: Pyramid,
    box: Box,
    room: ArrayLike = 1.0,
) -> Box:
    """The box, with each side moved as far as the network is sure of it and of the target.

    `room`, from 0 to 1, scales the outward moves.
    """
    templates, margins = reference
    size = box[2:] / margins[2:]
    rough = jnp.concatenate([box[:2] - margins[:2] * size, size])
    extent = measure(weights["extent"], templates, _first(pyramid), rough)
    sides = jnp.concatenate([rough[:2] - size / 2, rough[:2] + size / 2])
    known = jax.nn.sigmoid((extent.sameness - _EVEN_ODDS) / _SAMENESS_SCALE)
    outward = (extent.sides - sides) * jnp.array([-1, -1, 1, 1]) > 0
    sure = known / (1 + jnp.square(extent.errors / hparams.extent_doubt))
    gains = hparams.extent_gain * sure * jnp.where(outward, hparams.growth_share * room, 1)
    tight = extent._replace(sides=sides + gains * (extent.sides - sides)).box()
    size = resized(size, jnp.log(tight[2:] / size), *freedom(hparams))
    return placed(margins, tight[:2], size)


def _first(pyramid: Pyramid) -> Pyramid:
    return {name: maps[0] for name, maps in pyramid.items()}
