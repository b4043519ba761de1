"""The Cell Tracking Challenge's DET, TRA, SEG and division F1, through py-ctcmetrics."""

import importlib.util
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trackjax.errors import InputError
from trackjax.io.footage.images import read_image
from trackjax.io.given.label_images import LabelImage, as_labels
from trackjax.io.runs.ctc import Lineage, numbered_images, unbroken_tracks

MEASURES = ("det", "tra", "seg", "division_f1")
NEEDS_EXTRA = "DET, TRA, SEG and division F1 need the ctc extra: pip install py-ctcmetrics"
_TOLERANCES = range(4)


class Matching(NamedTuple):
    """One frame's labels, and the pairs in which a result covers most of a true object."""

    truths: list[int]
    results: list[int]
    found: list[int]
    finders: list[int]
    iou: list[float]


def can_score_cells() -> bool:
    return importlib.util.find_spec("ctc_metrics") is not None


def score_cells(result: Lineage, truth: Lineage, frames: range) -> dict[str, Any]:
    """The challenge's measures over these frames; None for one that the truth cannot give."""
    if not can_score_cells():
        raise InputError(NEEDS_EXTRA)
    from ctc_metrics import metrics
    from ctc_metrics.utils.representations import count_acyclic_graph_correction_operations

    for lineage in (result, truth):
        if missing := [frame for frame in frames if frame not in lineage.images]:
            raise InputError(f"{lineage.table.parent} has no label image for frame {missing[0]}")
    marked = [_match_files(truth.images[frame], result.images[frame]) for frame in frames]
    truths, results, found, finders, _ = zip(*marked, strict=True)
    if len(frames) < 2 or not any(truths):
        raise InputError(f"{truth.table} needs an object, and two frames or more, to be scored on")
    true_tracks, truths, found = _tracks(truth, truths, found)
    tracks, results, finders = _tracks(result, results, finders)
    edits = count_acyclic_graph_correction_operations(
        true_tracks, tracks, truths, results, found, finders
    )
    divisions = [
        metrics.raw_division_metrics(tracks, true_tracks, found, finders, i) for i in _TOLERANCES
    ]
    outlines = numbered_images(truth.table.parent.parent / "SEG", "man_seg")
    outlined = [_match_files(outlines[f], result.images[f]) for f in frames if f in outlines]
    seg = [m.truths for m in outlined], [m.iou for m in outlined]
    hits, false, missed = divisions[0]
    return {
        "det": metrics.det(**edits),
        "tra": metrics.tra(**edits)[0],
        "seg": metrics.seg(*seg) if outlined else None,
        "division_f1": metrics.bc(hits, false, missed),
        "division_f1_curve": [metrics.bc(*counts) for counts in divisions],
        "true_divisions": hits + missed,
        "wrong_links": int(edits["ED"]),
        "missing_links": int(edits["EA"]),
    }


def average_cells(sequences: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """Each measure's mean over the sequences that have it, as the challenge averages them."""
    scored = [scores for scores in sequences if "det" in scores]
    known = {key: [s[key] for s in scored if s[key] is not None] for key in MEASURES if scored}
    return {key: float(np.mean(values)) if values else None for key, values in known.items()}


def match_labels(truth: LabelImage, result: LabelImage) -> Matching:
    """The challenge's rule: a result finds each true object of which it covers more than half."""
    (truths, true_areas), (results, areas) = (
        np.unique(image[image > 0], return_counts=True) for image in (truth, result)
    )
    both = (truth > 0) & (result > 0)
    pairs = np.searchsorted(truths, truth[both]) * len(results)
    pairs, shared = np.unique(pairs + np.searchsorted(results, result[both]), return_counts=True)
    row, column = np.divmod(pairs, len(results))
    iou = shared / (true_areas[row] + areas[column] - shared)
    most = 2 * shared > true_areas[row]
    parts = truths, results, truths[row[most]], results[column[most]], iou[most]
    return Matching(*(part.tolist() for part in parts))


def _match_files(truth: Path, result: Path) -> Matching:
    expected, given = (as_labels(read_image(path), str(path)) for path in (truth, result))
    if expected.shape != given.shape:
        sizes = ["{1}x{0}".format(*image.shape) for image in (given, expected)]
        raise InputError(f"{result} is {sizes[0]}, but {truth} is {sizes[1]}")
    return match_labels(expected, given)


def _tracks(lineage: Lineage, present: Any, matched: Any) -> tuple[np.ndarray, Any, Any]:
    """The table of unbroken tracks, and each frame's present and matched labels in its terms."""
    if unknown := set().union(*present) - lineage.parents.keys():
        raise InputError(f"{lineage.table} has no row for label {min(unknown)} of its images")
    try:
        tracks, labels = unbroken_tracks(present, lineage.parents)
    except InputError as error:
        raise InputError(f"{lineage.table}: {error}") from None
    matched = [[new[old] for old in olds] for new, olds in zip(labels, matched, strict=True)]
    return tracks, [sorted(new.values()) for new in labels], matched
