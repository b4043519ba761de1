"""Whole commands on rendered videos, cold and then warm, for a device with no data set at hand."""

from pathlib import Path
from typing import Any

import numpy as np

from experiments.speed import footage
from experiments.speed.commands import Clock, Figures
from trackjax.multi.detector.files import DETECTOR

_SEQUENCES, _SETTINGS = 4, 16


def time_commands(out: Path, frames: int, width: int, height: int, small: bool) -> list[Figures]:
    """`follow` needs its weights, which it downloads once. `small` learns only briefly."""
    out.mkdir(parents=True, exist_ok=True)
    clock, video = Clock(out), footage.swarm(10, frames, width, height, out)
    for number in range(_SEQUENCES):
        (folder := out / "targets" / str(number)).mkdir(parents=True, exist_ok=True)
        (folder / "video.mp4").write_bytes(video.read_bytes())
        (folder / "groundtruth_rect.txt").write_text(f"{width // 2},{height // 2},24,24\n" * frames)
    detector = f"--detector={clock.folder('track, cold') / DETECTOR}"
    gates = ",".join(f"{gate:.2f}" for gate in np.linspace(2.3, 2.9, _SETTINGS))
    commands: dict[str, list[Any]] = {
        "track": ["track", video, "--set=outlines=blobs", *(["--set=steps=20"] if small else [])],
        "track --detector": ["track", video, detector],
        f"sweep of {_SETTINGS}": ["sweep", "track", video, detector, f"--vary=gate={gates}"],
        f"follow, {_SEQUENCES} videos": ["follow", out / "targets"],
    }
    return [
        clock.run(f"{name}, {'warm' if warm else 'cold'}", *arguments, warm=warm)
        for name, arguments in commands.items()
        for warm in (False, True)
    ]
