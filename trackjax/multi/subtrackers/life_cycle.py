"""Birth, confirmation, division and death, in a fixed array of slots."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from trackjax.geometry.neighbours import nearest
from trackjax.geometry.slopes import root
from trackjax.multi.settings import MOST_SLOTS, Hparams
from trackjax.multi.subtrackers.bodies import Body
from trackjax.multi.subtrackers.competition import NEAR, NONE, pick
from trackjax.multi.subtrackers.subtracker import Habits, Subtracker


class Population(NamedTuple):
    subtrackers: Subtracker
    """Every field has one entry for each slot."""
    habits: Habits
    tracklets: Int[Array, ""]
    identities: Int[Array, ""]
    frames: Int[Array, ""]
    """The usable frames so far."""
    shift: Float[Array, "2"]
    """Added to a point of the frame, this gives its place in the scene."""
    regions: Int[Array, "height width"]
    """The scene's arenas, from 1. Nothing is tracked where it is 0."""


def find_slots(
    free: Bool[Array, " slots"], wanted: Bool[Array, " newcomers"]
) -> Int[Array, " slots"]:
    """The wanted newcomer that each slot takes: the first ones go to the first free slots."""
    rank = free.cumsum() - 1
    newcomer = jnp.nonzero(wanted, size=len(wanted))[0][rank]
    return jnp.where(free & (rank < wanted.sum()), newcomer, NONE)


def number(old: Array, renewed: Bool[Array, " slots"], count: Array) -> tuple[Array, Array]:
    """Gives the next numbers after `count` to the marked slots. Also returns the new count."""
    return jnp.where(renewed, count + renewed.cumsum(), old), count + renewed.sum()


def retire(hparams: Hparams, tracked: Subtracker, frame_size: Array) -> Subtracker:
    """Frees the slots of those that are unseen and unconfirmed, outside or forgotten."""
    centre = tracked.body.centre
    outside = ((centre < 0) | (centre > frame_size)).any(1)
    gone = (tracked.identity == 0) | outside | ((tracked.unseen > hparams.memory) & ~tracked.seeded)
    kept = ~(gone & (tracked.unseen > 0))
    return tracked._replace(tracklet=tracked.tracklet * kept, identity=tracked.identity * kept)


def separations(bodies: Body, others: Body, among: Bool[Array, " others"]) -> tuple[Array, Array]:
    """Each body's nearest `among` the others, and their distances in the pair's mean size.

    If there are too few, the rest are infinitely far.
    """
    near = nearest(bodies.centre, others.centre, among, NEAR // 2)
    x, y = (bodies.centre[:, None, axis] - others.centre[near, axis] for axis in range(2))
    apart = 2 * root(x**2 + y**2) / (bodies.size[:, None] + others.size[near])
    return near, jnp.where(among[near], apart, jnp.inf)


def divide(
    hparams: Hparams, before: Subtracker, found: Body, alone: Array, born: Array
) -> Int[Array, " slots"]:
    """The mother's identity in the slots of both her daughters, and 0 elsewhere.

    A mother has shrunk, and a newborn that is also smaller than she was has appeared beside her.
    """
    limit = hparams.daughter_area * before.body.area
    mother = alone & (before.identity > 0) & (found.area < limit)
    near, apart = separations(before.body, found, born)
    possible = mother[:, None] & (found.area[near] < limit[:, None]) & (apart < hparams.gate / 2)
    apart = jnp.where(possible, apart, jnp.inf)
    daughter, closest = pick(near, apart.argmin(1)), apart.min(1)
    # Each must be the other's nearest.
    paired = possible.any(1) & (
        closest == jnp.full(len(born), jnp.inf).at[near].min(apart)[daughter]
    )
    mothers = before.identity * paired
    return mothers.at[daughter].max(mothers)


def may_have_divided(
    hparams: Hparams, expected: Body, was_seen: Array, found: Body, seen: Array
) -> Bool[Array, " slots"]:
    """Those that were the nearest to what another slot now has. The linker decides."""
    near, away = separations(found, expected, was_seen)
    source = pick(near, away.argmin(1))
    other = seen & (away.min(1) < hparams.gate) & (source != jnp.arange(len(seen)))
    return jnp.zeros_like(seen).at[source].max(other)


def enlarge(population: Population) -> Population:
    """The same population with twice the slots, up to `MOST_SLOTS`."""
    tracked = population.subtrackers
    free = tracked._replace(tracklet=0 * tracked.tracklet, identity=0 * tracked.identity)
    both = jax.tree.map(lambda *parts: jnp.concatenate(parts)[:MOST_SLOTS], tracked, free)
    return population._replace(subtrackers=both)
