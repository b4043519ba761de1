"""Making tracks agree with a known number of objects."""

import numpy as np
import scipy
from jaxtyping import Bool, Int

from trackjax.multi.link.costs import total_cost
from trackjax.multi.link.links import Links
from trackjax.multi.link.model import Model, Rates
from trackjax.multi.link.solver import chains
from trackjax.multi.link.tracklets import Tracklets

_SUCCESSORS = 32
"""The later tracks, beyond two for each object, to which an identity may pass."""
_COST_WEIGHT = 0.1
"""The rows that a nat of a hand-over's cost is worth. Covering the video comes first."""
_STIRRING, _STILL_WEIGHT = 0.1, 0.2
"""A track that roams less than the first may be a spot, so its rows count for as little as the
second."""


def keep_best(
    model: Model, rates: Rates, tracks: Tracklets, objects: int
) -> tuple[Int[np.ndarray, " tracks"], Bool[np.ndarray, " tracks"]]:
    """The `objects` chains of tracks with the most support: each track's chain, and if it is kept.

    A track may take over from one that ends before it does. The rows that both have count once.
    """
    count, first, last = len(tracks.region), tracks.head.tick, tracks.tail.tick
    every, by_start = np.arange(count), np.argsort(first, kind="stable")
    nearby = np.arange(-2 * objects - 2, 2 * objects + _SUCCESSORS)
    place = np.searchsorted(first[by_start], last, "right")[:, None] + nearby
    earlier, offset = np.nonzero((place >= 0) & (place < count))
    later = by_start[place[earlier, offset]]
    overlap = np.maximum(last[earlier] - first[later] + 1, 0)
    shorter = np.minimum(*(last[each] - first[each] + 1 for each in (earlier, later)))
    possible = (2 * overlap < shorter) & (first[later] > first[earlier])
    possible &= tracks.region[earlier] == tracks.region[later]
    earlier, later, overlap = earlier[possible], later[possible], overlap[possible]

    support = tracks.score / model.usual_score + tracks.rows - tracks.detected
    support *= np.clip(tracks.roaming / _STIRRING, _STILL_WEIGHT, 1)
    support += tracks.seeded * tracks.rows.sum()
    density = (support / (last - first + 1))[later]
    links = Links(model, rates, tracks, earlier, later)
    handover = _COST_WEIGHT * np.maximum(total_cost(links), 1)
    # A flow of `objects` units, in which a track that is matched to itself is left out.
    sides = np.indices((objects, count)).reshape(2, -1)
    extra, track, spare = count + sides[0], sides[1], count + np.arange(objects)
    rows = np.concatenate([earlier, every, extra, track, spare])
    columns = np.concatenate([later, every, track, extra, spare])
    cost = np.concatenate([handover + overlap * density, support])
    cost = np.round(100 * np.pad(cost, (0, len(rows) - len(cost)))) + 1
    graph = scipy.sparse.csr_array((cost, (rows.astype(np.int32), columns.astype(np.int32))))
    following = scipy.sparse.csgraph.min_weight_full_bipartite_matching(graph)[1][:count]
    linked = (following < count) & (following != every)
    return chains(every[linked], following[linked], count), following != every
