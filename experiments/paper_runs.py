"""Many variants of `track --preset=paper` on one sequence, for the experiments that compare them.

A sweep would compile a whole tracker for each size of bank. Here the variants share one reading
and whitening of each frame and one program for the SEFs, and a bank's maps are made once.
"""

import functools
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array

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
_update = jax.jit(paper.update, static_argnums=0, compiler_options=LEAN)
_init = jax.jit(paper.on_a_grid, static_argnums=(0, 2), compiler_options=LEAN)


class Variant(NamedTuple):
    bank: FilterBank
    changes: Mapping[str, Any] = {}
    """Of the SEFs' settings, or of `stride`."""
    halved: bool = False
    """Whether the bank sees the second level of an image pyramid."""


def fitted_spec(sequence: Sequence, frames: slice = slice(None), scale: float = 1.0) -> paper.Spec:
    """The preset's, with the stride that it would choose."""
    source: Any = sequence
    return tracker.calibrate(*tracker.load_preset("paper"), source, frames=frames, scale=scale).spec


def track(
    sequence: Sequence, variants: Mapping[Key, Variant], frames: slice, scale: float = 1.0
) -> dict[Key, pd.DataFrame]:
    """Each variant's rows, in source pixels."""
    source, fitted, runs = open_sequence(sequence), fitted_spec(sequence, frames, scale), {}
    for key, variant in variants.items():
        spec, hparams = settings.override(variant.changes, fitted, paper.Hparams())
        runs[key] = spec, as_arrays(hparams)
    states: dict[Key, Any] = {}
    boxes, indices = {key: list[np.ndarray]() for key in variants}, list[int]()
    for frame in source.read(frames):
        image, maps = resize(frame.image, scale), {}
        prepared = functools.cache(functools.partial(_prepare, image))
        for key, (bank, _, halved) in variants.items():
            spec, hparams = runs[key]
            if (seen := (id(bank), spec, halved)) not in maps:
                ready = prepared(bank.filters.shape[-1], halved)
                maps[seen] = _observe(spec, image.shape[:2], bank, ready)
            state = states[key] if indices else _init(spec, hparams, maps[seen].shape)
            states[key], output = _update(spec, hparams, state, maps[seen])
            boxes[key].append(np.asarray(output.box))
        indices.append(frame.index)
    zoom = np.divide(image.shape[1::-1], (source.width, source.height))

    def rows(boxes: list[np.ndarray]) -> pd.DataFrame:
        places = [indices, range(1, len(boxes[0]) + 1)]
        index = pd.MultiIndex.from_product(places, names=["frame", "id"])
        return pd.DataFrame(np.concatenate(boxes) / [*zoom, *zoom, 1], index, BOX).reset_index()

    return {key: rows(own) for key, own in boxes.items()}


def scored(
    folder: Path,
    sequences: list[Sequence],
    variants: Mapping[Key, Variant],
    frames: slice,
    scale: float = 1.0,
) -> pd.DataFrame:
    """A row for each bank, seed and sequence, with its `scores`, which are kept in the folder."""
    runs = []
    for sequence in sequences:
        if not (path := folder / "scores" / f"{sequence.name}.json").exists():
            found = score(sequence, track(sequence, variants, frames, scale))
            with replacing(path) as draft:
                draft.write_text(json.dumps(found), encoding="utf-8")
        runs += json.loads(path.read_bytes())
    return pd.DataFrame(runs)


def score(sequence: Sequence, tracks: Mapping[Key, pd.DataFrame]) -> list[dict[str, Any]]:
    """The paper's scores of each variant, and of the motionless grid, on the tracked frames."""
    assert sequence.truth is not None
    truth, source = read_objects(sequence.truth), open_sequence(sequence)
    truth = truth[truth["frame"].isin(next(iter(tracks.values()))["frame"])]
    grid = {(GRID, 0): motionless_grid(truth, (source.width, source.height))}
    return [
        {"bank": name, "seed": seed, "sequence": sequence.name, "scores": score_paper(rows, truth)}
        for (name, seed), rows in {**tracks, **grid}.items()
    ]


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
    knee = jnp.float32(paper.Hparams().bin_knee)
    return paper.for_values_only(spec, detection.place_in_bins(responses, spec.bins, knee))
