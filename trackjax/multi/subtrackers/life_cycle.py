"""Birth, confirmation, division and death, in a fixed array of slots."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from trackjax.multi.settings import MOST_SLOTS, Hparams
from trackjax.multi.subtrackers.bodies import Body
from trackjax.multi.subtrackers.competition import NONE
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
    newcomer = (wanted.cumsum() <= rank[:, None]).sum(1)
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


def separations(bodies: Body, others: Body) -> Float[Array, "bodies others"]:
    """Distances between centres, in the pair's mean size."""
    x, y = (bodies.centre[:, None, axis] - others.centre[:, axis] for axis in range(2))
    return 2 * jnp.hypot(x, y) / (bodies.size[:, None] + others.size)


def divide(
    hparams: Hparams, before: Subtracker, found: Body, alone: Array, born: Array
) -> Int[Array, " slots"]:
    """The mother's identity in the slots of both her daughters, and 0 elsewhere.

    A mother has shrunk, and a newborn that is also smaller than she was has appeared beside her.
    """
    limit = hparams.daughter_area * before.body.area
    mother = alone & (before.identity > 0) & (found.area < limit)
    apart = separations(before.body, found)
    possible = mother[:, None] & born & (found.area < limit[:, None])
    apart = jnp.where(possible & (apart < hparams.gate / 2), apart, jnp.inf)
    slot = jnp.arange(len(born))
    paired = (apart.argmin(1)[:, None] == slot) & (apart.argmin(0) == slot[:, None])
    paired &= jnp.isfinite(apart)
    return before.identity * paired.any(1) + (before.identity[:, None] * paired).sum(0)


def may_have_divided(
    hparams: Hparams, expected: Body, was_seen: Array, found: Body, seen: Array
) -> Bool[Array, " slots"]:
    """Those that were the nearest to what another slot now has. The linker decides."""
    away = jnp.where(was_seen[:, None] & seen, separations(expected, found), jnp.inf)
    nearest = (away == away.min(0)) & (away < hparams.gate)
    return (nearest & ~jnp.eye(len(seen), dtype=bool)).any(1)


def enlarge(population: Population) -> Population:
    """The same population with twice the slots, up to `MOST_SLOTS`."""
    tracked = population.subtrackers
    free = tracked._replace(tracklet=0 * tracked.tracklet, identity=0 * tracked.identity)
    both = jax.tree.map(lambda *parts: jnp.concatenate(parts)[:MOST_SLOTS], tracked, free)
    return population._replace(subtrackers=both)
