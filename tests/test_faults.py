"""Real processes that are killed, or run out of disk or memory. FAULT_ROUNDS repeats the kills."""

import json
import os
import random
import resource
import struct
import subprocess
import sys
import time
import zlib
from pathlib import Path

import numpy as np
import pytest
import tifffile

from trackjax.io.scenes import swarm_scene, write_scene

STORED = Path(__file__).parent / "stored" / "v1"
ROUNDS = int(os.environ.get("FAULT_ROUNDS", "1"))
# Checkpoints come at every chunk, so that short runs are killed in the midst of them.
PROGRAM = """import resource, sys
for name, most in LIMITS.items():
    resource.setrlimit(name, (most, most))
from trackjax.cli.main import main
from trackjax.runner import record
record.CHECKPOINT_SECONDS = 0
sys.exit(main())"""
SMALL = ["--preset=paper", "--set=columns=2", "--set=rows=2"]
TRAINING = ["steps=3", "checkpoint_steps=1", "batch_frames=1", "validation_videos=0"]
# Each command's arguments, what appears once its work has begun, and its result.
COMMANDS = {
    "track": (["track", "scene", *SMALL, "--out=OUT"], ".trackjax-work/rows.npy", "tracks.csv"),
    "learning": (
        ["track", "scene", "--set=outlines=blobs", "--set=steps=20", "--out=OUT"],
        ".trackjax-work/rows.npy",
        "tracks.csv",
    ),
    "follow": (
        ["follow", "scene", "--box=20,20,16,16", "--frames=:90", "--out=OUT"],
        ".trackjax-work/checkpoint.npz",
        "boxes.txt",
    ),
    "sweep": (
        ["sweep", "track", "scene", *SMALL, "--frames=:20", "--batch=2", "--out=OUT", "--keep",
         "--vary=shape_gain=lin:0.1:0.8:6"],
        "results.partial.csv",
        "results.csv",
    ),
    "pretrain": (
        ["pretrain", str(STORED / "target"), *(f"--set={s}" for s in TRAINING), "--out=OUT/w"],
        "w.training/.trackjax-work/checkpoints/1*",
        "w",
    ),
}  # fmt: skip


def start(arguments, folder, out="out", limits=None):
    command = [sys.executable, "-c", PROGRAM.replace("LIMITS", repr(limits or {}))]
    command += [each.replace("OUT", out) for each in arguments]
    return subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True)


def finish(process):
    errors = process.communicate(timeout=300)[1]
    return process.returncode, errors.splitlines()


def wait_for(process, folder, pattern):
    while process.poll() is None and not any(folder.glob(pattern)):
        time.sleep(0.005)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name != "track")) for name in COMMANDS]
)
def test_after_a_full_disk_and_kills_a_rerun_gives_the_unbroken_result(name, tmp_path):
    arguments, sign, result = COMMANDS[name]
    write_scene(swarm_scene(3, 500, 64), tmp_path / "scene")
    unbroken = start(arguments, tmp_path, "whole")
    wait_for(unbroken, tmp_path / "whole", sign)
    began = time.perf_counter()
    wait_for(unbroken, tmp_path / "whole", result)
    working = time.perf_counter() - began
    assert finish(unbroken)[0] == 0
    expected, out = (tmp_path / "whole" / result).read_bytes(), tmp_path / "out"

    def assert_nothing_unfinished_looks_finished():
        assert not (out / result).exists() or (out / result).read_bytes() == expected
        if (out / "run.json").exists() and (record := json.loads((out / "run.json").read_bytes()))[
            "complete"
        ]:
            assert all((out / file).exists() for file in record["files"])

    # No file may grow past this size, which a write meets as it would a full disk.
    most = 5_000_000 if name == "pretrain" else 5000
    status, lines = finish(start(arguments, tmp_path, limits={resource.RLIMIT_FSIZE: most}))
    assert status == 1 and len(lines) == 1 and "too large" in lines[0]
    assert not (out / result).exists()
    for round_ in range(ROUNDS):
        process = start(arguments, tmp_path)
        wait_for(process, out, sign)
        time.sleep(random.Random(round_).uniform(0, working + round_ % 2))
        process.kill()
        finish(process)
        assert_nothing_unfinished_looks_finished()
    assert finish(start(arguments, tmp_path))[0] == 0
    assert (out / result).read_bytes() == expected
    assert_nothing_unfinished_looks_finished()


def huge_png(path, side):
    """A valid header, and too few pixels."""

    def chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", side, side, 16, 2, 0, 0, 0))
    pixels = chunk(b"IDAT" + zlib.compress(bytes(1000)))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("track huge.png", "limit of 8192"),
        ("track large.png", "9000x9000 are past the limit of 8192"),
        ("follow wide.tif --box=1,1,5,5", "limit of 8192"),
        ("track small.tif --scale=1e6", "limit of 8192"),
        ("track small.tif --preset=paper --set=columns=4000 --set=rows=4000", "limit of 4096"),
        ("sweep track small.tif --vary=gate=lin:1:2:9999 --vary=search=lin:1:2:9999", "10,000"),
    ],
)
def test_what_is_past_a_limit_is_refused_in_little_memory_and_time(arguments, message, tmp_path):
    huge_png(tmp_path / "huge.png", 30_000)
    huge_png(tmp_path / "large.png", 9000)
    tifffile.imwrite(tmp_path / "wide.tif", np.zeros((8, 8193), np.uint8))
    tifffile.imwrite(tmp_path / "small.tif", np.zeros((64, 64), np.uint8))
    limits = {resource.RLIMIT_DATA: (1024 + 100 * os.cpu_count()) << 20, resource.RLIMIT_CPU: 60}
    status, (line,) = finish(start([*arguments.split(), "--out=OUT"], tmp_path, limits=limits))
    assert status == 1 and message in line
