"""Compares `follow` with OpenCV's CSRT and KCF, and with published boxes: scores, speed and memory.

OpenCV's trackers need the contrib wheel, which must not share an environment with ours:

python -m venv peers && peers/bin/pip install opencv-contrib-python-headless
./launch.sh experiments/follow_benchmark.py DATASET --out=DIR --peer_python=peers/bin/python \
    --published=results/MDNet

Each tracker runs in a process of its own. Speed includes decoding and the first frame's training,
and leaves out compilation. Memory is read as Linux reports it.
"""

import sys
from pathlib import Path
from typing import Any

import pandas as pd
from absl import app, flags

from experiments.speed.following import run_command, run_live
from trackjax.cli.shared_flags import define_path
from trackjax.io.sequences import find_sequences
from trackjax.io.tables import write_table
from trackjax.metrics.report import write_scores
from trackjax.metrics.scoring import score_several

OUT = define_path("out", None, "A folder for boxes, tables and plots.", required=True)
PEER_PYTHON = define_path("peer_python", "", "A Python with OpenCV's contrib trackers.")
PUBLISHED = flags.DEFINE_multi_string("published", [], "Other results to score; may repeat.")


def main(argv: list[str]) -> None:
    if len(argv) != 2:
        raise app.UsageError("give one folder of annotated sequences")
    data, out = Path(argv[1]), Path(OUT.value)
    sequences = find_sequences(data)
    rows: dict[str, Any] = {"trackjax": run_command(data, out / "trackjax")}
    for name in ("CSRT", "KCF") if PEER_PYTHON.value else ():
        rows[name] = run_live(PEER_PYTHON.value, name, sequences, out / name)
    rows["Follower"] = run_live(sys.executable, "trackjax", sequences, out / "Follower")
    scores = score_several([*(out / name for name in rows), *map(Path, PUBLISHED.value)], data)
    for each in scores:
        rows[each["name"]] = {key: each[key] for key in ("auc", "precision")} | rows.get(
            each["name"], {}
        )
    table = pd.DataFrame.from_dict(rows, orient="index").round(3).rename_axis("tracker")
    print(table.to_string(na_rep="-"))
    write_table(out / "benchmark.csv", table.reset_index())
    write_scores([each for each in scores if each["name"] != "Follower"], out, overwrite=True)


if __name__ == "__main__":
    app.run(main)
