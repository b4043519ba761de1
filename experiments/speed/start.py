"""How long a user waits: from typing a command until its first frames have been tracked.

Without --detector, that includes learning one.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from experiments.speed.measuring import Inputs, Rows, seconds

_COMMAND = [sys.executable, "-m", "trackjax"]


def measure(inputs: Inputs) -> Rows:
    commands = {"track": ["track", inputs.scene.frames]}
    commands["track --detector"] = [*commands["track"], f"--detector={inputs.learn_detector()}"]
    commands["track, paper"] = [*commands["track"], "--preset=paper"]
    if (target := inputs.target) and target.truth:
        commands["follow"] = ["follow", target.truth.parent]
    rows: Rows = []
    for name, arguments in commands.items():
        with tempfile.TemporaryDirectory() as cache:
            first, *later = (_until_tracking(list(map(str, arguments)), cache) for _ in range(4))
        rows.append({"command": name, "first_seconds": first, "later_seconds": sorted(later)[1]})
    helping = seconds(subprocess.check_output, [*_COMMAND, "track", "--help"])
    return [*rows, {"command": "track --help", "first_seconds": helping}]


def _until_tracking(arguments: list[str], cache: str) -> float:
    with tempfile.TemporaryDirectory() as out:
        rows, start = Path(out, ".trackjax-work", "rows.npy"), time.perf_counter()
        environment = os.environ | {"TRACKJAX_CACHE": cache}
        environment.pop("JAX_COMPILATION_CACHE_DIR", None)
        with subprocess.Popen([*_COMMAND, *arguments, f"--out={out}"], env=environment) as process:
            while not (rows.exists() and rows.stat().st_size):
                if process.poll() is not None:
                    raise RuntimeError(f"{arguments} ended before it was seen to track")
                time.sleep(0.02)
            process.kill()
            return time.perf_counter() - start
