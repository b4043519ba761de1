"""Cycles, growth, microns and GEFF, on a rendered colony whose truth is exact."""

import importlib.util
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import trackjax
from tests.analysis.outlined import draw
from trackjax.cli.main import main
from trackjax.io.runs import results

INTERVAL, MICRONS, BREADTH = 120, 0.1, 12
# Each cell's parent, first and last frames, length at birth and growth in a frame.
LIVES = {
    1: (0, 0, 7, 34, 0.05),
    2: (1, 8, 19, 26, 0.06),
    3: (1, 8, 23, 24, 0.045),
    4: (2, 20, 33, 25, 0.05),
    5: (2, 20, 29, 27, 0.07),
    6: (3, 24, 33, 24, 0.055),
    7: (3, 24, 33, 26, 0.04),
    8: (0, 5, 33, 20, 0.02),
}
TRUTH = pd.DataFrame(LIVES, ["parent", "first", "last", "length", "rate"]).T
STATED = {
    "resolution": (1 / MICRONS, 1 / MICRONS),
    "metadata": {"axes": "TYX", "unit": "um", "finterval": INTERVAL},
}


@pytest.fixture
def colony(outlined):
    images = np.zeros((34, 136, 80), np.int32)
    for label, (_, first, last, length, rate) in LIVES.items():
        for age, image in enumerate(images[first : last + 1]):
            place = 38.3 + 0.1 * age + 1j * (16 * label - 4.2)
            draw(image, label, place, length * np.exp(rate * age), BREADTH)
    parents = {label: life[0] for label, life in LIVES.items()}
    outlined(images, parents, "plain.tif")
    outlined(images, parents, **STATED)
    return ["track", "video.tif", "--preset=outlined", "--out=run"]


def test_cycles_sizes_and_growth_are_true_and_cut_lives_are_marked(colony):
    tracks = trackjax.track("video.tif", preset="outlined")
    lineage = tracks.lineage.set_index("id")
    assert lineage["begins"].tolist() == ["video", *["division"] * 6, "appears"]
    assert lineage["ends"].tolist() == [*["division"] * 3, "video", "vanishes", *["video"] * 3]
    assert lineage.index[~lineage["cut_off"]].tolist() == [2, 3]
    assert lineage["cycle_frames"].dropna().to_dict() == {2: 12, 3: 16}
    assert lineage["cycle_s"].dropna().to_dict() == {2: 12 * INTERVAL, 3: 16 * INTERVAL}
    assert_allclose(lineage["growth_per_h"], TRUTH["rate"] * 3600 / INTERVAL, 0.05)
    assert_allclose(lineage["growth_per_frame"], TRUTH["rate"], 0.05)
    assert_allclose(lineage["elongation_per_frame"], TRUTH["rate"], 0.1)
    born = np.pi / 4 * BREADTH * TRUTH["length"] * MICRONS**2
    grown = born * np.exp(TRUTH["rate"] * (TRUTH["last"] - TRUTH["first"]))
    assert_allclose(lineage["birth_area_um2"], born.where(TRUTH["parent"] > 0), 0.02)
    assert_allclose(lineage["division_area_um2"], grown.where(TRUTH.index <= 3), 0.02)
    assert tracks.files["lineage.png"].startswith(b"\x89PNG")


def test_a_finished_run_gets_microns_and_times_and_a_mended_cycle(colony):
    assert main(colony) == 0
    assert (
        main(["track", "plain.tif", "--preset=outlined", "--out=later", "--pixels_per_mm=9"]) == 0
    )
    plain = pd.read_csv("later/lineage.csv")
    assert plain["cycle_frames"].count() == 2 and plain["cycle_s"].isna().all()
    assert "area_um2" not in pd.read_csv("later/tracks.csv")
    units = f"--um_per_pixel={MICRONS}", f"--frame_interval={INTERVAL}"
    assert main(["correct", "later", *units]) == 0
    for name in ("tracks.csv", "summary.csv", "lineage.csv"):
        pd.testing.assert_frame_equal(pd.read_csv(f"later/{name}"), pd.read_csv(f"run/{name}"))
    rows, summary = pd.read_csv("run/tracks.csv"), pd.read_csv("run/summary.csv")
    assert_allclose(rows["area_um2"], rows["area_px"] * MICRONS**2, 1e-5)
    assert_allclose(rows["cx_um"], rows["cx"] * MICRONS, 1e-5)
    assert_allclose(rows["speed_um_s"], rows["speed_px_s"] * MICRONS, 1e-4)
    assert_allclose(summary["mean_area_um2"], summary["mean_area_px"] * MICRONS**2, 1e-5)

    Path("mends.csv").write_text("frame,id,other_id,action\n8,2,,parent\n")
    assert main(["correct", "run", "mends.csv"]) == 0
    assert pd.read_csv("run/lineage.csv").query("~cut_off")["id"].tolist() == [3]


@pytest.mark.parametrize("way", ["command", "python"])
def test_geff_reads_back_the_same_positions_units_and_divisions(colony, way, monkeypatch):
    import geff
    from geff.validate.data import ValidationConfig

    assert main(colony) == 0
    monkeypatch.setattr(results, "_ROWS_AT_ONCE", 60)
    if way == "command":
        assert main(["export", "run", "--to=geff", "--out=cells.geff"]) == 0
    else:
        trackjax.Tracks.load("run").to_geff("cells.geff")
    checks = ValidationConfig(graph=True, lineage=True, tracklet=True)
    graph, metadata = geff.read("cells.geff", data_validation=checks)
    rows = pd.read_csv("run/tracks.csv")
    nodes = pd.DataFrame.from_dict(dict(graph.nodes(data=True)), "index")
    ours = rows[["frame", "id", "cx", "cy", "time_s", "area_um2"]]
    np.testing.assert_array_equal(nodes[["t", "track_id", "x", "y", "time_s", "area_um2"]], ours)
    assert [(axis.name, axis.unit, axis.scale, axis.scaled_unit) for axis in metadata.axes] == [
        ("t", "frame", pytest.approx(INTERVAL), "second"),
        ("y", "pixel", pytest.approx(MICRONS), "micrometer"),
        ("x", "pixel", pytest.approx(MICRONS), "micrometer"),
    ]
    assert metadata.axes[0].max == 33
    one, other = (nodes.loc[list(ends)] for ends in zip(*graph.edges, strict=True))
    assert len(one) == len(rows) - 2 and set(other["t"].values - one["t"].values) == {1}
    links = set(zip(one["track_id"], other["track_id"], strict=True))
    divisions = {(life[0], label) for label, life in LIVES.items() if life[0]}
    assert {link for link in links if link[0] != link[1]} == divisions


def test_a_geff_replaces_only_an_unchanged_one_and_needs_its_library(colony, capsys, monkeypatch):
    export = ["export", "run", "--to=geff", "--out=cells.geff"]
    assert main([*colony, "--frames=:3"]) == main(export) == 0
    assert main(export) == 1 and "pass --overwrite" in capsys.readouterr().err
    assert main([*export, "--overwrite"]) == 0
    Path("cells.geff/notes.txt").write_text("mine")
    assert main([*export, "--overwrite"]) == 1 and "notes.txt" in capsys.readouterr().err
    assert Path("cells.geff/notes.txt").read_text() == "mine"
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert main(export) == 1 and "pip install geff" in capsys.readouterr().err
