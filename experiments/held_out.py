"""The weights that each leave out one source of the twenty sequences, for honest scores."""

import json
from pathlib import Path
from typing import Any

from trackjax.io.weights.tensors import load_tensors
from trackjax.multi.examples.classifier import KIND

FOLDS = Path(__file__).with_name("folds")


def classifier_without(sequence: str) -> str:
    """The setting `classifier` for a sequence: its fold's file, or the default if it is in none."""
    for path in sorted(FOLDS.glob("*.safetensors")):
        if sequence in load_tensors(path, KIND)[1]["held_out"]:
            return str(path)
    return ""


def settings_without(sequence: str) -> dict[str, Any]:
    """That classifier, and the weights of false tracks that the same fold gives."""
    classifier = classifier_without(sequence)
    weights = json.loads((FOLDS / "false-tracks.json").read_text())
    return {"classifier": classifier} | weights.get(Path(classifier).stem, {})
