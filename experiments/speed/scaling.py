"""How time and memory grow, on synthetic scenes of look-alike animals."""

import itertools
import time
from typing import Any

import jax
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from experiments.peak_memory import peak_mb
from experiments.speed.measuring import Inputs, Rows, calibrated, in_own_process
from trackjax.io.frames import open_frames
from trackjax.io.scenes import swarm_scene
from trackjax.runner.run import Run
from trackjax.runner.stream import scan

_FACTORS = (1, 3, 10)
_SIDE, _ANIMALS, _FRAMES = 320, 12, 160
_CLIP = 48
"""Frames that are rendered, and then played to and fro."""
_BRIEF_LEARNING = {"outlines": "blobs", "steps": 100}
"""Only the scan is timed, and SAM's memory would hide that of the scan."""


def measure(inputs: Inputs) -> Rows:
    rows: Rows = []
    for tracker in ("track", "track, paper", "follow"):
        rows += in_own_process(_grow, tracker)
    _plot(pd.DataFrame(rows)).savefig(inputs.out / "scaling.png")
    return rows


def _grow(tracker: str) -> Rows:
    run, images = _prepare(tracker, _SIDE, _ANIMALS)
    marks = _run(run, images, [_FRAMES * factor for factor in _FACTORS])
    rows = [("frames", factor, *mark) for factor, mark in zip(_FACTORS, marks, strict=True)]
    for grown in ("pixels", "subtrackers")[: 1 if tracker == "follow" else 2]:
        rows.append((grown, 1, marks[0][0], np.nan))
        for factor in _FACTORS[1:]:
            more = (
                (round(_SIDE * factor**0.5), _ANIMALS)
                if grown == "pixels"
                else (_SIDE, _ANIMALS * factor)
            )
            rows.append((grown, factor, _run(*_prepare(tracker, *more), [_FRAMES])[0][0], np.nan))
    keys = ["grown", "factor", "seconds", "peak_mb"]
    return [
        {
            "tracker": tracker,
            **dict(zip(keys, row, strict=True)),
            "time_factor": row[2] / marks[0][0],
        }
        for row in rows
    ]


def _prepare(tracker: str, side: int, animals: int) -> tuple[Run, list[np.ndarray]]:
    scene = swarm_scene(animals, _CLIP, side, 0)
    images = list(scene.frames())
    if tracker == "follow":
        first = scene.truth().iloc[0]
        options: dict[str, Any] = {"box": (first["cx"] - 10, first["cy"] - 10, 20, 20)}
    elif tracker == "track":
        options = {"scale": 1.0, "changes": _BRIEF_LEARNING}
    else:
        options = {"preset": "paper", "changes": {"columns": animals, "rows": 4}}
    return calibrated(tracker.split(",")[0], images, fps=scene.fps, **options), images


def _run(run: Run, images: list[np.ndarray], counts: list[int]) -> list[tuple[float, float]]:
    """Seconds and peak memory after each count of frames."""
    played = itertools.islice(itertools.cycle(images + images[-2:0:-1]), counts[-1])
    next(scan(run.setup, run.calibration, run.source, 16))  # compiles
    marks, start = list[tuple[float, float]](), time.perf_counter()
    for chunk in scan(run.setup, run.calibration, open_frames(played, 25), 16):
        jax.block_until_ready(chunk.state)
        start += chunk.compile_seconds
        if len(marks) < len(counts) and chunk.indices[-1] + 1 >= counts[len(marks)]:
            marks.append((time.perf_counter() - start, peak_mb()))
    return marks


def _plot(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(12, 3.2), dpi=110, layout="constrained")
    *panels, memory = figure.subplots(1, 4)
    for axes, (grown, rows) in zip(panels, table.groupby("grown"), strict=True):
        axes.plot(_FACTORS, _FACTORS, ":", color="0.4", label="linear")
        for tracker, own in rows.groupby("tracker", sort=False):
            axes.plot(own["factor"], own["time_factor"], "o-", label=tracker)
            if grown == "frames":
                memory.plot(own["factor"], own["peak_mb"], "o-")
        axes.set(xlabel=f"Times the {grown}", ylabel="Times as long")
    memory.set(xlabel="Times the frames", ylabel="Peak memory (MB)", ylim=(0, None))
    panels[0].legend(title="Synthetic scenes")
    return figure
