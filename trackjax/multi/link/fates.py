"""What a tracklet costs if it is not linked, in nats: a birth, a death, or its being false."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from trackjax.multi.link.model import Model, Rates
from trackjax.multi.link.tracklets import Tracklets


class Fates(NamedTuple):
    birth: Float[np.ndarray, " tracklets"]
    death: Float[np.ndarray, " tracklets"]
    false: Float[np.ndarray, " tracklets"]


def fate_costs(model: Model, rates: Rates, tracklets: Tracklets, frames: int) -> Fates:
    """The costs for each tracklet, in a video of so many `frames`."""
    linking, head, tail = model.linking, tracklets.head, tracklets.tail
    width, height = model.frame_size
    area, rim = width * height / head.size**2, 2 * (width + height) / head.size
    rate = rates.births[0] / area + head.at_edge * rates.births[1] / rim
    # An object may also have been there, unseen, since before the first frame or past the last.
    crowd = tracklets.rows.sum() / frames / area
    birth = -np.log(rate / frames + crowd * (head.tick + 1.0) ** -linking.gap_power)
    dying = rates.dying[tail.at_edge.astype(int)]
    death = -np.log(np.minimum(dying + (1.0 * frames - tail.tick) ** -linking.gap_power, 1))

    unseen = np.minimum(tail.tick - head.tick + 1 - tracklets.rows, tracklets.rows)
    support = tracklets.score / model.usual_score - linking.false_score * tracklets.detected
    support -= linking.miss_weight * unseen
    false = linking.score_weight * support - np.log(rates.false / frames / area)
    false = np.minimum(false, birth + death + support - linking.least_support)
    return Fates(birth, death, np.where(tracklets.seeded | linking.keep_all, np.inf, false))
