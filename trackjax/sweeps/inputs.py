"""Telling whether a sweep's inputs are those that it started with."""

import hashlib
from collections.abc import Callable, Iterable
from typing import Any

import jax

from trackjax.io.annotations import read_objects, read_target_boxes
from trackjax.io.checks import open_sequence
from trackjax.io.footage.axes import Depth
from trackjax.io.sequences import Sequence
from trackjax.io.weights.tensors import digest
from trackjax.provenance import fingerprint
from trackjax.sweeps.subject import Trial


def describe_inputs(
    sequences: Iterable[Sequence], frames: slice, channel: int | None = None, z: Depth = None
) -> dict[str, Any]:
    """Fingerprints of each sequence's frames and truth. Any that cannot be read is refused."""
    inputs = {}
    for sequence in sequences:
        source = open_sequence(sequence, channel=channel, z=z)
        next(source.read(frames))
        if sequence.truth:
            read_target_boxes(sequence) if sequence.has_one_target else read_objects(sequence.truth)
        truth = sequence.truth and hashlib.sha256(sequence.truth.read_bytes()).hexdigest()
        inputs[sequence.name] = {"frames": source.fingerprint(), "truth": truth}
    return {"inputs": inputs, "frame_slice": [frames.start, frames.stop, frames.step]}


def describe_trials(trials: list[Trial]) -> str:
    """SHA-256 of every trial's settings, weights and functions."""
    hash_weights = remember_by_identity(lambda weights: digest(jax.tree.leaves(weights)))
    return fingerprint(
        [(t.spec, t.hparams, hash_weights(t.weights), t.seed, t.scale, t.others) for t in trials]
    )


def name_of(stage: Any) -> str:
    return getattr(stage, "__name__", type(stage).__name__)


def remember_by_identity(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """`functools.cache` for an argument that may hold arrays, and so has no hash."""
    known: dict[int, tuple[Any, Any]] = {}

    def remembered(argument: Any) -> Any:
        if id(argument) not in known:
            known[id(argument)] = argument, function(argument)
        return known[id(argument)][1]

    return remembered
