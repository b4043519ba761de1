"""Timing a single-target tracker over a data set, in a process of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from trackjax.io.annotations import read_target_boxes
from trackjax.io.sequences import Sequence


def run_command(data: Path, out: Path) -> dict[str, float]:
    """Speed and memory of `trackjax follow`, in a first run."""
    command = ["-m", "trackjax", "follow", str(data), f"--out={out}", "--overwrite"]
    uncached = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}
    process = subprocess.Popen([sys.executable, *command], stdout=sys.stderr, env=uncached)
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
    command = [python, str(Path(__file__).parents[1] / "follow_live.py"), name]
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
        "peak_mb": result["peak_mb"],
    }
