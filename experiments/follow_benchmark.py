"""Compares `follow` with OpenCV's CSRT and KCF, and with published boxes: scores, speed and memory.

OpenCV's trackers need the contrib wheel, which must not share an environment with ours:

python -m venv peers && peers/bin/pip install opencv-contrib-python-headless
./launch.sh experiments/follow_benchmark.py DATASET --out=DIR --peer_python=peers/bin/python \
    --published=results/MDNet

Each tracker runs in a process of its own. Speed includes decoding and the first frame's training,
and leaves out compilation. Memory is read as Linux reports it.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from absl import app, flags

from trackjax.io.annotations import read_target_boxes
from trackjax.io.sequences import Sequence, find_sequences
from trackjax.io.tables import write_table
from trackjax.runs.score import score_several, write_scores

OUT = flags.DEFINE_string("out", None, "A folder for boxes, tables and plots.", required=True)
PEER_PYTHON = flags.DEFINE_string("peer_python", "", "A Python with OpenCV's contrib trackers.")
PUBLISHED = flags.DEFINE_multi_string("published", [], "Other results to score; may repeat.")
PAPER_FRAMES = flags.DEFINE_integer("paper_frames", 0, "Time the paper preset on this many frames.")


def run_command(data: Path, out: Path, *options: str) -> dict[str, float]:
    """Speed and memory of `trackjax follow`."""
    command = ["-m", "trackjax", "follow", str(data), f"--out={out}", "--overwrite", *options]
    process = subprocess.Popen([sys.executable, *command], stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("follow failed")
    records = pd.DataFrame([json.loads(path.read_bytes()) for path in out.rglob("run.json")])
    seconds = (records["frame_count"] / records["frames_per_second"]).sum()
    return {
        "frames_per_second": records["frame_count"].sum() / seconds,
        "compile_seconds": records["compile_seconds"].max(),
        "peak_mb": usage.ru_maxrss / 1024,
    }


def run_live(python: str, name: str, sequences: list[Sequence], out: Path) -> dict[str, float]:
    """Speed, latency and memory of an OpenCV-style tracker, whose boxes go to `out`."""
    jobs = [{"frames": s.frames, "box": read_target_boxes(s)[0].tolist()} for s in sequences]
    command = [python, str(Path(__file__).with_name("follow_live.py")), name]
    result = json.loads(
        subprocess.check_output(command, input=json.dumps(jobs, default=str), text=True)
    )
    runs = result["runs"]
    out.mkdir(parents=True, exist_ok=True)
    for sequence, run in zip(sequences, runs, strict=True):
        boxes = np.add(run["boxes"], [sequence.origin, sequence.origin, 0, 0])
        np.savetxt(out / f"{sequence.name}.txt", boxes, "%g", ",")
    return {
        "frames_per_second": sum(len(r["boxes"]) for r in runs) / sum(r["seconds"] for r in runs),
        "p99_ms": 1000 * np.percentile(np.concatenate([run["updates"] for run in runs]), 99),
        "compile_seconds": max(run["warm_up"] for run in runs),
        "peak_mb": result["peak_kb"] / 1024,
    }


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
    if PAPER_FRAMES.value:
        assert sequences[0].truth is not None
        options = "--preset=paper", f"--frames=:{PAPER_FRAMES.value}"
        rows["paper, timed alone"] = run_command(sequences[0].truth.parent, out / "timed", *options)
    table = pd.DataFrame.from_dict(rows, orient="index").round(3).rename_axis("tracker")
    print(table.to_string(na_rep="-"))
    write_table(out / "benchmark.csv", table.reset_index())
    write_scores([each for each in scores if each["name"] != "Follower"], out, overwrite=True)


if __name__ == "__main__":
    app.run(main)
