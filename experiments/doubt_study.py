"""How often a run doubts itself when it is wrong, and when it is right.

Each sequence is tracked with another one's detector from track_study.py's runs, and with detectors
of its own that learned from parts and from groups, through a wrong --object_size. Results are kept
in DIR/doubts.csv, and a rerun does those that are missing.

Example: ./launch.sh experiments/doubt_study.py data/mot --runs=out/study/seed-0 --out=out/doubts
"""

import json
import warnings
from pathlib import Path
from typing import Any

import pandas as pd
from absl import app, flags

import trackjax
from experiments.held_out import settings_without
from trackjax.cli.shared_flags import define_path
from trackjax.io.annotations import read_objects
from trackjax.io.sequences import Sequence, gather_sequences

_RUNS = define_path("runs", None, "The folder of each sequence's own run.", required=True)
_OUT = define_path("out", None, "The folder for doubts.csv.", required=True)
_TRIALS = flags.DEFINE_list("trials", ["own", "swapped", "parts", "groups"], "Which to run.")
_FRAMES = slice(0, 60)
"""Of every run but a sequence's own."""
_LENGTHS = {"parts": 0.35, "groups": 2.8}
_WRONG, _RIGHT = 0.25, 0.6


def judge(trial: str, sequence: Sequence, other: Sequence) -> dict[str, Any]:
    """A run's HOTA, the number of its doubts, and its signs."""
    assert sequence.frames and sequence.truth
    own = Path(_RUNS.value, sequence.name)
    record = json.loads((own / "run.json").read_text())
    if trial == "own":
        hota = trackjax.score(own / "tracks.txt", sequence.truth)["hota"]
    else:
        options: dict[str, Any] = {
            "detector": Path(_RUNS.value, other.name, "detector.safetensors")
        }
        if trial in _LENGTHS:
            length = read_objects(sequence.truth)[["width", "height"]].max(axis=1).median()
            options = {"object_size": min(_LENGTHS[trial] * length, record["width"])}
        options |= {"changes": settings_without(sequence.name)}
        tracks = trackjax.track(
            sequence.frames, frames=_FRAMES, divide=bool(record["divide"]), **options
        )
        hota, record = trackjax.score(tracks, sequence.truth, frames=_FRAMES)["hota"], tracks.info
    return {"hota": hota, "doubts": len(record["doubts"]), **record["signs"]}


def main(argv: list[str]) -> None:
    warnings.simplefilter("ignore")
    trackjax.enable_cache()
    sequences, path = gather_sequences(argv[1:]), Path(_OUT.value, "doubts.csv")
    path.parent.mkdir(parents=True, exist_ok=True)
    done = set(pd.read_csv(path).set_index(["trial", "sequence"]).index) if path.exists() else set()
    for trial in _TRIALS.value:
        for index, sequence in enumerate(sequences):
            if (trial, sequence.name) not in done:
                other = sequences[(index + len(sequences) // 3 + 1) % len(sequences)]
                row = {"trial": trial, "sequence": sequence.name} | judge(trial, sequence, other)
                pd.DataFrame([row]).to_csv(path, mode="a", header=not path.exists(), index=False)
    runs = pd.read_csv(path).eval("doubted = doubts > 0")
    for name, chosen in [("under", runs["hota"] < _WRONG), ("over", runs["hota"] > _RIGHT)]:
        print(f"\nRuns with a doubt, of those {name} {_WRONG if name == 'under' else _RIGHT}:")
        print(runs[chosen].groupby("trial")["doubted"].agg(["sum", "count"]).to_string())


if __name__ == "__main__":
    app.run(main)
