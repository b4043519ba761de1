"""A run's check of its own result, in sentences that say what to do next."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from trackjax.multi.link.signs import Outcome, RawSigns

# The limits of the signs.
_UNEXPLAINED, _JUMPS, _WEAKNESS = 0.3, 0.15, 0.53
_LEAST_CHANCE, _MOST_SPREAD = 0.42, 0.6
_OTHER_SIZE, _OTHER_CONTRAST = 1.6, 2.2
_GROWTH, _STILL = 3.0, 0.05
_MARK = "mark three objects in `trackjax review` and learn again"


class Signs(NamedTuple):
    """The numbers that the doubts rest on."""

    unexplained: float
    """Of all difference from the background, the share that no detection covers."""
    jumps: float
    """The share of steps in which an object's area jumps."""
    weakness: float
    """1 less the mean score."""
    growth: float
    """The area of the last frame's boxes over that of the first's."""
    widest_range: float
    """Of any track's path, in its own size."""
    size_ratio: float
    """The tracked boxes' size over that of the detector's examples."""
    contrast_ratio: float
    """This video's contrast over that of the detector's examples."""
    example_chance: float
    example_spread: float
    """The deviation of the examples' log size."""


def report(seen: RawSigns, outcome: Outcome, facts: dict[str, Any]) -> dict[str, Any]:
    """What run.json says, given the calibration's `facts`."""
    signs, found = _measure(seen, outcome, facts), list[tuple[str, list[int]]]()
    if facts.get("examples"):  # a user's own detections are not ours to doubt
        found += [*_of_the_detector(signs), *_of_the_tracks(signs, seen, outcome)]
    if frames := seen.jolts.frames:
        named = " and ".join(f"frame {frame}" for frame in frames)
        cause = f"All objects jump together at {named}, as when a stage or a dish is moved."
        found.append((f"{cause} That counts as travel: track each part with --frames.", frames))
    return {
        "signs": {name: round(float(value), 3) for name, value in signs._asdict().items()},
        "doubts": [sentence for sentence, _ in found],
        "doubt_frames": [frames for _, frames in found],
    }


def _measure(seen: RawSigns, outcome: Outcome, facts: dict[str, Any]) -> Signs:
    rows, learned_size = outcome.weakness.whole, facts.get("example_size")
    return Signs(
        seen.unexplained.value,
        seen.jumps.value,
        outcome.weakness.value,
        outcome.last_area / outcome.first_area if outcome.first_area else 1,
        outcome.ranges.max(initial=0),
        np.exp(outcome.log_area / 2 / rows) / learned_size if rows and learned_size else 1,
        facts.get("contrast_ratio") or 1,
        facts.get("example_chance") or 1,
        facts.get("example_spread") or 0,
    )


def _of_the_detector(signs: Signs) -> Iterator[tuple[str, list[int]]]:
    if signs.example_chance < _LEAST_CHANCE or signs.example_spread > _MOST_SPREAD:
        cause = "The examples are unlike whole objects, or unlike each other."
        yield f"{cause} If examples.png shows parts or groups, {_MARK}.", []
    if abs(np.log(signs.contrast_ratio)) > np.log(_OTHER_CONTRAST):
        cause = "The detector was learned on things much bolder or fainter than what moves here."
        yield f"{cause} Learn from this video, without --detector, or {_MARK}.", []
    if abs(np.log(signs.size_ratio)) > np.log(_OTHER_SIZE):
        cause = f"What was tracked is {signs.size_ratio:.1f} times the size of the examples."
        yield f"{cause} Learn from this video, without --detector, or {_MARK}.", []


def _of_the_tracks(
    signs: Signs, seen: RawSigns, outcome: Outcome
) -> Iterator[tuple[str, list[int]]]:
    if signs.unexplained > _UNEXPLAINED:
        cause = f"{signs.unexplained:.0%} of what moves was not detected."
        yield f"{cause} If objects are missed, {_MARK}.", seen.unexplained.frames
    if signs.jumps > _JUMPS:
        cause = f"Areas jump in {signs.jumps:.0%} of steps, so parts or groups may be tracked."
        yield f"{cause} Watch the overlay; if so, {_MARK}.", seen.jumps.frames
    if signs.weakness > _WEAKNESS:
        cause = "The detector is unsure of most of what was tracked."
        yield f"{cause} Watch the overlay; if it is wrong, {_MARK}.", outcome.weakness.frames
    if signs.growth > _GROWTH and outcome.stays and not outcome.divided:
        cause = f"The tracked area grows {signs.growth:.0f}-fold, and nothing divides."
        yield f"{cause} If this is a colony, give --divide, or mark single cells.", []
    if 0 < signs.widest_range < _STILL:
        yield "Nothing that was tracked moves. If these are spots or marks, ignore the tracks.", []
