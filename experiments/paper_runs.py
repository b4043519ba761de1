"""Many variants of `track --preset=paper` on one sequence, for the experiments that compare them.

A sweep would compile a whole tracker for each size of bank. Here the variants share one reading
and whitening of each frame and one program for the SEFs, and a bank's maps are made once.
"""

import functools
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array

from experiments import sef_features
from trackjax import settings, tracker
from trackjax.cactus import detection, paper
from trackjax.columns import BOX
from trackjax.filters.bank import FilterBank, correlate
from trackjax.filters.whitening import preprocess
from trackjax.interface import LEAN
from trackjax.io.annotations import read_objects
from trackjax.io.atomic import replacing
from trackjax.io.checks import open_sequence
from trackjax.io.frames import resize
from trackjax.io.sequences import Sequence
from trackjax.metrics.paper import motionless_grid, score_paper
from trackjax.runner.stream import as_arrays

GRID = "Motionless grid"
Key = tuple[str, int]
"""A variant's name and seed."""
_MEASURED_EVERY, _USUAL_COUNT = 10, 24
_update = jax.jit(paper.update, static_argnums=0, compiler_options=LEAN)
_init = jax.jit(paper.on_a_grid, static_argnums=(0, 2), compiler_options=LEAN)


class Variant(NamedTuple):
    bank: FilterBank | sef_features.Features
    changes: Mapping[str, Any] = {}
    """Of the SEFs' settings, or of `stride`."""
    halved: bool = False
    """Whether the bank sees the second level of an image pyramid."""


class Run(NamedTuple):
    rows: pd.DataFrame
    """In source pixels."""
    information: float
    """The mean of `sef_features.information` over the true boxes of every tenth frame."""


def fitted_spec(sequence: Sequence, frames: slice = slice(None), scale: float = 1.0) -> paper.Spec:
    """The preset's, with the stride that it would choose."""
    source: Any = sequence
    return tracker.calibrate(*tracker.load_preset("paper"), source, frames=frames, scale=scale).spec


