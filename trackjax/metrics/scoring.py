"""Scoring a tracker's files against a sequence or a data set."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trackjax.errors import InputError
from trackjax.io.annotations import describe_truth, read_boxes, read_objects, read_target_boxes
from trackjax.io.frames import open_frames
from trackjax.io.result_files import ResultFile, find_result
from trackjax.io.sequences import Sequence, find_annotated, find_sequences, is_data_set
from trackjax.metrics.many import Counts, count_many, many_scores, pool
from trackjax.metrics.one import average_one, score_one
from trackjax.metrics.pairing import pair
from trackjax.metrics.paper import count_paper, motionless_grid, paper_scores
from trackjax.metrics.report import Scores

_ALL = slice(None)
_USUAL_IOU = 0.5


def score(
    result: Path | str, truth: Path | str, iou: float = _USUAL_IOU, frames: slice = _ALL
) -> Scores:
    """Scores a file, a run or a folder of either, as fractions; docs/scoring.md lists the keys."""
    if not 0 < iou <= 1:
        raise InputError(f"--iou must be above 0 and at most 1, not {iou}")
    if frames.step is not None and frames.step < 1:
        raise InputError(f"the step of --frames must be at least 1, not {frames.step}")
    result = Path(result)
    sequences, data_set = _find_truth(Path(truth))
    alone = len(sequences) == 1
    for sequence in sequences:  # so that a gap is reported before the slow part
        find_result(result, sequence, alone)
    if sequences[0].has_one_target:
        if iou != _USUAL_IOU:
            raise InputError("--iou is for many objects; one target is scored at every threshold")
        each = [_score_target(result, sequence, alone, frames) for sequence in sequences]
        overall = average_one(each)
    else:
        counted = [_count_objects(result, sequence, alone, frames, iou) for sequence in sequences]
        each = [_object_scores([counts], iou) | about for counts, about in counted]
        overall = _object_scores([counts for counts, _ in counted], iou)
    heading = {"name": _name(result), "kind": "one" if sequences[0].has_one_target else "many"}
    if not data_set:
        return heading | each[0]
    return {
        **heading,
        **overall,
        **{key: _shared(scores[key] for scores in each) for key in ("preset", "causal")},
        "synthetic": any(s["synthetic"] for s in each) or _shared(s["synthetic"] for s in each),
        "sequences": {scores["sequence"]: scores for scores in each},
    }


def score_sequence(result: Path, sequence: Sequence, iou: float = _USUAL_IOU) -> Scores:
    """The scores of one run on a sequence that has been found already."""
    if sequence.has_one_target:
        return _score_target(result, sequence, True, _ALL)
    counts, about = _count_objects(result, sequence, True, _ALL, iou)
    return _object_scores([counts], iou) | about


def score_several(
    results: list[Path], truth: Path, iou: float = _USUAL_IOU, frames: slice = _ALL
) -> list[Scores]:
    """Each result's scores, named by its path where a shorter name would be ambiguous."""
    results = list(dict.fromkeys(results))
    scores = [score(result, truth, iou, frames) for result in results]
    if len({each["name"] for each in scores}) < len(scores):
        return [each | {"name": str(path)} for each, path in zip(scores, results, strict=True)]
    return scores


def _find_truth(truth: Path) -> tuple[list[Sequence], bool]:
    if truth.is_file():
        return [find_annotated(truth) or describe_truth(truth)], False
    sequences = find_sequences(truth)
    for sequence in sequences:
        if sequence.truth is None:
            raise InputError(
                f"{truth}: {sequence.name} has no annotations, such as gt/gt.txt or groundtruth.txt"
            )
    if len({sequence.has_one_target for sequence in sequences}) > 1:
        raise InputError(f"{truth} mixes sequences of one target and of many; score them apart")
    return sequences, is_data_set(truth)


def _score_target(result: Path, sequence: Sequence, alone: bool, frames: slice) -> Scores:
    assert sequence.truth is not None
    found = find_result(result, sequence, alone)
    boxes, truth = read_boxes(found.path), read_boxes(sequence.truth)
    if found.origin is not None:  # --box counts from 0, whatever the truth does
        boxes[:, :2] += sequence.origin - found.origin
    everything = range(len(truth))
    covered = everything if found.frames is None else found.frames
    if found.frames is None and len(boxes) == len(everything[frames]):
        covered = everything[frames]
    if len(boxes) != len(covered) or (covered and covered[-1] not in everything):
        raise InputError(
            f"{found.path} has {len(boxes)} rows"
            + (f" for frames {_spell(covered)}" if found.frames else "")
            + f", but {sequence.truth} has {len(truth)}"
        )
    chosen = _choose(covered, everything[frames], sequence)
    aligned = np.full_like(truth, np.nan)
    aligned[covered] = boxes
    aligned[covered[0]] = truth[covered[0]]  # the toolkits count the given box as found
    rows, notes = np.array(chosen), []
    absent = np.isnan(read_target_boxes(sequence)[rows, 0])
    if absent.all():
        raise InputError(f"{sequence.truth} has no box in frames {_spell(chosen)}")
    if sequence.kind in ("vot", "got10k"):
        rows, treatment = rows[~absent], "left out"
    else:
        treatment = "counted as failures"
        if sequence.kind == "lasot":
            truth[rows[absent]] = np.nan
    if absent.any():
        notes.append(f"frames with no target are {treatment} ({absent.sum()})")
    about = _about(sequence, found, chosen, everything, notes)
    return score_one(aligned[rows], truth[rows]) | about


