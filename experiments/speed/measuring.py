"""Clocks, memory and inputs for the benchmark's cases."""

import concurrent.futures
import multiprocessing
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import jax
import numpy as np

from trackjax.interface import Options
from trackjax.io.checks import open_sequence
from trackjax.io.sequences import Sequence, find_sequences
from trackjax.multi.detector.files import DETECTOR
from trackjax.runner.run import Run
from trackjax.runner.setup import calibrate, load, open_source

Rows = list[dict[str, Any]]


class Inputs(NamedTuple):
    scene: Sequence
    """For `track`."""
    scenes: Path | None
    detected: Path | None
    targets: Path | None
    """Sequences for `follow`."""
    dividing: list[str]
    peers: dict[str, list[str]]
    """Each case's commands."""
    peer_python: str | None
    out: Path

    @property
    def folder(self) -> Path:
        """The scene's."""
        return Path(str(self.scene.frames)).parent

    @property
    def target(self) -> Sequence | None:
        return find_sequences(self.targets)[0] if self.targets else None

    def learn_detector(self) -> Path:
        """Learns the scene's detector, and gives its file."""
        path = self.out / DETECTOR
        path.write_bytes(calibrated("track", self.scene).calibration.files[DETECTOR])
        return path

    def paper_frames(self, count: int) -> np.ndarray:
        """The scene's first frames at the paper's size."""
        frames = open_sequence(self.scene).read(slice(count))
        return np.stack([cv2.resize(frame.image, (960, 540)) for frame in frames])


def calibrated(command: str, source: Any, **keywords: Any) -> Run:
    """A run that is ready for its scan."""
    frames, options = open_source(source, Options.of(command, **keywords))
    setup = load(options)
    return Run(setup, calibrate(setup, frames), frames)


def seconds(work: Callable[..., Any], *arguments: Any) -> float:
    start = time.perf_counter()
    jax.block_until_ready(work(*arguments))
    return time.perf_counter() - start


def in_own_process(work: Callable[..., Any], *arguments: Any) -> Any:
    """So that its peak memory is its own."""
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def usual_seconds(function: Callable[..., Any], *arguments: Any, rounds: int = 15) -> float:
    """The median time of a function under `jit`, without its compilation."""
    arguments = jax.device_put(arguments)
    compiled = jax.jit(function).lower(*arguments).compile()
    return float(np.median([seconds(compiled, *arguments) for _ in range(rounds)]))
