"""Names for zones, and each video's own drawings."""

import csv
import dataclasses
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import trackjax
from tests.analysis.outlined import draw
from trackjax.cli.main import main
from trackjax.errors import InputError
from trackjax.interface import Runtime
from trackjax.io.annotations import read_objects
from trackjax.io.given.drawings import drawing_for, name_zones
from trackjax.io.given.masks import read_zones
from trackjax.presets import TRACKERS

RED, BLUE = (237, 28, 36), (63, 72, 204)


def halves(left, right, edge=40):
    image = np.zeros((40, 80, 3), np.uint8)
    image[:, :edge], image[:, edge:] = left, right
    return image


@pytest.fixture
def videos(outlined):
    """Two videos of an animal that walks from x = 10.5 to 68.5, and a folder of their zones."""
    images = np.zeros((30, 40, 80), np.int32)
    for frame, image in enumerate(images):
        draw(image, 1, 10.5 + 2 * frame + 20j, 12, 6)
    for folder in ("videos", "drawn"):
        Path(folder).mkdir()
    for name in ("a", "=b"):
        outlined(images, path=f"videos/{name}.tif")
    Image.fromarray(halves(RED, BLUE)).save("drawn/a.png")
    Image.fromarray(halves(BLUE, RED, 20)).save("drawn/=b_zones.png")
    return ["track", "videos", "--preset=outlined", "--fps=10", "--out=all"]


def test_each_video_has_its_own_zones_and_a_colour_has_one_name_in_all(videos, capsys):
    names = "--zone_name=red=food", "--zone_name=#0000ff=nest"
    assert main([*videos, "--zones=drawn", *names, "--bin_seconds=1"]) == 0
    summary, bins = pd.read_csv("all/summary.csv"), pd.read_csv("all/bins.csv")
    rows = summary.set_index("sequence")["zone_food_rows"].to_dict()
    assert (
        rows == {"a": 15, "'=b": 25} == bins.groupby("sequence")["zone_food_rows"].sum().to_dict()
    )
    assert (
        trackjax.track("videos/=b.tif", preset="outlined", zones="drawn")
        .summary["zone_1_rows"]
        .item()
        == 5
    )

    Image.fromarray(halves(RED, BLUE, 60)).save("drawn/a.png")
    assert main(["correct", "all", "--zones=drawn", *names]) == 0
    assert set(pd.read_csv("all/summary.csv")["zone_food_rows"]) == {25}
    assert main(["correct", "all"]) == 0
    assert "zone_food_s" in pd.read_csv("all/bins.csv")

    before = Path("all/=b/run.json").read_text()
    Path("drawn/a.png").unlink()
    capsys.readouterr()
    for words in ([*videos, "--overwrite"], ["correct", "all"]):
        assert main([*words, "--zones=drawn"]) == 1
        (line,) = capsys.readouterr().err.splitlines()
        assert "drawn has no zones for a; add a.png" in line
    assert Path("all/=b/run.json").read_text() == before
    assert main([*videos, "--overwrite"]) == 0 and not list(Path("all").rglob("bins.csv"))


def test_a_users_own_table_of_bins_is_kept(videos, capsys):
    Path("all").mkdir()
    Path("all/bins.csv").write_text("mine")
    assert main([*videos, "--bin_seconds=1", "--overwrite"]) == 1 and not Path("all/a").exists()
    assert main(videos) == 0 and Path("all/bins.csv").read_text() == "mine"


