"""Weighing whole tracks: a logistic regression tells spots, shadows and reflections from objects.

Each cue compares a track with the video's others, and is 0 for one that is like most of them. So
cells that all stay still, or animals that are all detected weakly, are never suspect.
"""

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from trackjax.multi.link.settings import Linking
from trackjax.multi.link.solver import NONE, Tracks

_STILL, _ROAMING = 0.02, 1.0
"""The deviations of a track's place, in its size, beyond which less or more says nothing new."""
_LONG = 128
"""A track of this many rows is not brief, however long the others are."""


def cues(tracks: Tracks) -> pd.DataFrame:
    """For each track, the logs of the factors by which it falls short of the others.

    Each column is named after the setting that weighs it.
    """
    summary = tracks.summary
    weights = summary.score * ~tracks.false + 1e-9

    def shortfall(values: np.ndarray, quantile: float, most: float) -> np.ndarray:
        usual = np.quantile(values, quantile, weights=weights, method="inverted_cdf")
        return np.log(usual / values).clip(0, most)

    score = summary.score / np.maximum(summary.detected, 1)
    size = (summary.head.usual_size + summary.tail.usual_size) / 2
    return pd.DataFrame(
        {
            "weak_weight": shortfall(np.maximum(score, 0.05), 0.75, most=1),
            # Against the smallest objects, since a video may have kinds of several sizes.
            "small_weight": shortfall(size, 0.1, most=1),
            "still_weight": shortfall(summary.roaming.clip(_STILL, _ROAMING), 0.75, most=4),
            "brief_weight": shortfall(np.minimum(summary.rows, _LONG), 0.5, most=4),
        }
    )


def suspicion(linking: Linking, tracks: Tracks) -> Float[np.ndarray, " tracks"]:
    """The weighted sum of each track's cues. Less `most_suspicion`, it is the log odds of false."""
    found = cues(tracks)
    return found.to_numpy() @ [getattr(linking, name) for name in found]


def find_false(linking: Linking, tracks: Tracks) -> Bool[np.ndarray, " tracks"]:
    """The tracks that are likelier false than not. What a user marked or what divides never is."""
    exempt = tracks.summary.seeded | (tracks.mother != NONE)
    exempt[tracks.mother[tracks.mother != NONE]] = True
    return (suspicion(linking, tracks) > linking.most_suspicion) & ~exempt
