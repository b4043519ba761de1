"""Compares `follow` with OpenCV's TrackerNano and TrackerVit, and with published boxes.

./launch.sh experiments/follow_benchmark.py DATASET --out=DIR --peer_models=MODELS

MODELS holds nanotrack_backbone.onnx, nanotrack_head.onnx and vittrack.onnx. Each tracker runs in a
process of its own. Frames a second include decoding and the first frame's training, and whole
seconds include starting too. Memory is read as Linux reports it.
"""

from pathlib import Path
from typing import Any

import pandas as pd
from absl import app, flags

from experiments.speed.following import contenders
from trackjax.cli.shared_flags import define_path
from trackjax.io.tables import write_table
from trackjax.metrics.report import write_scores
from trackjax.metrics.scoring import score_several

OUT = define_path("out", None, "A folder for boxes, tables and plots.", required=True)
PEER_MODELS = define_path("peer_models", None, "The folder of OpenCV's trackers' networks.")
PUBLISHED = flags.DEFINE_multi_string("published", [], "Other results to score; may repeat.")


def main(argv: list[str]) -> None:
    if len(argv) != 2:
        raise app.UsageError("give one folder of annotated sequences")
    data, out = Path(argv[1]), Path(OUT.value)
    rows: dict[str, Any] = {
        name: run() for name, run in contenders(data, PEER_MODELS.value, out).items()
    }
    scores = score_several([*(out / name for name in rows), *map(Path, PUBLISHED.value)], data)
    for each in scores:
        rows[each["name"]] = {key: each[key] for key in ("auc", "precision")} | rows.get(
            each["name"], {}
        )
    table = pd.DataFrame.from_dict(rows, orient="index").round(3).rename_axis("tracker")
    print(table.to_string(na_rep="-"))
    write_table(out / "benchmark.csv", table.reset_index())
    write_scores(
        [each for each in scores if each["name"] != "trackjax.Follower"], out, overwrite=True
    )


if __name__ == "__main__":
    app.run(main)