def test_each_video_has_its_own_mask_and_regions_also_under_one_detector(
    videos, monkeypatch, capsys
):
    default = TRACKERS["track", "default"]

    def learn_once(spec, hparams, weights, sources, options):
        regions = {each.sequence: default.runtime.check(each, options).regions for each in sources}
        seen = {name: np.bincount(each[0]).tolist() for name, each in regions.items()}
        return {"seen.json": json.dumps(seen).encode()}

    told = TRACKERS["track", "outlined"]
    runtime = Runtime(default.runtime.options, learn_once=learn_once)
    told = dataclasses.replace(told, runtime=runtime)
    monkeypatch.setitem(TRACKERS, ("track", "outlined"), told)
    assert main([*videos, "--one_detector", "--bin_seconds=0.01"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "between frames" in line
    for name, edge, other in [("a", 50, BLUE), ("=b", 30, RED), ("c", 10, RED)]:
        Image.fromarray(halves(255, 0, edge)).save(f"drawn/{name}_mask.png")
        Image.fromarray(halves(RED, other)).save(f"drawn/{name}_regions.png")
        if name == "=b":
            command = [*videos, "--mask=drawn", "--regions=drawn", "--one_detector"]
            assert main(command) == 0
    Path("videos/c.tif").write_bytes(Path("videos/a.tif").read_bytes())
    assert main(command) == 0
    seen = json.loads(Path("all/one-detector/seen.json").read_text())
    assert seen == {"a": [30, 40, 10], "=b": [50, 30]}  # the added video changes no detector
    records = [json.loads(path.read_text()) for path in Path("all").glob("*/run.json")]
    assert len({each["mask"]["sha256"] for each in records if "sequence" in each}) == 3


@pytest.mark.parametrize("name", ["=1+1", "<b>", "NA", "007", 'a, "b"; $x_$', "to_mm"])
def test_a_zones_name_stays_text(videos, name):
    options = {"preset": "outlined", "fps": 10, "um_per_pixel": 2, "bin_seconds": 1}
    tracks = trackjax.track("videos/a.tif", zones="drawn", zone_names={2: name}, **options)
    assert tracks.to_dataframe()["zone_name"].tolist() == [""] * 15 + [name] * 15
    assert len(tracks.to_napari()) == 2
    tracks.save("run")
    assert main(["correct", "run"]) == 0
    assert main(["export", "run", "--to=movement", "--out=poses.csv"]) == 0
    for path in Path("run").glob("*.csv"):
        cells = [cell for row in csv.reader(path.read_text().splitlines()) for cell in row]
        assert not any(cell.startswith("=") for cell in cells)
    loaded = trackjax.Tracks.load("run")
    assert loaded.to_dataframe()["zone_name"].iloc[-1] == name
    ends = "s", "rows", "entries", "latency_s"
    assert list(loaded.summary.filter(regex="^zone_[^1]")) == [f"zone_{name}_{end}" for end in ends]
    assert loaded.bins[f"zone_{name}_rows"].sum() == 15
    assert len(read_objects(Path("run/tracks.csv"))) == 30


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ({"3": "x"}, "no zone 3 to name 'x'; there are: 1, 2"),
        ({"yellow": "x"}, "their colours are: #ed1c24, #3f48cc"),
        ({"left": "x"}, "its number or its colour"),
        ({"1": "x", "red": "y"}, "named both"),
        ({"1": "x", "2": "x"}, "two zones"),
        ({"1": "2"}, "two zones"),
        ({"1": "a\nb"}, "one line"),
        ({"1": ""}, "one line"),
    ],
)
def test_a_name_that_fits_no_one_zone_is_refused(names, message):
    drawing = halves(RED, BLUE)
    with pytest.raises(InputError, match=message):
        name_zones(names, read_zones(drawing, 80, 40), drawing)


def test_a_drawing_is_never_guessed(tmp_path):
    for name in ("trial1.png", "trial1_mask.png", "trial10.png", "trial10.tif"):
        (tmp_path / name).touch()
    assert drawing_for(tmp_path, "zones", "trial1").name == "trial1.png"
    assert drawing_for(tmp_path, "mask", "trial1").name == "trial1_mask.png"
    for sequence, message in [("trial10", "are both"), ("trial", "has no"), (None, "no name")]:
        with pytest.raises(InputError, match=message):
            drawing_for(tmp_path, "zones", sequence)
