"""What the linker learns from a video: how its objects move and look, and what befalls them."""

import dataclasses
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from trackjax.multi.link import cuts, embedding, motion
from trackjax.multi.link.embedding import Embedding
from trackjax.multi.link.motion import Motion
from trackjax.multi.link.settings import Linking
from trackjax.multi.link.tracklets import Memory, Tracklets, from_rows, state, take

_MEMORIES = (1.0, 3.0, 8.0)
"""Those that are tried for velocities, in frames."""


@dataclasses.dataclass(frozen=True)
class Model:
    """What is learned once, from a sample of the raw rows."""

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
    """The means and sigmas of their `divisions.Splits`."""
    missing: float
    """The share of links that span a gap."""
    changing: float
    """The share of links across which appearance says nothing, as when a cell rounds up."""


def learn(sample: pd.DataFrame, linking: Linking, frame_size: tuple[int, int]) -> Model:
    """Fits motion and appearance to a `sample` of raw rows, from frames of `frame_size`."""
    sample = sample[~sample["shared"].astype(bool) | sample["shared"].all()]
    track = np.where(sample["id"] > 0, sample["id"], -sample["tracklet"])
    order = np.lexsort((sample["tick"], track))
    rows = from_rows(sample.iloc[order], frame_size)
    examples = cuts.cut(rows, track[order])
    memory, moving = _learn_motion(rows, examples, linking)

    examples = take(examples, (examples.other[:, 0] >= 0) & (linking.appearance_trust > 0))
    appearance = embedding.fit(
        cuts.ends(rows, examples.before, memory, tail=True),
        cuts.ends(rows, examples.after, memory, tail=False),
        cuts.ends(rows, examples.other, memory, tail=False),
    )
    scores = sample.loc[sample["confidence"] > 0, "confidence"]
    usual_score = scores.median() if len(scores) else 1.0
    return Model(linking, frame_size, memory, moving, appearance, usual_score)


def _learn_motion(rows: Tracklets, examples: cuts.Cuts, linking: Linking) -> tuple[Memory, Motion]:
    """The memory of velocities under which the examples are likeliest, and their motion."""
    # The descriptors are most of the work, and motion needs none of them.
    nothing = rows.totals[:, :0]
    plain = rows.head._replace(sums=rows.head.sums._replace(appearance=nothing))
    rows, fits = Tracklets(plain, plain, rows.region, nothing), []
    for frames in _MEMORIES:
        memory = Memory(frames, linking.appearance_memory)
        before = cuts.ends(rows, examples.before, memory, tail=True)
        after = cuts.ends(rows, examples.after, memory, tail=False)
        fitted, cost = motion.fit(state(before), state(after), after.tick - before.tick)
        fits.append((cost, memory, fitted))
    _, memory, fitted = min(fits)
    return memory, fitted._replace(tails=min(fitted.tails, linking.link_tails))
