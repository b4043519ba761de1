"""The costs of a link, in nats. A cost maps some `Links` to a number for each."""

from collections.abc import Callable

import numpy as np
import scipy
from jaxtyping import Float

from trackjax.errors import InputError
from trackjax.multi.link.links import Links
from trackjax.multi.link.model import Model, Rates
from trackjax.multi.link.motion import surprisal

Costs = Float[np.ndarray, " links"]
_LIMIT = 1000.0
"""A user's cost counts for at most this, since the solver needs finite numbers."""


def motion_cost(links: Links) -> Costs:
    """Of the move, given the velocities at both ends."""
    model, moves = links.model, links.moves
    cost = surprisal(moves.squared_error, moves.variance, model.motion.tails)
    return model.linking.motion_weight * cost


def gap_cost(links: Links) -> Costs:
    """Of the frames in which the object went unseen."""
    return links.model.linking.gap_weight * gap_surprisal(links.model, links.rates, links.gap)


def area_cost(links: Links) -> Costs:
    """Of the change of area."""
    linking, (before, after) = links.model.linking, links.states
    growth = after.log_area[links.later] - before.log_area[links.earlier]
    return linking.area_weight * student(growth / linking.area_sigma, linking.link_tails)


def appearance_cost(links: Links) -> Costs:
    """Of the change of appearance. It is negative where the two ends look alike."""
    return -links.model.linking.appearance_trust * np.log(links.likeness)


def edge_cost(links: Links) -> Costs:
    """Of leaving the picture, or of coming back into it."""
    head, tail = links.tracklets.head, links.tracklets.tail
    ends_outside = tail.cut_off[links.earlier].astype(int) + head.cut_off[links.later]
    return links.model.linking.return_cost * ends_outside * (links.gap > 2)


def users_cost(links: Links) -> Costs:
    """The setting `link_cost`, checked."""
    costs = np.asarray(links.model.linking.link_cost(links), float)
    if costs.shape not in [(), (len(links),)]:
        raise InputError(
            f"link_cost must give a number for each of the {len(links)} links, "
            f"not an array of shape {costs.shape}"
        )
    if np.isnan(costs).any():
        raise InputError("link_cost gave NaN; give 0 for a link of which it knows nothing")
    return np.broadcast_to(costs.clip(-_LIMIT, _LIMIT), len(links))


COSTS: list[Callable[[Links], Costs]] = [
    motion_cost,
    gap_cost,
    area_cost,
    appearance_cost,
    edge_cost,
    users_cost,
]


def total_cost(links: Links) -> Costs:
    """The sum of all the costs."""
    if not len(links):
        return np.zeros(0)
    return np.sum([cost(links) for cost in COSTS], 0)


def gap_surprisal(model: Model, rates: Rates, gap: np.ndarray) -> np.ndarray:
    """Minus the log probability of each gap, under a power law."""
    power = model.linking.gap_power
    longer = rates.missing * gap.astype(float) ** -power / scipy.special.zeta(power, 2)
    return -np.log(np.where(gap == 1, 1 - rates.missing, longer))


def student(sigmas: np.ndarray, tails: float) -> np.ndarray:
    """Minus the log density of a Student t with `tails` degrees of freedom, from its peak."""
    return (tails + 1) / 2 * np.log1p(sigmas**2 / tails)