def feature_maps(
    sequence: Sequence, runs: Mapping[Key, tuple[paper.Spec, Variant]], frames: slice, scale: float
) -> Iterator[tuple[int, dict[Key, Array]]]:
    """Each frame's index, and every variant's maps on the scale of the bins."""
    source = open_sequence(sequence)
    extractor = functools.cache(lambda features: features(sequence))
    for frame in source.read(frames):
        image, made, maps = resize(frame.image, scale), {}, {}
        prepared = functools.cache(functools.partial(_prepare, image))
        for key, (spec, (bank, _, halved)) in runs.items():
            seen = id(bank), spec, halved
            if seen not in made and isinstance(bank, FilterBank):
                ready = prepared(bank.filters.shape[-1], halved)
                made[seen] = _observe(spec, image.shape[:2], bank, ready)
            elif seen not in made:
                rows, columns = (-(-side // spec.cell) for side in image.shape[:2])
                made[seen] = _bin(spec, extractor(bank)(frame.image, (columns, rows)))
            maps[key] = made[seen]
        yield frame.index, maps


def track(
    sequence: Sequence, variants: Mapping[Key, Variant], frames: slice, scale: float = 1.0
) -> dict[Key, Run]:
    """Tracks with each variant. The truth is read only to measure the features' information."""
    assert sequence.truth is not None
    truth = read_objects(sequence.truth).query("scored")
    fitted, runs, hparams = fitted_spec(sequence, frames, scale), {}, {}
    for key, variant in variants.items():
        spec, changed = settings.override(variant.changes, fitted, paper.Hparams())
        runs[key], hparams[key] = (spec, variant), as_arrays(changed)
    states: dict[Key, Any] = {}
    boxes, bits, indices = defaultdict[Key, list](list), defaultdict[Key, list](list), list[int]()
    for index, maps in feature_maps(sequence, runs, frames, scale):
        measured = truth[truth["frame"] == index] if len(indices) % _MEASURED_EVERY == 0 else None
        for key, (spec, _) in runs.items():
            state = states[key] if indices else _init(spec, hparams[key], maps[key].shape)
            states[key], output = _update(spec, hparams[key], state, maps[key])
            boxes[key].append(np.asarray(output.box))
            if measured is not None:
                binned = np.asarray(maps[key], np.uint8)
                bits[key] += sef_features.information(spec, binned, measured, scale / spec.cell)
        indices.append(index)
    source = open_sequence(sequence)
    blank = np.zeros((source.height, source.width, 3), np.uint8)
    zoom = np.divide(resize(blank, scale).shape[1::-1], (source.width, source.height))

    def rows(boxes: list[np.ndarray]) -> pd.DataFrame:
        places = [indices, range(1, len(boxes[0]) + 1)]
        index = pd.MultiIndex.from_product(places, names=["frame", "id"])
        return pd.DataFrame(np.concatenate(boxes) / [*zoom, *zoom, 1], index, BOX).reset_index()

    return {key: Run(rows(boxes[key]), float(np.mean(bits[key] or 0))) for key in variants}


def scored(
    folder: Path,
    sequences: list[Sequence],
    variants: Mapping[Key, Variant],
    frames: slice,
    scale: float = 1.0,
) -> pd.DataFrame:
    """A row for each bank, seed and sequence, with its `scores`.

    They are kept in the folder, so a rerun tracks only with the variants that it lacks.
    """
    runs = []
    for sequence in sequences:
        path = folder / "scores" / f"{sequence.name}.json"
        kept = json.loads(path.read_bytes()) if path.exists() else []
        done = {(row["bank"], row["seed"]): row for row in kept}
        if missing := {key: each for key, each in variants.items() if key not in done}:
            found = score(sequence, track(sequence, missing, frames, scale))
            done |= {(row["bank"], row["seed"]): row for row in found}
            with replacing(path) as draft:
                draft.write_text(json.dumps(list(done.values())), encoding="utf-8")
        runs += [done[key] for key in (*variants, (GRID, 0))]
    return pd.DataFrame(runs)


def score(sequence: Sequence, runs: Mapping[Key, Run]) -> list[dict[str, Any]]:
    """The paper's scores of each variant, and of the motionless grid, on the tracked frames."""
    assert sequence.truth is not None
    truth, source = read_objects(sequence.truth), open_sequence(sequence)
    truth = truth[truth["frame"].isin(next(iter(runs.values())).rows["frame"])]
    grid = Run(motionless_grid(truth, (source.width, source.height)), information=0.0)
    found = []
    for (name, seed), run in {**runs, (GRID, 0): grid}.items():
        scores = score_paper(run.rows, truth) | {"information": run.information}
        found.append({"bank": name, "seed": seed, "sequence": sequence.name, "scores": scores})
    return found


def _prepare(image: np.ndarray, channels: int, halved: bool) -> Array:
    return preprocess(resize(image, 0.5) if halved else image, channels)


@functools.partial(jax.jit, static_argnums=(0, 1), compiler_options=LEAN)
def _observe(spec: paper.Spec, shape: tuple[int, int], bank: FilterBank, image: Array) -> Array:
    """`paper.observe` of a prepared image. A halved one gives the cells of `shape` too."""
    if image.shape[:2] == shape:
        responses = correlate(bank.filters, image, spec.cell)
    else:
        y, x = (
            np.minimum(np.arange(0, side, spec.cell) // 2 + spec.cell // 4, half - 1)
            for side, half in zip(shape, image.shape, strict=False)
        )
        responses = correlate(bank.filters, image)[y][:, x]
    return _to_bins(spec, responses)


def _to_bins(spec: paper.Spec, responses: Array) -> Array:
    binned = detection.place_in_bins(1.0 * responses, spec.bins, paper.Hparams().bin_knee)
    # Constant maps get no weight, and with them one program serves any number of features.
    missing = max(_USUAL_COUNT - binned.shape[-1], 0)
    return jnp.pad(paper.for_values_only(spec, binned), [(0, 0), (0, 0), (0, missing)])


_bin = jax.jit(_to_bins, static_argnums=0, compiler_options=LEAN)
