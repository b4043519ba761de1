"""How a frame's time grows from 100 animals to 1,000, at one density. The scenes are synthetic."""

import time

from experiments.peak_memory import peak_mb
from experiments.speed.measuring import Inputs, Rows, calibrated
from trackjax.analysis.report import report
from trackjax.io.scenes import swarm_scene
from trackjax.multi.detector.files import DETECTOR
from trackjax.runner import hosts, programs
from trackjax.runner.cache import enable_cache

_COUNTS, _FRAMES = (100, 1000), 31
_BRIEF_LEARNING = {"outlines": "blobs", "steps": 100}


def measure(inputs: Inputs) -> Rows:
    """In CPU time, with one detector, and without calibration or compiling."""
    rows: Rows = []
    hosts.tune_process(frames_in_parallel=True)  # as a command does
    programs.keep_in(enable_cache())  # so that a second scan has its programs in memory
    detector = inputs.out / f"crowd-{DETECTOR}"
    for count in _COUNTS:
        images = list(swarm_scene(count, _FRAMES, round(36 * count**0.5)).frames())
        if not detector.exists():
            learned = calibrated("track", images, scale=1.0, changes=_BRIEF_LEARNING)
            detector.write_bytes(learned.calibration.files[DETECTOR])
        run = calibrated("track", images, fps=25, detector=detector)
        for _ in run.scan():  # compiles
            pass
        began = time.process_time()
        for chunk in run.scan():
            run.add(chunk)
        scanned, archive = time.process_time(), run.archive()
        summary = report(archive.rows, run.conditions, lambda rows: None, archive=archive)
        ended = time.process_time()
        rows.append({"animals": count, "tracks": len(summary), "peak_mb": peak_mb()})
        rows[-1]["scan_ms_a_frame"] = 1e3 * (scanned - began) / _FRAMES
        rows[-1]["linking_and_tables_ms_a_frame"] = 1e3 * (ended - scanned) / _FRAMES
    return rows
