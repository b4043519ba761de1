"""The classifier of proposals: small networks, each of which also sees the last one's verdicts."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import flax.linen as nn
import numpy as np
import scipy
from flax.serialization import to_state_dict
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array, Float

from trackjax.io.weights.tensors import ASSETS, load_tensors, save_tensors
from trackjax.multi.examples.context import agreement, in_context
from trackjax.multi.examples.cues import Looks, Table

KIND, SHIPPED = "outline classifier", ASSETS / "outline-classifier.safetensors"
CLIP = 4.0
"""Cues count for at most so many of their deviations."""

Pass = dict[str, Any]
"""The `mean` and `deviation` of each cue, and the layers of a `Judge`."""


class Judge(nn.Module):
    """A committee of small networks, each of which gives log-odds from standardised cues.

    One alone ranks the outlines of a new kind of video differently with every seed.
    """

    verdicts: int
    members: int = 4
    width: int = 32

    @nn.compact
    def __call__(self, cues: Float[Array, "batch cues"]) -> Float[Array, "batch members verdicts"]:
        hidden = nn.relu(nn.Dense(self.members * self.width, name="hidden")(cues))
        shape = self.members, self.width, self.verdicts
        out = nn.Einsum(shape, "bmw,mwv->bmv", kernel_init=nn.initializers.normal(0.1), name="out")
        return out(hidden.reshape(-1, self.members, self.width))


class Classifier(NamedTuple):
    chains: list[list[Pass]]
    """Each pass gives the chances that a proposal is one whole object, and that it lies on objects.
    A chain of them can talk itself into a wrong reading of a video, so there are several."""
    resting: Pass
    """Gives the chance that a blob of the background is objects that have stayed there."""


def standardise(weights: Pass, cues: np.ndarray) -> np.ndarray:
    return np.clip((cues - weights["mean"]) / weights["deviation"], -CLIP, CLIP).astype(np.float32)


def judge(weights: Pass, cues: np.ndarray) -> Float[np.ndarray, "proposals verdicts"]:
    """A `Judge`'s mean chances, in NumPy: JAX would compile again for each number of proposals."""
    hidden, out = weights["hidden"], weights["out"]
    units = np.maximum(standardise(weights, cues) @ hidden["kernel"] + hidden["bias"], 0)
    members = units.reshape(len(units), *out["kernel"].shape[:2]).swapaxes(0, 1)
    return scipy.special.expit(members @ out["kernel"] + out["bias"][:, None]).mean(0)


def classify(classifier: Classifier, table: Table) -> Float[np.ndarray, "proposals 2"]:
    """The mean verdicts of the later half of each chain's passes."""
    later = []
    for first, *others in classifier.chains:
        verdicts = [judge(first, table.cues)]
        for weights in others:
            verdicts.append(judge(weights, in_context(table, verdicts[-1])))
        later += verdicts[len(verdicts) // 2 :]
    return np.mean(later, 0)


def resting_cues(table: Table, examples: Looks) -> np.ndarray:
    """Those of the background's blobs, with their likeness to the video's examples."""
    return np.c_[table.cues, agreement(table.looks, examples, np.ones(len(examples)))]


def save_classifier(path: Path, classifier: Classifier, provenance: dict[str, Any]) -> None:
    tensors = flatten_dict(to_state_dict(classifier), sep="/")
    save_tensors(path, KIND, tensors, provenance)


def load_classifier(path: str | os.PathLike[str] = "") -> Classifier:
    """What `save_classifier` stored, or else the one that ships."""
    tree = unflatten_dict(load_tensors(Path(path or SHIPPED).expanduser(), KIND)[0], sep="/")
    return Classifier([_listed(chain) for chain in _listed(tree["chains"])], tree["resting"])


def _listed(numbered: dict[str, Any]) -> list[Any]:
    return [numbered[str(index)] for index in range(len(numbered))]
