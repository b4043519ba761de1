import shutil

import pandas as pd
import pytest
import tifffile
from matplotlib.figure import Figure
from PIL import Image

from tests import arena
from tests.analysis.outlined import pictures, told_of
from trackjax.cli.main import main
from trackjax.io.scenes import write_scene
from trackjax.presets import TRACKERS

BLANK = Image.new("L", (1, 1))


@pytest.fixture(scope="session")
def told():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(TRACKERS, ("track", "told"), arena.TRACKER)
        yield


@pytest.fixture(scope="session")
def tracked(tmp_path_factory, told):
    """A folder with the arena's `scene`, and its `run` under the default outputs."""
    folder = tmp_path_factory.mktemp("arena")
    write_scene(arena.SCENE, folder / "scene")
    assert main(["track", str(folder / "scene"), "--preset=told", f"--out={folder}/run"]) == 0
    return folder


@pytest.fixture
def run(tracked, tmp_path, monkeypatch):
    """A copy of that run in the current folder, beside the file that mends it."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mends.csv").write_text(arena.MENDS)
    return shutil.copytree(tracked / "run", tmp_path / "run")


@pytest.fixture
def final_rows():
    """Makes final rows of round objects from each identity's centres, as x + iy by frame."""

    def make(paths, **columns):
        records = [
            (f, f / 10, n, p.real, p.imag)
            for n, path in paths.items()
            for f, p in dict(path).items()
        ]
        rows = pd.DataFrame(records, columns=["frame", "time_s", "id", "cx", "cy"])
        plain = {
            "width": 10.0,
            "height": 10.0,
            "angle_deg": 0.0,
            "confidence": 1.0,
            "filled": False,
        }
        rows = rows.assign(**plain, shift_x=0.0, shift_y=0.0, tracklet=rows["id"]).assign(**columns)
        return rows.sort_values(["frame", "id"], ignore_index=True)

    return make


@pytest.fixture
def outlined(monkeypatch, tmp_path):
    """Makes "outlined" a preset for some label images, and writes their video as a stack."""
    monkeypatch.chdir(tmp_path)
    # Drawing would take most of these tests' time.
    monkeypatch.setattr(Figure, "savefig", lambda _, file, **options: BLANK.save(file, "png"))

    def prepare(labels, parents=None, path="video.tif", **options):
        monkeypatch.setitem(TRACKERS, ("track", "outlined"), told_of(labels, parents))
        options = {"metadata": {"axes": "TYX"}} | options
        tifffile.imwrite(path, pictures(labels), imagej=True, **options)

    return prepare
