"""Identifying the individuals of a closed population by appearance, so that no swap lasts.

A link compares two ends, and one wrong link in a long video spoils all that follows. Here each
tracklet is compared with what every individual looks like over the whole video.
"""

import numpy as np
import scipy
from jaxtyping import Float, Int

from trackjax.multi.link import embedding
from trackjax.multi.link.model import Model
from trackjax.multi.link.solver import NONE, Tracks
from trackjax.multi.link.tracklets import Tracklets, merge, take

_MOST_INDIVIDUALS = 100
_LEAST_EXAMPLES = 100
"""Clear tracklets. Fewer do not show how an individual's appearance varies."""
_EXAMPLES_A_TRACK = 5
"""With fewer, objects come and go about as often as they meet."""
_CLOSED = 0.9
"""The share of frames in which a closed population has its usual number of tracks."""
_ROUNDS = 4
_UNLIKELY = 12.0
"""The most nats by which a tracklet's second choice may be worse than its first."""

Odds = Float[np.ndarray, "tracklets individuals"]
"""Logs."""


def identify(model: Model, tracklets: Tracklets, tracks: Tracks) -> tuple[Tracks, int]:
    """The tracks with one for each individual, in the regions where appearance can tell them apart.

    Also returns the number of those individuals.
    """
    linking, track, false = model.linking, tracks.track.copy(), tracks.false[tracks.track]
    if (tracks.mother != NONE).any() or not linking.appearance_trust:
        return tracks, 0
    order, known = np.lexsort((tracklets.head.tick, track)), 0
    for region in np.unique(tracklets.region):
        here = order[~false[order] & (tracklets.region[order] == region)]
        if (name := _names(model, take(tracklets, here), track[here])) is not None:
            named = name != NONE
            # A track that is mostly no one is a visitor. What is left of the others is tangles.
            visitor = (
                np.bincount(track[here], tracklets.rows[here] * (0.5 - named))[track[here]] > 0
            )
            false[here] = ~named & ~visitor & (not linking.keep_all)
            track[here] = np.where(named & ~visitor, track.max() + 1 + name, track[here])
            known += len(np.unique(name[named]))
    track = np.unique(track, return_inverse=True)[1]
    mother, dropped = np.full(track.max() + 1, NONE), np.bincount(track, ~false) == 0
    return Tracks(
        merge(tracklets, track, model.memory), track, mother, dropped, tracks.rates
    ), known


def _names(model: Model, tracklets: Tracklets, track: np.ndarray) -> np.ndarray | None:
    """Each tracklet's individual, if appearance can tell. They are sorted by track and time."""
    linking, first, last = model.linking, tracklets.head.tick, tracklets.tail.tick
    sums = tracklets.head.sums.appearance + tracklets.tail.sums.appearance
    rows, descriptors = sums[:, 0] / 2, sums[:, 2:] / np.maximum(sums[:, :1], 1e-9)
    clear = rows >= linking.clear_rows
    if clear.sum() < max(_LEAST_EXAMPLES, _EXAMPLES_A_TRACK * len(np.unique(track[clear]))):
        return None
    firsts = _best_moment(first, last, rows, track)
    if not 1 < len(firsts) <= _MOST_INDIVIDUALS:
        return None
    steps = np.diff(descriptors[clear], axis=0)[np.diff(track[clear]) == 0]
    templates, scatter = descriptors[firsts], embedding.scatter(steps)
    for _ in range(_ROUNDS):
        evidence = _likeness(descriptors, templates, scatter) * (rows / (rows + 2))[:, None]
        belief = _along_tracks(evidence, track, linking.swap_share)
        weights = np.exp(belief) * rows[:, None] + 1e-9
        templates = weights.T @ descriptors / weights.sum(0)[:, None]
        scatter = embedding.scatter((descriptors - templates[belief.argmax(1)])[clear])
    name = _exclusive(belief, first, last)
    agreed = np.average(evidence.argmax(1)[clear] == name[clear], weights=tracklets.rows[clear])
    return name if agreed >= linking.least_recognised else None


def _best_moment(
    first: np.ndarray, last: np.ndarray, rows: np.ndarray, track: np.ndarray
) -> Int[np.ndarray, " individuals"]:
    """The tracklets of the moment at which all are seen best, or none if their number varies."""

    def total(first: np.ndarray, last: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        length = last.max() + 2
        return np.cumsum(np.bincount(first, values, length) - np.bincount(last + 1, values, length))

    opens = np.diff(track, prepend=NONE) != 0
    frames = np.bincount(total(first[opens], last[np.roll(opens, -1)])[first.min() : -1])
    usual = frames.argmax()
    moment = np.argmax(total(first, last, np.log1p(rows)) * (total(first, last) == usual))
    return np.flatnonzero(
        (first <= moment) & (moment <= last) & (frames[usual] > _CLOSED * frames.sum())
    )


def _likeness(descriptors: np.ndarray, templates: np.ndarray, scatter: np.ndarray) -> Odds:
    """Under a Student t, so that a tracklet that is unlike everyone speaks for no one."""
    features = len(scatter)
    whiten = np.linalg.cholesky(np.linalg.inv(scatter + 1e-8 * np.eye(features)))
    distances = scipy.spatial.distance.cdist(
        descriptors @ whiten, templates @ whiten, "sqeuclidean"
    )
    return -(features + 1) / 2 * np.log1p(distances)


def _along_tracks(evidence: Odds, track: np.ndarray, swap: float) -> Odds:
    """The posteriors of a hidden Markov model, in which a track seldom changes its individual."""
    count = evidence.shape[1]
    seen = scipy.special.softmax(evidence, 1)

    def expected(seen: np.ndarray, track: np.ndarray) -> np.ndarray:
        prior = np.full(seen.shape, 1 / count)
        for index in np.flatnonzero(np.diff(track) == 0):
            joint = prior[index] * seen[index]
            prior[index + 1] = (1 - swap) / joint.sum() * joint + swap / count
        return np.log(prior)

    context = expected(seen, track) + expected(seen[::-1], track[::-1])[::-1]
    return scipy.special.log_softmax(evidence + context, 1)


def _exclusive(belief: Odds, first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """The surest tracklets choose first, and no individual is in two places at once."""
    ranked = -np.sort(-belief, 1)
    margin = belief - np.where(belief == ranked[:, :1], ranked[:, 1:2], ranked[:, :1])
    choices = np.argwhere(margin > -_UNLIKELY)
    name, busy = np.full(len(belief), NONE), np.zeros((belief.shape[1], last.max() + 1), bool)
    for tracklet, individual in choices[np.argsort(-margin[*choices.T], kind="stable")].tolist():
        frames = busy[individual, first[tracklet] : last[tracklet] + 1]
        if name[tracklet] == NONE and not frames.any():
            name[tracklet], frames[:] = individual, True
    return name
