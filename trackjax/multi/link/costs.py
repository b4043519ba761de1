"""What a link, a division, a birth, a death and a false track each cost, in nats."""

import dataclasses
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy
from jaxtyping import Float

from trackjax.multi.link import embedding, examples, motion
from trackjax.multi.link.embedding import Embedding
from trackjax.multi.link.motion import Motion, misfit, surprisal
from trackjax.multi.link.pieces import End, Memory, Pieces, from_rows, state, take
from trackjax.multi.link.settings import Linking

_MEMORIES = (1.0, 3.0, 8.0)
"""Those that are tried for velocities, in frames."""
_MANY = 1000
"""Pieces that are worth another thread."""
_NEIGHBOURS = 8
"""The starts that are considered for each end, at each scale of gap."""
_SPLIT, _IMAGINED = np.array([0.5, 0.6, 0.5, 1.0]), 4
"""The sigmas of `Splits` before any is seen, and how many divisions that is worth."""

Splits = Float[np.ndarray, "divisions 4"]
"""How far the daughters' middle is from their mother, and the logs of the distance between them,
of the ratio of their areas, and of that of both to her usual one."""
Traits = Float[np.ndarray, "links 2"]
"""Whether each link spans a gap, and the probability that appearance changed across it."""


@dataclasses.dataclass(frozen=True)
class Model:
    """What was learned from a video's tracklets."""

    linking: Linking
    frame_size: tuple[int, int]
    memory: Memory
    motion: Motion
    embedding: Embedding
    usual_score: float


class Rates(NamedTuple):
    """How often each thing befalls this video's tracklets. They are counted from a solution."""

    births: np.ndarray
    """In the whole video: away from the picture's edge, and at it."""
    dying: np.ndarray
    """The share of tracklets' ends that are deaths, in the same two places."""
    false: float
    """False tracks in the whole video."""
    dividing: float
    """The share of tracklets' ends that are divisions."""
    split: Float[np.ndarray, "2 4"]
    """The means and sigmas of their `Splits`."""
    missing: float
    """The share of links that span a gap."""
    changing: float
    """The share of links across which appearance says nothing, as when a cell rounds up."""


def learn(sample: pd.DataFrame, linking: Linking, frame_size: tuple[int, int]) -> Model:
    """Fits motion and appearance to a sample of raw rows."""
    sample = sample[~sample["shared"].astype(bool) | sample["shared"].all()]
    track = np.where(sample["id"] > 0, sample["id"], -sample["tracklet"])
    order = np.lexsort((sample["tick"], track))
    rows = from_rows(sample.iloc[order], frame_size)
    cuts = examples.cut(rows, track[order])
    # The descriptors are most of the work, and motion needs none of them.
    plain = rows.head._replace(sums=rows.head.sums._replace(looks=rows.totals[:, :0]))

    def fit_motion(frames: float) -> tuple[float, Memory, Motion]:
        memory, source = Memory(frames, linking.appearance_memory), Pieces(plain, plain, *rows[2:])
        before = examples.ends(source, cuts.before, memory, tail=True)
        after = examples.ends(source, cuts.after, memory, tail=False)
        fitted, cost = motion.fit(state(before), state(after), after.tick - before.tick)
        return cost, memory, fitted

    _, memory, moving = min(map(fit_motion, _MEMORIES))
    cuts = take(cuts, (cuts.other[:, 0] >= 0) & (linking.appearance_trust > 0))
    sides = (examples.ends(rows, side, memory, side is cuts.before) for side in cuts)
    moving = moving._replace(tails=min(moving.tails, linking.link_tails))
    scores = sample.loc[sample["confidence"] > 0, "confidence"]
    usual_score = scores.median() if len(scores) else 1.0
    return Model(linking, frame_size, memory, moving, embedding.fit(*sides), usual_score)


