"""Keeping the filters that best tell annotated objects from their surroundings."""

import math
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from trackjax import settings
from trackjax.columns import BOX
from trackjax.errors import InputError
from trackjax.filters.bank import MAX_COUNT, FilterBank, join, split, to_grey
from trackjax.filters.health import find_dead
from trackjax.filters.selection import Spec, score_filters
from trackjax.filters.whitening import preprocess
from trackjax.io.annotations import read_objects, read_target_boxes
from trackjax.io.checks import open_sequence
from trackjax.io.frames import resize
from trackjax.io.sequences import Sequence, gather_sequences
from trackjax.io.weights.first_layers import read_candidates
from trackjax.io.weights.tensors import digest
from trackjax.training import bank_jobs

_VANISHED = 1e-3
"""A network's filter with this share of the strongest one's norm is only rounding noise."""


def select_filters(
    banks: Iterable[str | Path],
    data: str | Path | list[Sequence],
    out: Path,
    *,
    changes: Mapping[str, Any] | None = None,
    frames: slice = slice(None),
    scale: float = 1.0,
    overwrite: bool = False,
) -> pd.DataFrame:
    """Writes the best filters and a picture. Returns their bank, index, size and mean score."""
    (spec,) = settings.override(changes or {}, Spec())
    if frames.step is not None:
        settings.check_limits({"step": frames.step}, {"step": (1, math.inf)})
    banks = list(banks)
    bank_jobs.check_outputs(out, banks if isinstance(data, list) else [*banks, data], overwrite)
    annotated = [sequence for sequence in gather_sequences(data) if sequence.truth]
    where = ", ".join(s.name for s in data) if isinstance(data, list) else data
    if not annotated:
        raise InputError(f"{where} holds no annotated sequence")
    table, filters = _gather_candidates(spec, banks)
    candidates = join(filters)

    sequences, frames_each = bank_jobs.share_frames(annotated, spec.sample_frames)
    scores = [
        score
        for sequence in tqdm(sequences, "scoring", unit="sequence", disable=None, leave=False)
        for score in _score_objects(spec, candidates, sequence, frames_each, frames, scale)
        if np.isfinite(score).all()
    ]
    if not scores:
        raise InputError(f"{where} has no box with visible surroundings in the chosen frames")
    if not np.any(scores):
        raise InputError(f"the frames of {where} are blank round the boxes, so no filter is better")
    table["score"] = np.mean(scores, 0, float).round(6)
    kept = table.nlargest(spec.count, "score")

    record = {
        "command": "select-filters",
        "candidates": digest([candidates.filters]),
        "sequences": [sequence.name for sequence in sequences],
        "objects": len(scores),
        "settings": settings.as_dict(spec),
        "kept": kept.to_dict("records"),
    }
    bank_jobs.write_outputs(out, join([filters[row] for row in kept.index]), frames, scale, record)
    return kept.reset_index(drop=True)


def _gather_candidates(spec: Spec, names: list[str | Path]) -> tuple[pd.DataFrame, list]:
    """Every living filter of the banks, once, and a table of where each came from."""
    rows, filters, seen = [], [], set()
    for name in names:
        bank = read_candidates(name)
        bank = to_grey(bank) if spec.grey else bank
        dead = find_dead(bank, _VANISHED)
        for index, weights in enumerate(split(bank)):
            # A selected bank holds rescaled copies of its parents' filters.
            if not dead[index] and (mark := _direction(weights)) not in seen:
                seen.add(mark)
                rows.append({"bank": Path(name).name, "filter": index, "size": len(weights)})
                filters.append(weights)
    if len({weights.shape[-1] for weights in filters}) > 1:
        raise InputError("grey and RGB filters cannot share a bank; pass --set=grey=true")
    if len(filters) < spec.count:
        raise InputError(f"cannot keep {spec.count} of {len(filters)} filters; set a lower count")
    if len(filters) > MAX_COUNT:
        raise InputError(f"{len(filters)} candidate filters are past the limit of {MAX_COUNT}")
    return pd.DataFrame(rows), filters


def _direction(weights: np.ndarray) -> bytes:
    return np.round(100 * weights / np.abs(weights).max()).astype(np.int8).tobytes()


def _score_objects(
    spec: Spec, bank: FilterBank, sequence: Sequence, count: int, frames: slice, scale: float
) -> Iterator[np.ndarray]:
    """Every filter's score, for each box in `count` annotated frames of the sequence."""
    source, boxes = open_sequence(sequence), _read_boxes(sequence)
    annotated = boxes.index.unique().tolist()
    allowed = range(source.length or max(annotated, default=0) + 1)[frames]
    annotated = [index for index in annotated if index in allowed]
    chosen = annotated[:: math.ceil(len(annotated) / count) or 1]
    if not chosen:
        return
    # `sample` only estimates frame numbers in a long video, and boxes need exact ones.
    step = math.gcd(*np.diff(chosen).tolist()) or 1
    for frame in source.read(slice(chosen[0], chosen[-1] + 1, step)):
        if frame.index in chosen:
            image = preprocess(resize(frame.image, scale), bank.filters.shape[-1])
            zoom = [image.shape[1] / source.width, image.shape[0] / source.height]
            for box in boxes.loc[[frame.index]].to_numpy() * [*zoom, *zoom, 1]:
                yield np.asarray(score_filters(spec, bank, image, box))


def _read_boxes(sequence: Sequence) -> pd.DataFrame:
    """The oriented boxes of real objects, indexed by frame."""
    assert sequence.truth is not None
    if sequence.has_one_target:
        x, y, width, height = read_target_boxes(sequence).T
        columns = [x + width / 2, y + height / 2, width, height, 0 * x]
        boxes = pd.DataFrame(dict(zip(BOX, columns, strict=True)))
    else:
        boxes = read_objects(sequence.truth).query("scored").set_index("frame")[BOX]
    return boxes.query("width > 0 and height > 0")
