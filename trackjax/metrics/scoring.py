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
from trackjax.io.runs.ctc import RESULT_TABLE, cell_truth_of, find_cell_truths, read_lineage
from trackjax.io.runs.result_files import ResultFile, find_cell_result, find_result
from trackjax.io.sequences import Sequence, find_annotated, find_sequences, is_data_set
from trackjax.io.text import legible
from trackjax.metrics.cells import NEEDS_EXTRA, average_cells, can_score_cells, score_cells
from trackjax.metrics.many import Counts, count_many, many_scores, pool
from trackjax.metrics.one import average_one, score_one
from trackjax.metrics.pairing import pair
from trackjax.metrics.paper import count_paper, motionless_grid, paper_scores
from trackjax.metrics.report import Scores

_ALL = slice(None)
_USUAL_IOU = 0.5
# The true rows that published OTB results cover, where they are not all of them.
_OTB_PUBLISHED = {"tiger1": slice(5, None), "board": slice(-1), "twinnings": slice(-1)}
_MOST_ADJACENT = 0.1
"""Truth is sparse if a smaller share of its labelled frames than this follow one another."""


def score(
    result: Path | str, truth: Path | str, iou: float = _USUAL_IOU, frames: slice = _ALL
) -> Scores:
    """The scores as fractions, under the keys that docs/reference/scoring.md lists.

    Args:
        result: A tracker's file, a run, or a folder of either.
        truth: An annotation file, a benchmark sequence, or a folder of sequences.
        iou: The least overlap of a match, if there are many objects.
        frames: The frames to score, counted from 0.
    """
    if not 0 < iou <= 1:
        raise InputError(f"--iou must be above 0 and at most 1, not {iou}")
    if frames.step is not None and frames.step < 1:
        raise InputError(f"the step of --frames must be at least 1, not {frames.step}")
    result = Path(result)
    sequences, data_set = _find_truth(Path(truth))
    alone = len(sequences) == 1
    kind = _kind(result, sequences, alone)
    if kind != "many" and iou != _USUAL_IOU:
        raise InputError("--iou is for many objects' boxes; these scores have their own thresholds")
    if kind == "cells":
        each = [_score_cells(result, sequence, alone, frames) for sequence in sequences]
        overall = average_cells(each)
    elif kind == "one":
        each = [_score_target(result, sequence, alone, frames) for sequence in sequences]
        overall = average_one(each)
    else:
        counted = [_count_objects(result, sequence, alone, frames, iou) for sequence in sequences]
        each = [
            _with_cells(_object_scores([counts], iou) | about, result, sequence, alone, frames)
            for (counts, about), sequence in zip(counted, sequences, strict=True)
        ]
        overall = _object_scores([counts for counts, _ in counted], iou) | average_cells(each)
    heading = {"name": legible(_name(result)), "kind": kind}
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
    if len({each["kind"] for each in scores}) > 1:
        raise InputError("only some of these results have boxes; give the ctc folder as the truth")
    if len({each["name"] for each in scores}) < len(scores):
        return [
            each | {"name": legible(str(path))} for each, path in zip(scores, results, strict=True)
        ]
    return scores


def _find_truth(truth: Path) -> tuple[list[Sequence], bool]:
    if (cells := find_cell_truths(truth))[0]:
        return cells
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


def _kind(result: Path, sequences: list[Sequence], alone: bool) -> str:
    """How the result is scored. A sequence without one is reported now, before the slow part."""
    cells = [find_cell_result(result, s, alone) if cell_truth_of(s) else None for s in sequences]
    if all(found and found.path.name == RESULT_TABLE for found in cells):
        return "cells"
    for sequence in sequences:
        if sequence.kind != "ctc":
            find_result(result, sequence, alone)
        elif not find_cell_result(result, sequence, alone):
            raise InputError(
                f"{result} has no label images for {sequence.name}: give a run made with "
                f"--save_masks, or a folder with {RESULT_TABLE} and mask000.tif on"
            )
    first = sequences[0]
    if first.kind == "ctc":
        return "cells"
    return "one" if first.has_one_target else "many"


