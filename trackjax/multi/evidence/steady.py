"""Telling a user's detections that recur from frame to frame from those that come and go."""

import numpy as np
import scipy
from jaxtyping import Bool, Float, Int

_STEADY_FRAMES = 15
"""A detection is steady once it has recurred in so many frames, or in most of a shorter video's."""
_LEAST_PRESENCE = 0.8
_LONGEST_GAP = 2
_SIZE_RATIO = 1.5
_FEW_PAIRS = 10_000


def find_chains(
    frames: Int[np.ndarray, " all"],
    points: Float[np.ndarray, "all 2"],
    sizes: Float[np.ndarray, " all"],
    causal: bool,
) -> Int[np.ndarray, " all"]:
    """The number of the long chain of near neighbours that each detection is in, or 0.

    `frames` ascend. If `causal`, a chain counts only from the frame in which it has become long.
    """
    chain, count, first = np.arange(len(frames)) + 1, np.ones(len(frames)), frames.copy()
    ends, continued = np.zeros(0, int), np.zeros(len(frames), bool)
    for now in by_frame(frames):
        ends = ends[frames[now[0]] - frames[ends] <= _LONGEST_GAP + 1]
        earlier, later = _pair(ends, now, points, sizes)
        chain[later], first[later] = chain[earlier], first[earlier]
        count[later], continued[earlier] = count[earlier] + 1, True
        ends = np.concatenate([ends[~continued[ends]], now])
    needed = np.clip(_LEAST_PRESENCE * (np.ptp(frames) + 1), 3, _STEADY_FRAMES)
    steady = (count >= needed) & (count >= _LEAST_PRESENCE * (frames - first + 1))
    return chain * (steady if causal else np.isin(chain, chain[steady]))


def find_overshadowed(
    frames: Int[np.ndarray, " all"], boxes: Float[np.ndarray, "all 4"], scores: np.ndarray
) -> Bool[np.ndarray, " all"]:
    """Those that have their centre in a box of a higher score, or its centre in their own box."""
    overshadowed = np.zeros(len(frames), bool)
    for now in by_frame(frames):
        low, high = boxes[now, None, :2], boxes[now, None, 2:]
        centres = (low + high)[:, 0] / 2
        holds = ((low < centres) & (centres < high)).all(-1)
        overshadowed[now] = ((holds | holds.T) & (scores[now] > scores[now, None])).any(1)
    return overshadowed


def by_frame(frames: Int[np.ndarray, " all"]) -> list[np.ndarray]:
    """The indices of each frame's detections."""
    return np.split(np.arange(len(frames)), np.flatnonzero(np.diff(frames)) + 1)


def _pair(
    ends: np.ndarray, now: np.ndarray, points: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The pairs that are each other's nearest, are alike in size and lie within that size."""
    if not len(ends):
        return ends, ends
    distance, nearest = _nearest(points[now], points[ends])
    back = _nearest(points[ends[nearest]], points[now])[1]
    small, large = np.sort([sizes[ends[nearest]], sizes[now]], axis=0)
    paired = (now[back] == now) & (distance < large) & (large < _SIZE_RATIO * small)
    return ends[nearest[paired]], now[paired]


def _nearest(queries: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each query's distance to its nearest point, and that point's index."""
    if len(queries) * len(points) > _FEW_PAIRS:  # fewer do not repay building a tree
        return scipy.spatial.KDTree(points).query(queries)
    distances = scipy.spatial.distance.cdist(queries, points)
    return distances.min(1), distances.argmin(1)
