"""Speed and memory of `track`, each case in a process of its own.

  paper     the jitted step beside the plain NumPy/OpenCV reference, at the paper's size
  default   the default preset on INPUT, decoding included
  long      memory over a long synthetic video of 20 look-alike animals
  crowd     a synthetic scene of 500 animals

Example: ./launch.sh experiments/benchmark.py data/mot/PETS09-S2L1 --cases=paper,default
"""

import concurrent.futures
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import jax
import numpy as np
import pandas as pd
from absl import app, flags

import trackjax
from tests.reference import cactus as reference
from trackjax.io.encoding import write_video
from trackjax.io.frames import open_frames
from trackjax.io.scenes import swarm_scene
from trackjax.io.sequences import find_sequences
from trackjax.metrics.many import score_many
from trackjax.runs.checks import open_sequence
from trackjax.runs.stream import stream
from trackjax.runs.track.folder import track_to_folder
from trackjax.runs.track.jobs import set_up
from trackjax.runs.track.options import Options

_CASES = flags.DEFINE_list("cases", ["paper", "default", "long", "crowd"], "Which to run.")
_LONG_FRAMES = flags.DEFINE_integer("long_frames", 100_000, "The length of the long video.")
_CHUNK, _ROUNDS = 12, 5


def peak_megabytes() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6)


def paper(path: Path) -> str:
    """The two take turns on the same frames, so that a noisy machine slows both."""
    frames = open_sequence(find_sequences(path)[0]).read(slice(_CHUNK * _ROUNDS))
    images = np.stack([cv2.resize(frame.image, (960, 540)) for frame in frames])
    preset = trackjax.tracker.load_preset("paper")
    setup = set_up(preset, open_frames(images), Options(preset="paper"))
    chunks, plain = stream(setup.job, setup.frames, _CHUNK), reference.from_state(setup.job.state)
    filters, times, compiling = np.asarray(preset.weights.filters), [], 0.0
    for first in range(0, len(images), _CHUNK):
        start = time.perf_counter()
        chunk = next(chunks)
        jax.block_until_ready(chunk.state)
        middle, compiling = time.perf_counter(), compiling + chunk.compile_seconds
        for image in images[first : first + _CHUNK]:
            plain, _ = reference.step(preset.spec, preset.hparams, filters, plain, image)
        times.append([middle - start - chunk.compile_seconds, time.perf_counter() - middle])
    ours, theirs = 1000 * np.median(times, 0) / _CHUNK
    return (
        f"{ours:.1f} ms a frame, the reference {theirs:.1f} ms: {theirs / ours:.1f} times as fast; "
        f"{compiling:.1f} s to compile"
    )


def default(path: Path) -> str:
    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as out:
        record = next(track_to_folder(path, Path(out), Options()))
    return (
        f"{record['frame_count']} frames at {record['frames_per_second']} frames/s, "
        f"{record['compile_seconds']} s to compile, {record['tracks']} tracks, "
        f"{time.perf_counter() - start:.0f} s in all"
    )


def crowd(_: Path) -> str:
    scene = swarm_scene(500, 100, 800, 0)
    rows = trackjax.track(list(scene.frames()), fps=scene.fps).to_dataframe()
    scores = score_many(rows, scene.truth())
    measures = f"MOTA {scores['mota']:.3f}, IDF1 {scores['idf1']:.3f}"
    return f"synthetic; {rows['id'].nunique()} tracks, {measures}"


def long(video: Path) -> str:
    """Samples the peak memory once a second, and reports it at each tenth of the run."""
    peaks = []
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        running = pool.submit(default, video)
        while concurrent.futures.wait([running], 1).not_done:
            peaks.append(peak_megabytes())
    tenths = pd.Series(peaks).quantile(np.arange(1, 11) / 10).astype(int).tolist()
    return f"synthetic; {running.result()}; MB at each tenth {tenths}"


CASES = {"paper": paper, "default": default, "long": long, "crowd": crowd}


def measure(case: str, path: Path) -> str:
    return f"{case}: {CASES[case](path)}; peak {peak_megabytes()} MB"


def results(path: Path, scratch: Path) -> Iterator[str]:
    for case in _CASES.value:
        source = scratch / "swarm.mp4" if case == "long" else path
        if case == "long":
            scene = swarm_scene(20, _LONG_FRAMES.value, 160, 0)
            write_video(source, scene.frames(), scene.fps)
        with concurrent.futures.ProcessPoolExecutor(
            1, multiprocessing.get_context("spawn")
        ) as pool:
            yield pool.submit(measure, case, source).result()


def main(argv: list[str]) -> None:
    if len(argv) != 2 or not set(_CASES.value) <= set(CASES):
        raise app.UsageError(f"give one video or sequence, and cases from {list(CASES)}")
    with tempfile.TemporaryDirectory() as scratch:
        for line in results(Path(argv[1]), Path(scratch)):
            print(line, flush=True)


if __name__ == "__main__":
    app.run(main)
