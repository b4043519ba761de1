"""The accelerator benchmark, on a machine that has none of the packages for files and video."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from experiments.accelerator import TOLERANCE, difference
from trackjax.output import Output

PROGRAM = """import runpy, sys
for name in "av cv2 filelock huggingface_hub matplotlib pandas PIL safetensors tifffile".split():
    sys.modules[name] = None
runpy.run_module("experiments.accelerator", run_name="__main__")"""


@pytest.mark.parametrize("chosen", ["track:paper", pytest.param(None, marks=pytest.mark.slow)])
def test_it_runs_with_jax_alone(chosen):
    flags = ["--small", "--frames=10", "--settings=2", *[f"--trackers={chosen}"] * bool(chosen)]
    printed = subprocess.check_output(
        [sys.executable, "-c", PROGRAM, *flags], cwd=Path(__file__).parents[1], text=True
    )
    rows = np.loadtxt(printed.splitlines()[2:], usecols=[1, 2, 3], ndmin=2)
    assert len(rows) >= (1 if chosen else 4) and (rows[:, 0] == 0).all() and (rows[:, 1:] > 0).all()


def test_a_moved_box_or_an_empty_output_does_not_agree():
    output = Output(np.array([[9.0, 9, 20, 20, 0]] * 2), np.ones(2), np.ones(2, bool), np.ones(2))
    assert difference(output._replace(box=output.box + 1), output) > TOLERANCE
    empty = output._replace(seen=np.zeros(2, bool))
    assert not difference(empty, empty) <= TOLERANCE
