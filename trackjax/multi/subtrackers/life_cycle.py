"""Birth, confirmation, division and death, in a fixed array of slots.

What concerns one slot is written for one, and `update` maps it. The rest compares slots.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from trackjax.geometry.neighbours import nearest
from trackjax.geometry.slopes import root
from trackjax.multi.settings import MOST_SLOTS, Hparams
from trackjax.multi.subtrackers import subtracker
from trackjax.multi.subtrackers.bodies import Body
from trackjax.multi.subtrackers.competition import NEAR, NONE, Candidates, pick
from trackjax.multi.subtrackers.subtracker import Habits, Subtracker, choose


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


class Match(NamedTuple):
    """What the competition gave a slot."""

    seen: Bool[Array, "*slots"]
    shared: Bool[Array, "*slots"]
    """Whether it has only a part of its detection."""
    certain: Bool[Array, "*slots"]
    """Whether no other pairing was nearly as probable."""
    body: Body
    """Of its own part."""
    detection: Candidates

    @property
    def alone(self) -> Bool[Array, "*slots"]:
        return self.seen & ~self.shared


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


def advance(
    hparams: Hparams,
    last: Subtracker,
    predicted: Subtracker,
    match: Match,
    usable: Bool[Array, ""],
) -> tuple[Subtracker, Bool[Array, ""]]:
    """One slot after the frame's evidence, and whether it is held where the user pointed it out.

    Such an object is there even if nothing detects it, until it is seen to move.
    """
    found = match.detection
    corrected = subtracker.correct(
        hparams, predicted, match.body, found.appearance, found.score, match.alone
    )
    waiting = predicted._replace(unseen=predicted.unseen + usable)
    resting = predicted._replace(
        body=predicted.body.moved(predicted.anchor - predicted.body.centre),
        velocity=0 * predicted.velocity,
        uncertainty=last.uncertainty,
    )
    held = ~match.seen & (predicted.tracklet > 0) & ~jnp.isnan(predicted.anchor[0]) & usable
    return choose(match.seen, corrected, choose(held, resting, waiting)), held


def retire(hparams: Hparams, tracked: Subtracker, frame_size: Float[Array, "2"]) -> Subtracker:
    """Frees a slot whose object is unseen, and is unconfirmed, outside or forgotten."""
    centre = tracked.body.centre
    outside = ((centre < 0) | (centre > frame_size)).any()
    forgotten = (tracked.unseen > hparams.memory) & ~tracked.seeded
    kept = (tracked.unseen == 0) | ~((tracked.identity == 0) | outside | forgotten)
    return tracked._replace(tracklet=tracked.tracklet * kept, identity=tracked.identity * kept)


def settle(
    hparams: Hparams,
    habits: Habits,
    tracked: Subtracker,
    match: Match,
    born: Bool[Array, ""],
    detection: Candidates,
) -> tuple[Subtracker, Body]:
    """One slot, which a newcomer takes if it is `born` on `detection`, and the body to report."""
    newborn = subtracker.newborn(hparams, habits, *detection)
    body = choose(born, detection.body, choose(match.seen, match.body, tracked.body))
    return choose(born, newborn, tracked), body


def was_seen(predicted: Subtracker) -> Bool[Array, "*slots"]:
    """Whether a slot's object was reported in the last frame."""
    return (predicted.tracklet > 0) & (predicted.unseen == 0)


def is_unbroken(
    predicted: Subtracker, match: Match, held: Bool[Array, ""], disturbed: Bool[Array, ""]
) -> Bool[Array, ""]:
    """Whether one slot's tracklet goes on. It is `disturbed` if a neighbour came or went."""
    sharing_as_before = match.shared == (predicted.shared > 0)
    unambiguous = match.certain | match.shared | held
    return was_seen(predicted) & sharing_as_before & unambiguous & ~disturbed


def is_confirmed(
    hparams: Hparams, tracked: Subtracker, score: Float[Array, ""], frames: Int[Array, ""]
) -> Bool[Array, ""]:
    """Whether one slot has earned an identity, by its support, a certain score or being first."""
    return (tracked.support >= hparams.confirm_score) | (score >= 1) | (frames == 0)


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
    hparams: Hparams, expected: Body, seen_before: Array, found: Body, seen: Array
) -> Bool[Array, " slots"]:
    """Those that were the nearest to what another slot now has. The linker decides."""
    near, away = separations(found, expected, seen_before)
    source = pick(near, away.argmin(1))
    other = seen & (away.min(1) < hparams.gate) & (source != jnp.arange(len(seen)))
    return jnp.zeros_like(seen).at[source].max(other)


def enlarge(population: Population) -> Population:
    """The same population with twice the slots, up to `MOST_SLOTS`."""
    tracked = population.subtrackers
    free = tracked._replace(tracklet=0 * tracked.tracklet, identity=0 * tracked.identity)
    both = jax.tree.map(lambda *parts: jnp.concatenate(parts)[:MOST_SLOTS], tracked, free)
    return population._replace(subtrackers=both)
