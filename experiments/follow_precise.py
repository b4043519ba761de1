"""Scores the precise preset of `follow`: its boxes, its masks and whether it knows of an absence.

./launch.sh experiments/follow_precise.py DATASET... --out=DIR

A sequence's masks are scored if it has a `masks` folder of PNG files. Run it again to resume.
Memory is read as Linux reports it.
"""

import json
import resource
import time
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
from absl import app

import trackjax
from experiments.follow_clips import absences, presence_rates
from trackjax.cli.shared_flags import define_path
from trackjax.io.annotations import read_target_boxes
from trackjax.io.sequences import Sequence, find_sequences
from trackjax.io.tables import write_table
from trackjax.metrics.one import score_one

OUT = define_path("out", None, "A folder for each sequence's boxes, and the table.", required=True)


def measure(sequence: Sequence) -> dict[str, Any]:
    began = time.process_time()
    result = trackjax.follow(sequence, preset="precise")  # type: ignore[arg-type]
    truth = read_target_boxes(sequence)
    row = {
        "sequence": sequence.name,
        "frames": len(result),
        "auc": score_one(result.boxes, truth)["auc"],
        **absences(result.found, truth),
        "cpu_seconds": time.process_time() - began,
    }
    if files := sorted(Path(str(sequence.truth)).parent.glob("masks/*.png")):
        true = (np.asarray(cv2.imread(str(file), cv2.IMREAD_GRAYSCALE)) > 0 for file in files)
        pairs = zip(true, (labels > 0 for labels in result.labels.values()), strict=True)
        ious = [(a & b).sum() / (a | b).sum() if (a | b).any() else 1 for a, b in pairs]
        row["mask_iou"] = np.mean(ious)
    row["peak_mb"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return row | {"boxes": result.boxes.tolist(), "found": result.found.tolist()}


def main(argv: list[str]) -> None:
    if len(argv) < 2:
        raise app.UsageError("give one or more folders of annotated sequences")
    trackjax.enable_cache()
    out, rows = Path(OUT.value), []
    out.mkdir(parents=True, exist_ok=True)
    for sequence in (each for path in argv[1:] for each in find_sequences(path)):
        if not (file := out / f"{sequence.name}.json").exists():
            file.write_text(json.dumps(measure(sequence)))
        rows.append(json.loads(file.read_text()))
    table = pd.DataFrame(rows).drop(columns=["boxes", "found"])
    write_table(out / "precise.csv", table)
    print(table.round(3).to_string(index=False))
    print(table.filter(["auc", "mask_iou"]).mean().round(3).to_string())
    print(presence_rates(table))


if __name__ == "__main__":
    app.run(main)
