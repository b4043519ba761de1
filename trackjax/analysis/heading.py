"""Telling head from tail. The head is the end that usually leads, and its looks are learned.

Each row's odds that its `axis` points to the head come from its mask's cues and from its own move.
A body seldom turns round between two frames, so the best choice along a track is found as in
Viterbi's algorithm, which for two states is a recursion of clipped log odds.
"""

import numpy as np
from jaxtyping import Bool, Float

Rows = Float[np.ndarray, " rows"]
Cues = Float[np.ndarray, "rows cues"]
Tally = Float[np.ndarray, "*rows 3 cues"]

_CLEAR_MOVE = 0.1
"""A move of this share of the body's length in a frame counts in full."""
_MOST_FROM_LOOKS = 2.0
"""The log odds that one frame's looks can give. Its move can give 1."""
_TURN_COST = 50.0
"""The log odds against a long body's turning round between two frames. They are high, since looks
that mislead do so for many frames together."""
_LONG = 0.3
"""The elongation from which an axis is sure."""


def leading(advance: Rows) -> Rows:
    """From -1 to 1: how clearly a move along the axis, in lengths a frame, shows its direction."""
    clear = np.nan_to_num(advance / _CLEAR_MOVE).clip(-1, 1)
    return clear * np.abs(clear)  # so that jitter counts for little


def tally(cues: Cues, lead: Rows) -> Tally:
    """Each row's part in the sums from which `odds` learns."""
    cues, weight = np.nan_to_num(cues), np.abs(lead)[:, None]
    return np.stack([weight + 0 * cues, lead[:, None] * cues, weight * cues**2], 1)


def odds(cues: Cues, lead: Rows, sums: Tally) -> Rows:
    """Each row's own log odds. Each cue of a leading end is taken as an independent Gaussian."""
    weight, total, squares = np.moveaxis(sums, -2, 0)
    mean = total / (weight + 1)  # which is near 0 until something has moved
    variance = squares / (weight + 1) - mean**2 + 1e-4
    looks = (np.nan_to_num(cues) * mean / variance).sum(1)
    return looks.clip(-_MOST_FROM_LOOKS, _MOST_FROM_LOOKS) + lead


def couplings(axis: Rows, elongation: Rows, follows: Bool[np.ndarray, " rows"]) -> Rows:
    """The log odds that a row's axis points as that of the row before, if it `follows` that."""
    agreement, sure = np.cos(axis - np.roll(axis, 1)), np.minimum(elongation / _LONG, 1)
    return _TURN_COST * agreement**3 * np.minimum(sure, np.roll(sure, 1)) * follows


def carry(own: Rows, coupling: Rows) -> Rows:
    """Each row's log odds, given the rows before it."""
    beliefs, belief = [], 0.0
    for evidence, bond in zip(own.tolist(), coupling.tolist(), strict=True):
        held = max(-abs(bond), min(abs(bond), belief))
        beliefs.append(belief := evidence + (held if bond > 0 else -held))
    return np.array(beliefs)


def hindsight(own: Rows, coupling: Rows) -> Rows:
    """What the rows after each add to its log odds."""
    return carry(own[::-1], np.roll(coupling[::-1], 1))[::-1] - own