def candidates(model: Model, pieces: Pieces) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of an end and a later start in its region: the nearest, at every scale of gap."""
    before, after = state(pieces.tail), state(pieces.head)
    count, size = len(pieces.region), np.median(before.size)
    span = pieces.head.tick.max() - pieces.tail.tick.min()
    pairs = [np.zeros(0, int)]
    for scale in 4.0 ** np.arange(np.ceil(np.log(max(span, 1)) / np.log(4)) + 1):
        # Gaps of about this scale are as far apart as the places that they allow.
        reach = size * (1 + 3 * np.sqrt(model.motion.variance(scale, np.zeros(1), np.zeros(1))))
        pace, apart = 2 * reach / scale, 1e3 * (reach + max(model.frame_size)) * pieces.region
        starts = np.c_[after.place.real, after.place.imag, pace * pieces.head.tick, apart]
        ahead = before.place + before.known * before.velocity * model.motion.carried(scale)
        ends = np.c_[ahead.real, ahead.imag, pace * (pieces.tail.tick + scale), apart]
        ranks, threads = range(1, min(_NEIGHBOURS, count) + 1), min(1 + count // _MANY, 4)
        later = scipy.spatial.KDTree(starts).query(ends, ranks, workers=threads)[1]
        possible = pieces.head.tick[later] > pieces.tail.tick[:, None]
        possible &= pieces.region[later] == pieces.region[:, None]
        pairs.append((np.arange(count)[:, None] * count + later)[possible])
    return np.divmod(distinct(*pairs), count)


def distinct(*numbers: np.ndarray) -> np.ndarray:
    """`np.unique` of several arrays of indices. It would hash them, which is many times slower."""
    ordered = np.sort(np.concatenate(numbers))
    return ordered[np.diff(ordered, prepend=-1) > 0]


def moves(
    model: Model, pieces: Pieces, earlier: np.ndarray, later: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Each link's gap, the squared error of its move, its variance, and the ends' part in that."""
    linking, tail, head = model.linking, pieces.tail, pieces.head
    gap = np.maximum(head.tick[later] - tail.tick[earlier], 1)
    error, variance = misfit(
        model.motion, take(state(tail), earlier), take(state(head), later), gap
    )
    shared = tail.shared[earlier] | head.shared[later]
    hidden = (gap > 1) * (tail.dwindled[earlier] + head.dwindled[later])
    ends = (
        linking.slack**2 + (linking.hidden_slack * hidden) ** 2 + shared * linking.shared_slack**2
    )
    return gap, error, variance + ends, ends


def links(
    model: Model, rates: Rates, pieces: Pieces, earlier: np.ndarray, later: np.ndarray
) -> tuple[np.ndarray, Traits]:
    """The cost of each link, and what it would add to the counts behind `rates`."""
    linking, tail, head = model.linking, pieces.tail, pieces.head
    gap, error, variance, _ = moves(model, pieces, earlier, later)
    growth = state(head).log_area[later] - state(tail).log_area[earlier]
    alike = _likeness(model, rates, (tail, earlier), (head, later))
    outside = (gap > 2) * (1.0 * tail.cut_off[earlier] + head.cut_off[later])
    cost = (
        surprisal(error, variance, model.motion.tails)
        + _gap_cost(linking, rates, gap)
        + _student(growth / linking.area_sigma, linking.link_tails)
        - linking.appearance_trust * np.log(alike)
        + linking.return_cost * outside
    )
    return cost, np.c_[gap > 1, rates.changing / alike]


def splits(pieces: Pieces, mother: np.ndarray, first: np.ndarray, second: np.ndarray) -> Splits:
    heads = state(pieces.head)
    before, one, other = take(state(pieces.tail), mother), take(heads, first), take(heads, second)
    return np.c_[
        abs((one.place + other.place) / 2 - before.place) / before.size,
        np.log(abs(one.place - other.place) / before.size + 1e-3),
        one.log_area - other.log_area,
        np.log((one.size**2 + other.size**2) / take(pieces.tail, mother).usual_size ** 2),
    ]


def usual_split(found: Splits) -> Float[np.ndarray, "2 4"]:
    """The means and sigmas of some divisions and a few imagined ones."""
    count = len(found) + _IMAGINED
    mean = found.sum(0) / count * [0, 1, 0, 1]
    return np.stack([mean, np.sqrt((((found - mean) ** 2).sum(0) + _IMAGINED * _SPLIT**2) / count)])


