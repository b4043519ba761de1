"""Timing a single-target tracker over a data set, in a process of its own."""

import functools
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from trackjax.io.annotations import read_target_boxes
from trackjax.io.sequences import Sequence, find_sequences


def contenders(
    data: Path, models: str | None, out: Path
) -> dict[str, Callable[[], dict[str, float]]]:
    """What times each tracker, and leaves its boxes in a folder of its name. Nano is the last."""
    live = {"trackjax.Follower": "trackjax"} | ({"Vit": "vit", "Nano": "nano"} if models else {})
    return {"trackjax": functools.partial(run_command, data, out / "trackjax")} | {
        label: functools.partial(run_live, name, str(models), find_sequences(data), out / label)
        for label, name in live.items()
    }


def run_command(data: Path, out: Path, changes: Iterable[str] = ()) -> dict[str, float]:
    """Speed and memory of `trackjax follow`, after a short run has filled the cache."""
    command = [sys.executable, "-m", "trackjax", "follow", str(data), f"--out={out}", "--overwrite"]
    command += [f"--set={change}" for change in changes]
    subprocess.run([*command, "--frames=0:2"], stdout=sys.stderr, check=True)
    began = time.perf_counter()
    process = subprocess.Popen(command, stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    whole = time.perf_counter() - began
    if status:
        sys.exit("follow failed")
    records = pd.DataFrame([json.loads(path.read_bytes()) for path in out.rglob("run.json")])
    seconds = (records["frame_count"] / records["frames_per_second"]).sum()
    return {
        "frames_per_second": records["frame_count"].sum() / seconds,
        "whole_seconds": whole,
        "peak_mb": usage.ru_maxrss / 1024,
    }


def run_live(name: str, models: str, sequences: list[Sequence], out: Path) -> dict[str, float]:
    """Speed, latency and memory of an OpenCV-style tracker, whose boxes go to `out`."""
    jobs = [{"frames": s.frames, "box": read_target_boxes(s)[0].tolist()} for s in sequences]
    command = [sys.executable, str(Path(__file__).parents[1] / "follow_live.py"), name, models]
    began = time.perf_counter()
    result = json.loads(
        subprocess.check_output(command, input=json.dumps(jobs, default=str), text=True)
    )
    runs, whole = result["runs"], time.perf_counter() - began
    out.mkdir(parents=True, exist_ok=True)
    for sequence, run in zip(sequences, runs, strict=True):
        boxes = np.add(run["boxes"], [sequence.origin, sequence.origin, 0, 0])
        np.savetxt(out / f"{sequence.name}.txt", boxes, "%g", ",")
    return {
        "frames_per_second": sum(len(r["boxes"]) for r in runs) / sum(r["seconds"] for r in runs),
        "p99_ms": 1000 * np.percentile(np.concatenate([run["updates"] for run in runs]), 99),
        "whole_seconds": whole - sum(run["warm_up"] for run in runs),
        "peak_mb": result["peak_mb"],
    }
