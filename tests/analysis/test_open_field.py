"""The default `track` on two real mice, against places from a threshold and an opening."""

import cv2
import numpy as np
import pandas as pd
import pytest

from experiments.held_out import classifier_without
from trackjax.cli.main import main

CENTRE, FPS = 2, 30


def assert_as_the_reference(summary, folder):
    zones = cv2.imread(str(folder / "zones.png"), cv2.IMREAD_GRAYSCALE)
    assert summary["sequence"].tolist() == ["trial1", "trial2"]  # one mouse in each
    for name, reference in pd.read_csv(folder / "reference.csv").groupby("sequence"):
        mouse = summary.set_index("sequence").loc[name]
        inside = zones[reference["y"].astype(int), reference["x"].astype(int)] == CENTRE
        distance = np.hypot(reference["x"].diff(), reference["y"].diff()).sum()
        assert mouse["zone_centre_s"] == pytest.approx(inside.sum() / FPS, rel=0.05), name
        assert mouse["zone_centre_entries"] == np.sum(inside[1:] & ~inside[:-1]), name
        assert mouse["distance_px"] == pytest.approx(distance, rel=0.1), name


@pytest.mark.slow
@pytest.mark.scores
def test_time_in_the_centre_entries_and_distance(shared_data, tmp_path):
    folder = shared_data / "faults/open-field"
    zones = f"--zones={folder / 'zones.png'}", f"--zone_name={CENTRE}=centre"
    command = ["track", str(folder / "videos"), "--one_detector", f"--out={tmp_path}", *zones]
    command += [f"--set=classifier={classifier_without('mouse-openfield')}"]  # the same source
    assert main(command) == 0
    assert_as_the_reference(pd.read_csv(tmp_path / "summary.csv"), folder)
