"""The one-to-one choice of edges with the greatest gain, and how sure each choice is."""

from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Bool, Float, Int

_WINDOW, _OVERLAP = 3000, 1000
"""Rows that are solved together. The solver's time grows with the square of their number."""


class Edges(NamedTuple):
    """No pair is there twice."""

    row: Int[np.ndarray, " edges"]
    column: Int[np.ndarray, " edges"]
    gain: Float[np.ndarray, " edges"]


def match(edges: Edges) -> Bool[np.ndarray, " edges"]:
    """The chosen edges. Rows must be numbered in order of time, and may stay unmatched."""
    chosen = np.zeros(len(edges.row), bool)
    order = np.flatnonzero(edges.gain > 0)
    order = order[np.argsort(edges.row[order], kind="stable")]
    rank = np.unique(edges.row[order], return_inverse=True)[1]
    used = np.zeros(edges.column.max(initial=0) + 1, bool)
    for start in range(0, rank.max(initial=-1) + 1, _WINDOW):
        low, settled, high = np.searchsorted(rank, start + np.cumsum([0, _WINDOW, _OVERLAP]))
        free = low + np.flatnonzero(~used[edges.column[order[low:high]]])
        best = free[_solve(*(each[order[free]] for each in edges))]
        best = order[best[best < settled]]
        chosen[best], used[edges.column[best]] = True, True
    return chosen


def _solve(row: np.ndarray, column: np.ndarray, gain: np.ndarray) -> np.ndarray:
    if not len(row):
        return np.zeros(0, bool)
    row, column = (np.unique(each, return_inverse=True)[1] for each in (row, column))
    every = np.arange(row.max() + 1)
    # Whole numbers above zero: the solver takes zero for no edge, and may stall on near ties.
    costs = np.round(100 * (gain.max() - np.append(gain, 0 * every))) + 1
    places = np.append(row, every), np.append(column, column.max() + 1 + every)
    graph = scipy.sparse.csr_array((costs, tuple(each.astype(np.int32) for each in places)))
    return scipy.sparse.csgraph.min_weight_full_bipartite_matching(graph)[1][row] == column


def margins(edges: Edges, chosen: Bool[np.ndarray, " edges"]) -> Float[np.ndarray, " chosen"]:
    """What is lost, at the least, by giving up each chosen edge alone or in one exchange."""
    row, column, gain = edges
    count = max(row.max(initial=0), column.max(initial=0)) + 2
    # The last place stands for no partner.
    partner, owner = np.full((2, count), count - 1)
    partner[row[chosen]], owner[column[chosen]] = column[chosen], row[chosen]
    held = np.zeros(count)
    held[row[chosen]] = gain[chosen]
    rest = np.flatnonzero(~chosen & (gain > 0))
    asker, loser = row[rest], owner[column[rest]]
    table = scipy.sparse.csr_array((np.maximum(gain, 0), (row, column)), (count, count))
    consolation = table[loser, partner[asker]] if len(rest) else 0
    loss, least = held[asker] + held[loser] - gain[rest] - consolation, held.copy()
    np.minimum.at(least, asker, loss)
    np.minimum.at(least, loser, loss)
    return least[row[chosen]]