def divisions(
    model: Model,
    rates: Rates,
    pieces: Pieces,
    mother: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
) -> np.ndarray:
    """Daughters appear together, look alike, and lie as this video's other daughters do."""
    linking, tails, (mean, sigma) = model.linking, model.linking.link_tails, rates.split
    found = splits(pieces, mother, first, second)
    drift, log_apart = found.T[:2]
    gaps = [pieces.head.tick[each] - pieces.tail.tick[mother] for each in (first, second)]
    variance = model.motion.variance(np.maximum(*gaps), np.zeros(1), np.zeros(1))
    # Areas are weighed as in a link. The distance apart is a density in the plane, in either order.
    unit = np.log(sigma[1:].prod() / linking.area_sigma**2 * np.sqrt(2 * np.pi) * np.pi)
    alike = _likeness(model, rates, (pieces.head, first), (pieces.head, second))
    return (
        linking.division_cost
        - np.log(rates.dividing)
        + surprisal(drift**2, variance + sigma[0] ** 2 / 2, tails)
        + _student((found - mean)[:, 1:] / sigma[1:], tails).sum(1)
        + (unit + 2 * log_apart)
        + sum(_gap_cost(linking, rates, gap) for gap in gaps)
        + linking.stagger_cost * (gaps[0] != gaps[1])
        - linking.appearance_trust * np.log(alike)
    )


def too_brief(model: Model, pieces: Pieces, frames: int) -> np.ndarray:
    """The pieces that end in plain sight, long before this video's objects usually do."""
    usual = np.quantile(pieces.rows, 0.5, weights=pieces.rows, method="inverted_cdf")
    watched = (pieces.tail.tick < frames - 1) & ~pieces.tail.cut_off
    return watched & (pieces.rows < model.linking.shortest_life * usual)


def fates(
    model: Model, rates: Rates, pieces: Pieces, frames: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The costs of each piece's being born, dying and being false."""
    linking, head, tail = model.linking, pieces.head, pieces.tail
    width, height = model.frame_size
    area, rim = width * height / head.size**2, 2 * (width + height) / head.size
    rate = rates.births[0] / area + head.at_edge * rates.births[1] / rim
    # An object may also have been there, unseen, since before the first frame or past the last.
    crowd = pieces.rows.sum() / frames / area
    birth = -np.log(rate / frames + crowd * (head.tick + 1.0) ** -linking.gap_power)
    dying = rates.dying[tail.at_edge.astype(int)]
    death = -np.log(np.minimum(dying + (1.0 * frames - tail.tick) ** -linking.gap_power, 1))
    unseen = np.minimum(tail.tick - head.tick + 1 - pieces.rows, pieces.rows)
    least = linking.false_score + linking.satellite_score * pieces.accompanied**4
    support = pieces.score / model.usual_score - least * pieces.detected
    support -= linking.miss_weight * unseen
    false = linking.score_weight * support - np.log(rates.false / frames / area)
    false = np.minimum(false, birth + death + support - linking.least_support)
    return birth, death, np.where(pieces.seeded | linking.keep_all, np.inf, false)


def _likeness(model: Model, rates: Rates, *ends: tuple[End, np.ndarray]) -> np.ndarray:
    """The odds that pairs of ends are alike, unless their looks have changed."""
    looks = (take(model.embedding.embed(end), index) for end, index in ends)
    alike = np.minimum(model.embedding.log_odds(*looks), model.linking.appearance_limit)
    return rates.changing + (1 - rates.changing) * np.exp(alike)


def _gap_cost(linking: Linking, rates: Rates, gap: np.ndarray) -> np.ndarray:
    power = linking.gap_power
    longer = rates.missing * (1.0 * gap) ** -power / scipy.special.zeta(power, 2)
    return -np.log(np.where(gap == 1, 1 - rates.missing, longer))


def _student(sigmas: np.ndarray, tails: float) -> np.ndarray:
    return (tails + 1) / 2 * np.log1p(sigmas**2 / tails)
