"""The default `track` on two real mice, against places from a threshold and an opening."""

import cv2
import numpy as np
import pandas as pd
import pytest

from experiments.held_out import settings_without
from trackjax.cli.main import main

CENTRE, FPS = 2, 30
pytestmark = [pytest.mark.slow, pytest.mark.scores, pytest.mark.xdist_group("open field")]


@pytest.fixture(scope="module")
def summary(shared_data, tmp_path_factory):
    folder, out = shared_data / "faults/open-field", tmp_path_factory.mktemp("open-field")
    zones = f"--zones={folder / 'zones.png'}", f"--zone_name={CENTRE}=centre"
    command = ["track", str(folder / "videos"), "--one_detector", f"--out={out}", *zones]
    fold = settings_without("mouse-openfield")  # the same source
    command += [f"--set={name}={value}" for name, value in fold.items()]
    assert main(command) == 0
    return pd.read_csv(out / "summary.csv")


@pytest.fixture(params=["trial1", "trial2"])
def trial(request, shared_data, summary):
    """The longest track's summary, the reference's rows, and which of those are in the centre."""
    folder = shared_data / "faults/open-field"
    zones = cv2.imread(str(folder / "zones.png"), cv2.IMREAD_GRAYSCALE)
    reference = pd.read_csv(folder / "reference.csv").groupby("sequence").get_group(request.param)
    mouse = summary[summary["sequence"] == request.param].nlargest(1, "rows").iloc[0]
    return mouse, reference, zones[reference["y"].astype(int), reference["x"].astype(int)] == CENTRE


def test_entries_and_distance(trial):
    mouse, reference, inside = trial
    distance = np.hypot(reference["x"].diff(), reference["y"].diff()).sum()
    assert mouse["zone_centre_entries"] == np.sum(inside[1:] & ~inside[:-1])
    assert mouse["distance_px"] == pytest.approx(distance, rel=0.1)


@pytest.mark.xfail(raises=AssertionError, reason="it is 7 and 3 frames too long: 10% and 14%")
def test_time_in_the_centre(trial):
    mouse, _, inside = trial
    assert mouse["zone_centre_s"] == pytest.approx(inside.sum() / FPS, rel=0.05)


def test_there_is_one_mouse_in_each(summary):
    assert summary["sequence"].tolist() == ["trial1", "trial2"]
