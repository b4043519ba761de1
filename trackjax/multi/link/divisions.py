"""The cost of a division, in nats."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from trackjax.multi.link.costs import gap_surprisal, student
from trackjax.multi.link.links import likeness
from trackjax.multi.link.model import Model, Rates
from trackjax.multi.link.motion import surprisal
from trackjax.multi.link.tracklets import Tracklets, state, take

_PRIOR_SIGMAS, _PRIOR_COUNT = np.array([0.5, 0.6, 0.5, 1.0]), 4
"""The sigmas of `Splits` before any is seen, and how many divisions that is worth."""

Splits = Float[np.ndarray, "divisions 4"]
"""How far the daughters' middle is from their mother, and the logs of the distance between them,
of the ratio of their areas, and of that of both to her usual one."""


class Families(NamedTuple):
    """The tracklets in some divisions."""

    mother: Int[np.ndarray, " divisions"]
    first: Int[np.ndarray, " divisions"]
    second: Int[np.ndarray, " divisions"]


def splits(tracklets: Tracklets, families: Families) -> Splits:
    """The geometry of each division."""
    heads, mother = state(tracklets.head), take(state(tracklets.tail), families.mother)
    first, second = take(heads, families.first), take(heads, families.second)
    usual_size = tracklets.tail.usual_size[families.mother]
    return np.c_[
        abs((first.place + second.place) / 2 - mother.place) / mother.size,
        np.log(abs(first.place - second.place) / mother.size + 1e-3),
        first.log_area - second.log_area,
        np.log((first.size**2 + second.size**2) / usual_size**2),
    ]


def usual_split(found: Splits) -> Float[np.ndarray, "2 4"]:
    """The means and sigmas of some divisions, drawn towards the prior."""
    count = len(found) + _PRIOR_COUNT
    mean = found.sum(0) / count * [0, 1, 0, 1]
    squares = ((found - mean) ** 2).sum(0) + _PRIOR_COUNT * _PRIOR_SIGMAS**2
    return np.stack([mean, np.sqrt(squares / count)])


def division_cost(
    model: Model, rates: Rates, tracklets: Tracklets, families: Families
) -> Float[np.ndarray, " divisions"]:
    """Daughters appear together, look alike, and lie as this video's other daughters do."""
    linking, tails, (mean, sigma) = model.linking, model.linking.link_tails, rates.split
    head, found = tracklets.head, splits(tracklets, families)
    drift, log_apart = found.T[:2]
    gaps = [head.tick[each] - tracklets.tail.tick[families.mother] for each in families[1:]]
    variance = model.motion.variance(np.maximum(*gaps), np.zeros(1), np.zeros(1))
    # Areas are weighed as in a link. The distance apart is a density in the plane, in either order.
    unit = np.log(sigma[1:].prod() / linking.area_sigma**2 * np.sqrt(2 * np.pi) * np.pi)
    alike = likeness(model, rates, (head, families.first), (head, families.second))
    return (
        linking.division_cost
        - np.log(rates.dividing)
        + surprisal(drift**2, variance + sigma[0] ** 2 / 2, tails)
        + student((found - mean)[:, 1:] / sigma[1:], tails).sum(1)
        + (unit + 2 * log_apart)
        + sum(gap_surprisal(model, rates, gap) for gap in gaps)
        + linking.stagger_cost * (gaps[0] != gaps[1])
        - linking.appearance_trust * np.log(alike)
    )


def too_brief(model: Model, tracklets: Tracklets, frames: int) -> Bool[np.ndarray, " tracklets"]:
    """Those that end in plain sight, long before this video's objects usually do."""
    usual = np.quantile(tracklets.rows, 0.5, weights=tracklets.rows, method="inverted_cdf")
    watched = (tracklets.tail.tick < frames - 1) & ~tracklets.tail.cut_off
    return watched & (tracklets.rows < model.linking.shortest_life * usual)
