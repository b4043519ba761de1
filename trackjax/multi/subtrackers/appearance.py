"""What a detection looks like: its mask along its body, and a short descriptor."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from trackjax.branching import stored, when
from trackjax.geometry.ellipses import from_moments, to_image
from trackjax.geometry.slopes import root
from trackjax.multi.evidence.record import Evidence
from trackjax.multi.subtrackers.bodies import Body, look_up

REACH = 3.2
"""The lattice spans this many standard deviations to each side."""
_BANDS, _PARTS = 5, 8
FEATURES = 4 * _BANDS + 8


class Appearance(NamedTuple):
    descriptor: Float[Array, "*batch features"]
    mask: Float[Array, "*batch lattice lattice"]
    """Rows run along the body."""
    heading: Float[Array, "*batch 2"]
    """The direction in which the mask's rows run."""


def blank(lattice: int) -> Appearance:
    return Appearance(jnp.zeros(FEATURES), jnp.zeros((lattice, lattice)), jnp.zeros(2))


def labels_at(evidence: Evidence, x: Array, y: Array) -> Array:
    """1 more than the whole detection under each point, or 0."""
    labels = look_up(evidence.labels, x, y)
    return labels if evidence.wholes is None else evidence.wholes.at[labels].get(mode="clip")


def describe(lattice: int, evidence: Evidence, body: Body, label: Int[Array, ""]) -> Appearance:
    """Samples the pixels that have a label, on a lattice laid along their body.

    The descriptor has colours in bands from top to bottom, which suit upright things, brightness
    in bands along and across the body, which suit things that turn, and contrast and proportions.
    """
    ellipse = from_moments(body.centre, body.covariance)
    along, across = (jnp.indices((lattice, lattice)).reshape(2, -1) + 0.5) * (2 * REACH / lattice)
    along, across = along - REACH, REACH - across
    x, y = to_image(stored(ellipse), along, across)
    right, bottom = evidence.frame_size - 1
    inner = stored((jnp.minimum(x, right), jnp.minimum(y, bottom)))
    mask = (labels_at(evidence, *inner) == label) * look_up(evidence.foreground, *inner)
    red, green, blue = stored(look_up(evidence.image, *inner).T / 255)
    grey = (red + green + blue) / 3
    # Points near the outline are partly background.
    weights = mask * jnp.exp(-(along**2 + across**2) / 4) + 1e-6
    weights /= weights.sum()

    def bands(place: Array, values: Array) -> Array:
        nearness = weights * jnp.maximum(1 - jnp.abs(place / 0.75 - _middles()), 1e-3)
        return nearness @ values / nearness.sum(1, keepdims=True)

    mean = weights @ grey
    relief = grey - mean
    colours = jnp.stack([grey, red - green, (red + green) / 2 - blue], 1)
    upright = bands((y - body.centre[1]) / ellipse.extent[1], colours)
    # The brighter end comes first, since nothing says which is the head.
    lengthwise = bands(along * jnp.sign(weights @ (relief * along)), relief[:, None])
    patch, inside = grey.reshape(lattice, lattice), weights.reshape(lattice, lattice)
    texture = [
        mean,
        root(weights @ relief**2),
        weights @ (relief * across**2),
        (jnp.abs(patch[1:] - patch[:-1]) * inside[1:]).sum(),
        (jnp.abs(patch[:, 1:] - patch[:, :-1]) * inside[:, 1:]).sum(),
    ]
    proportions = jnp.log(jnp.append(ellipse.sigmas, jnp.sqrt(body.area)) + 1e-3)
    return Appearance(
        jnp.concatenate([upright.ravel(), lengthwise.ravel(), jnp.stack(texture), proportions]),
        mask.reshape(lattice, lattice),
        jnp.stack([jnp.cos(ellipse.angle), jnp.sin(ellipse.angle)]),
    )


def describe_all(
    lattice: int, evidence: Evidence, found: Body, real: Bool[Array, " all"]
) -> Appearance:
    """Each detection's. Most are padding, so a part of the list that has no `real` one is blank."""

    def part(given: tuple[Body, Array, Array]) -> Appearance:
        body, label, real = given
        nothing = jax.vmap(lambda _: blank(lattice))(label)
        each = jax.vmap(describe, (None, None, 0, 0))
        return when(real.any(), lambda: each(lattice, evidence, body, label), nothing)

    parts, given = math.gcd(len(real), _PARTS), (found, jnp.arange(len(real)) + 1, real)
    looks = jax.lax.map(part, jax.tree.map(lambda a: a.reshape(parts, -1, *a.shape[1:]), given))
    return jax.tree.map(lambda a: jax.lax.collapse(a, 0, 2), looks)


def _middles() -> Float[Array, "bands 1"]:
    return jnp.arange(_BANDS)[:, None] - (_BANDS - 1) / 2


def learn(known: Appearance, seen: Appearance, gain: Float[Array, ""]) -> Appearance:
    """Moves towards what was seen, turned end for end if it points the other way."""
    backwards = (known.heading * seen.heading).sum() < 0
    mask = jnp.where(backwards, seen.mask[::-1, ::-1], seen.mask)
    return Appearance(
        known.descriptor + gain * (seen.descriptor - known.descriptor),
        known.mask + gain * (mask - known.mask),
        jnp.where(backwards, -seen.heading, seen.heading),
    )


def distances(
    known: Float[Array, "slots features"],
    seen: Float[Array, "slots near features"],
    sigmas: Float[Array, " features"],
) -> Float[Array, "slots near"]:
    """Mean squared differences of descriptors, in their usual frame-to-frame `sigmas`."""
    return (((known[:, None] - seen) / sigmas) ** 2).mean(2)
