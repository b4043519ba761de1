"""A small rendered arena with exact truth, and a tracker that is told its masks and makes mistakes.

Animals 1 and 2 pass each other, and the tracker swaps them there. Animal 3 walks back and forth
without turning, and is identity 4 after a gap. Identity 5 is a speck that is no animal.
"""

import dataclasses
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from trackjax import tracker
from trackjax.columns import BOX
from trackjax.interface import confirmed
from trackjax.io.scenes import herd_scene

COUNT, SIDE, SWAP, BREAK = 48, 160, 24, 30
_TIME = np.arange(COUNT)
_PACE = 40 + 1.5 * np.abs((_TIME + 12) % 24 - 12)
POSES = np.stack(
    [
        np.c_[30 + 2 * _TIME, 38 + 0.3 * _TIME, np.full(COUNT, np.arctan2(0.3, 2))],
        np.c_[126 - 2 * _TIME, 64 - 0.3 * _TIME, np.full(COUNT, np.arctan2(-0.3, -2))],
        np.c_[_PACE * 0.8 + 20, _PACE * 0.6 + 90, np.full(COUNT, np.arctan2(0.6, 0.8))],
    ],
    1,
)
SCENE = dataclasses.replace(herd_scene(3, COUNT, SIDE), motion=lambda: iter(POSES))


def masks(frame):
    y, x = np.indices((SIDE, SIDE)) + 0.5
    labels = np.zeros((SIDE, SIDE), np.int32)
    for number, ((cx, cy, heading), (long, short)) in enumerate(
        zip(POSES[frame], SCENE.sizes, strict=True), 1
    ):
        turned = (x - cx + 1j * (y - cy)) * np.exp(-1j * heading)
        labels[np.hypot(2 * turned.real / long, 2 * turned.imag / short) < 1] = number
    labels[100:106, 120:126] = 4 * (10 <= frame < 13)
    return labels


@dataclasses.dataclass(frozen=True)
class Spec:
    pass


class Hparams(NamedTuple):
    pass


def _calibrate(*_):
    boxes = SCENE.truth()[BOX].to_numpy(np.float32).reshape(COUNT, 3, 5)
    speck = np.float32([[123, 103, 6, 6, 0]])
    return tracker.Calibration(extras=lambda frame: (masks(frame), np.r_[boxes[frame], speck]))


def _update(spec, hparams, weights, state, frame):
    (labels, boxes), numbers = frame.extras, jnp.arange(1, 5)
    seen = (labels[..., None] == numbers).any((0, 1))
    return state, tracker.Output(boxes, jnp.ones(4), seen, numbers, labels=labels)


def _mistaken(raw, linking, calibration, options):
    def spoil(rows):
        rows = rows[(rows["id"] != 3) | (rows["frame"] != BREAK - 1)]
        true, frame = rows["id"], rows["frame"]
        cases = [(true < 3) & (frame >= SWAP), (true == 3) & (frame >= BREAK), true == 4]
        return confirmed(rows.assign(id=np.select(cases, [3 - true, 4, 5], true), filled=False))

    blocks = (spoil(confirmed(rows)) for rows in raw)
    return tracker.Linked(blocks)


TRACKER = tracker.Tracker(
    "track",
    "told",
    Spec(),
    Hparams(),
    lambda *_: jnp.zeros(()),
    _update,
    calibrate=_calibrate,
    link=_mistaken,
)
MENDS = f"frame,id,other_id,action\n{SWAP},1,2,swap\n{BREAK},3,4,join\n10,5,,delete\n"