def _count_objects(
    result: Path, sequence: Sequence, alone: bool, frames: slice, iou: float
) -> tuple[dict[str, Counts], Scores]:
    assert sequence.truth is not None
    truth = read_objects(sequence.truth)
    oriented = sequence.kind == "neovision2" or bool(truth["angle_deg"].any())
    found = find_result(result, sequence, alone, oriented)
    boxes = read_objects(found.path)
    ends = [
        (sequence.truth, int(truth["frame"].to_numpy().max(initial=-1)) + 1),
        (found.path, int(boxes["frame"].to_numpy().max(initial=-1)) + 1),
        (found.path, found.frames[-1] + 1 if found.frames else 0),
    ]
    everything = range(sequence.length or max(end for _, end in ends))
    for path, end in ends:
        if end > everything.stop:
            raise InputError(
                f"{path} spans {end} frames, but {sequence.name} has {everything.stop}"
            )
    if not truth["scored"].any():
        raise InputError(f"{sequence.truth} has no box to score")
    covered = everything if found.frames is None else found.frames
    chosen = _choose(covered, everything[frames], sequence)
    truth, boxes = _within(truth, chosen), _within(boxes, chosen)
    if not truth["scored"].any():
        raise InputError(f"{sequence.truth} has no box to score in frames {_spell(chosen)}")

    notes = []
    if not truth["scored"].all():
        notes.append(f"true boxes marked as not scored are left out ({(~truth['scored']).sum()})")
    pairing = pair(boxes, truth)
    if not pairing.has_identities:
        notes.append("the truth or the result has no identities, so their scores are unavailable")
    size = _frame_size(sequence)
    if size is None:
        size = (
            (truth["cx"] + truth["width"] / 2).max(),
            (truth["cy"] + truth["height"] / 2).max(),
        )
        notes.append("the frame's size is unknown, so the grid spans the true boxes")
    counts = {
        "many": count_many(pairing, iou),
        "paper": count_paper(pairing),
        "grid": count_paper(pair(motionless_grid(truth, size), truth)),
    }
    return counts, _about(sequence, found, chosen, everything, notes)


def _object_scores(sequences: list[dict[str, Counts]], iou: float) -> Scores:
    many, paper, grid = (pool(s[name] for s in sequences) for name in ("many", "paper", "grid"))
    return {
        "iou": iou,
        **many_scores(many),
        "paper": paper_scores(paper),
        "grid": paper_scores(grid),
    }


def _frame_size(sequence: Sequence) -> tuple[float, float] | None:
    if sequence.size or sequence.frames is None:
        return sequence.size
    source = open_frames(sequence.frames)
    return source.width, source.height


def _choose(covered: range, wanted: range, sequence: Sequence) -> range:
    """The frames in both ranges."""
    start, stop = max(covered.start, wanted.start), min(covered.stop, wanted.stop)
    step = math.lcm(covered.step, wanted.step)
    for first in range(start, min(stop, start + step)):
        if first in covered and first in wanted:
            return range(first, stop, step)
    raise InputError(f"no frame of {sequence.name} to score; the result covers {_spell(covered)}")


def _within(table: pd.DataFrame, frames: range) -> pd.DataFrame:
    return table[np.array([frame in frames for frame in table["frame"].tolist()], bool)]


def _spell(frames: range) -> str:
    return f"{frames.start}:{frames.stop}" + (f":{frames.step}" if frames.step > 1 else "")


def _about(
    sequence: Sequence, found: ResultFile, chosen: range, everything: range, notes: list[str]
) -> Scores:
    if chosen != everything:
        notes = [f"scored on frames {_spell(chosen)} only, of {len(everything)}", *notes]
    return {
        "sequence": sequence.name,
        "frames": [chosen.start, chosen.stop, chosen.step],
        "preset": found.preset,
        "causal": found.causal,
        "synthetic": found.synthetic,
        "notes": notes,
    }


def _name(result: Path) -> str:
    path = result.resolve()
    if path.is_dir():
        return path.name
    return path.parent.name if path.stem in ("tracks", "boxes") else result.stem


def _shared(values: Iterable[Any]) -> Any:
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None