def _score_cells(result: Path, sequence: Sequence, alone: bool, frames: slice) -> Scores:
    sequence = cell_truth_of(sequence) or sequence
    found = find_cell_result(result, sequence, alone)
    assert found is not None and sequence.truth is not None
    lineage, truth = read_lineage(found.path), read_lineage(sequence.truth)
    everything = range(max(truth.images, default=0) + 1)
    if (end := max(lineage.images, default=0) + 1) > everything.stop:
        raise InputError(
            f"{found.path.parent} spans {end} frames, but {sequence.truth.parent} has label images "
            f"for {len(truth.images)}"
        )
    covered = everything if found.frames is None else found.frames
    chosen = _choose(covered, everything[frames], sequence)
    return score_cells(lineage, truth, chosen) | _about(sequence, found, chosen, everything, [])


def _with_cells(
    scores: Scores, result: Path, sequence: Sequence, alone: bool, frames: slice
) -> Scores:
    """The scores of boxes, with the challenge's too if both sides have label images."""
    if not (cell_truth_of(sequence) and find_cell_result(result, sequence, alone)):
        return scores
    if not can_score_cells():
        return scores | {"notes": [*scores["notes"], NEEDS_EXTRA]}
    cells = _score_cells(result, sequence, alone, frames)
    return scores | {key: value for key, value in cells.items() if key not in scores}


def _score_target(result: Path, sequence: Sequence, alone: bool, frames: slice) -> Scores:
    assert sequence.truth is not None
    found = find_result(result, sequence, alone)
    boxes, truth = read_boxes(found.path), read_boxes(sequence.truth)
    if found.origin is not None:  # --box counts from 0, whatever the truth does
        boxes[:, :2] += sequence.origin - found.origin
    everything = range(len(truth))
    covered = everything if found.frames is None else found.frames
    if found.frames is None:
        published = _OTB_PUBLISHED.get(sequence.name.lower()) if sequence.kind == "otb" else None
        options = [everything[frames], everything[published or _ALL]]
        covered = next((option for option in options if len(option) == len(boxes)), covered)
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
    found = find_result(result, sequence, alone, oriented=bool(truth["angle_deg"].any()))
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
    boxes, notes = _labelled_only(_within(boxes, chosen), np.unique(truth["frame"]))
    truth = _within(truth, chosen)
    if not truth["scored"].any():
        raise InputError(f"{sequence.truth} has no box to score in frames {_spell(chosen)}")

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


def _labelled_only(boxes: pd.DataFrame, labelled: np.ndarray) -> tuple[pd.DataFrame, list[str]]:
    """The result less its boxes in the frames that sparse truth passes over, and what to say."""
    gaps, first, end = np.diff(labelled), labelled[0], labelled[-1] + 1
    if len(gaps) > 1 and np.mean(gaps == 1) < _MOST_ADJACENT:
        step = np.gcd.reduce(gaps)
        kept = boxes["frame"].isin(np.arange(first, end, step) if step > 1 else labelled)
        note = (
            f"the truth labels only one frame in {step}, so only those are scored, "
            f"as with --frames={first}:{end}:{step}"
            if step > 1
            else f"the truth labels only {len(labelled)} separate frames, so only those are scored"
        )
        return boxes[kept], [] if kept.all() else [note]
    outside = (boxes["frame"] < first) | (boxes["frame"] >= end)
    note = (
        f"boxes before or after all of the truth count as false ({outside.sum()}); "
        f"if those frames were not labelled, pass --frames={first}:{end}"
    )
    return boxes, [note] if outside.any() else []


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
    source = open_frames(sequence.frames, channel=0)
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
    return path.parent.name if path.stem in ("tracks", "boxes", "res_track") else result.stem


def _shared(values: Iterable[Any]) -> Any:
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None
