"""Birth, confirmation, loss and death in a fixed array of slots."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from trackjax.multi import appearance
from trackjax.multi.scene import Sizes
from trackjax.multi.settings import Hparams
from trackjax.multi.subtracker import FAINT, Measurement, Subtracker, choose, fit_ellipse

_LEAST_FRAMES = 3


class Population(NamedTuple):
    subtrackers: Subtracker
    """Every field has one entry for each slot."""
    births: Int[Array, ""]
    identities: Int[Array, ""]


def admit(
    population: Population, newcomers: Subtracker, wanted: Bool[Array, " newcomers"]
) -> tuple[Population, Bool[Array, ""]]:
    """Puts the wanted newcomers in the first free slots, and says whether the array is now full."""
    free = population.subtrackers.serial == 0
    rank = free.cumsum() - 1
    filled = free & (rank < wanted.sum())
    source = jnp.nonzero(wanted, size=len(free))[0][rank]
    arriving = jax.tree.map(lambda leaf: leaf[source], newcomers)
    arriving = arriving._replace(serial=population.births + 1 + rank)
    subtrackers = choose(filled, arriving, population.subtrackers)
    population = Population(subtrackers, population.births + filled.sum(), population.identities)
    return population, wanted.sum() >= free.sum()


def retire(
    hparams: Hparams, tracked: Subtracker, measured: Measurement, doubled: Array, seconds: Array
) -> Subtracker:
    """Stops subtrackers that are unseen, gone or duplicates, and frees slots that are forgotten."""
    tentative, unseen = tracked.identity == 0, tracked.unseen > 0
    duplicate = doubled | (measured.own < hparams.own_share)
    crowded = jnp.maximum(tracked.crowded + jnp.where(duplicate, seconds, -seconds), 0)
    lost = (
        (tracked.unseen > hparams.coast_time)
        | (unseen & (measured.inside < 0.5))
        | (crowded > jnp.where(tentative, 0, hparams.crowded_time))
        | (tentative & unseen)
        | (doubled & ~tracked.distinct)
    )
    active = tracked.active & ~lost
    forgotten = ~active & (tentative | (tracked.unseen > hparams.memory_time))
    return vacate(tracked._replace(active=active, crowded=crowded), forgotten)


def fragments(
    hparams: Hparams, sizes: Sizes, tracked: Subtracker, measured: Measurement, rivals: Array
) -> Bool[Array, " slots"]:
    """The subtrackers that hold part of the same object as another: a piece, a wing or a shadow."""
    masses = measured.support * measured.own * tracked.ellipse.sigmas.prod(1) + 1e-6
    seen = tracked.active & (tracked.unseen == 0)

    def same_object(first: Array, second: Array) -> Array:
        pair = jnp.stack([first, second])
        shares = masses[pair] / masses[pair].sum()
        centres, covariances = measured.centre[pair], measured.covariance[pair]
        apart = centres[0] - centres[1]
        covariance = (shares[:, None, None] * covariances).sum(0)
        covariance += shares.prod() * apart[:, None] * apart
        whole = fit_ellipse(sizes, (shares[:, None] * centres).sum(0), covariance, 0.0)
        parts = jax.vmap(fit_ellipse, (None, 0, 0, None))(sizes, centres, covariances, 0.0)
        oddness = jax.vmap(sizes.nearest)(parts)[1]
        one_body = (whole.sigmas.prod() < hparams.merge_area * parts.sigmas.prod(1).sum()) & (
            sizes.nearest(whole)[1] < oddness.max()
        )
        touching = jnp.linalg.norm(apart) < hparams.gate * jnp.sqrt(parts.sigmas.prod(1)).sum()
        strengths = measured.strength[pair] + FAINT
        appendage = touching & (strengths.min() < hparams.split_strength * strengths.max())
        younger = tracked.serial[first] > tracked.serial[second]
        return seen[pair].all() & younger & (one_body | (appendage & ~tracked.distinct[first]))

    pairs = jax.vmap(jax.vmap(same_object, (None, 0)))(rivals[:, 0], rivals[:, 1:])
    return pairs.any(1)


def confirm(hparams: Hparams, sizes: Sizes, population: Population, pace: Array) -> Population:
    """Gives each subtracker that has lasted an identity: a lost one's if it fits, or a new one."""
    tracked = population.subtrackers
    ripe = tracked.age >= jnp.maximum(hparams.confirm_time / pace, _LEAST_FRAMES)
    ripe &= tracked.active & (tracked.identity == 0)
    missing = (tracked.identity > 0) & (
        ~tracked.active | (tracked.unseen > 0) | (tracked.crowded > 0)
    )

    def name_next(carry: tuple[Population, Array, Array]) -> tuple[Population, Array, Array]:
        (tracked, births, identities), ripe, missing = carry
        slot = ripe.argmax()
        newcomer = jax.tree.map(lambda leaf: leaf[slot], tracked)
        fits = (
            jax.vmap(_fit, (None, None, None, 0, None))(hparams, sizes, newcomer, tracked, pace)
            * missing
        )
        heir = (jnp.arange(len(ripe)) == fits.argmax()) & (fits > 0)
        identities += ~heir.any()
        identity = jnp.where(heir.any(), tracked.identity[fits.argmax()], identities)
        tracked = vacate(tracked._replace(identity=tracked.identity.at[slot].set(identity)), heir)
        return Population(tracked, births, identities), ripe.at[slot].set(False), missing & ~heir

    return jax.lax.while_loop(lambda c: c[1].any(), name_next, (population, ripe, missing))[0]


def _fit(
    hparams: Hparams, sizes: Sizes, newcomer: Subtracker, lost: Subtracker, pace: Array
) -> Array:
    """Above 0 if the newcomer looks like the lost one, and is where that could have got to."""
    likeness = appearance.likeness(hparams, newcomer.appearance, lost.appearance)
    speed = jnp.maximum(jnp.linalg.norm(lost.velocity), jnp.linalg.norm(newcomer.velocity))
    frames = (lost.unseen + lost.crowded) / pace
    # Both were slivers at the edge of whatever hid the object, so they seemed small and slow.
    least = jnp.exp(sizes.at(lost.ellipse)[0])
    before, after = (jnp.maximum(each.ellipse.sigmas, least) for each in (lost, newcomer))
    reach = 2 * hparams.gate * before[0] + 2 * speed * frames
    distance = jnp.linalg.norm(newcomer.ellipse.centre - lost.ellipse.centre) / reach
    resized = jnp.abs(jnp.log(after / before).sum())
    possible = (likeness > hparams.likeness) & (distance < 1) & (resized < 1)
    return possible * likeness * (1 - distance / 2)


def vacate(tracked: Subtracker, slots: Array) -> Subtracker:
    """Frees the marked slots."""
    return tracked._replace(
        serial=tracked.serial * ~slots,
        identity=tracked.identity * ~slots,
        active=tracked.active & ~slots,
    )
