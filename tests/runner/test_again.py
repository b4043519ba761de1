import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

from trackjax.cli.main import main
from trackjax.errors import InputError, InputNote
from trackjax.runner.again import recall

STORED = Path(__file__).parents[1] / "stored/v0.3.0"
NOTHING = {"changes": {}, "frames": slice(None)}


@pytest.fixture(autouse=True)
def copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "copy"))


def record_of(run):
    return json.loads(Path(run, "run.json").read_text())


def test_one_video_of_a_folder_is_tracked_again_from_anywhere_with_its_flags(monkeypatch):
    Path("videos").mkdir()
    for name in "ab":
        shutil.copy("scene/video.mp4", f"videos/{name}.mp4")
    cv2.imwrite("zones.png", np.pad(np.full((64, 64), 2, np.uint8), 32, constant_values=1))
    flags = ["--preset=paper", "--set=columns=2", "--set=rows=1", "--filters=crbm8", "--seed=3"]
    flags += ["--frames=1:6:2", "--fps=5", "--um_per_pixel=2", "--zones=zones.png"]
    assert main(["track", "videos", "--out=all", "--zone_name=2=middle", *flags]) == 0
    monkeypatch.chdir("scene")
    assert main(["track", "--again=../all/b", "--out=same"]) == 0
    assert Path("same/tracks.csv").read_bytes() == Path("../all/b/tracks.csv").read_bytes()
    assert main(["track", "--again=same", "--out=slower", "--frame_interval=1"]) == 0
    assert (record_of("slower")["source_fps"], record_of("slower")["seed"]) == (1, 3)


def test_a_run_of_0_3_0_gives_its_hints_and_its_settings_but_not_the_automatic_ones():
    path, keywords = recall(Path("run"), [], NOTHING | {"changes": {"steps": "4"}})
    assert (path, keywords["objects"], keywords["pixels_per_mm"]) == ("scene", 3, 4)
    assert (keywords["changes"]["outlines"], keywords["changes"]["steps"]) == ("blobs", "4")
    assert "slots" not in keywords["changes"] and "fps" not in keywords


def test_a_file_that_the_run_does_not_name_is_asked_for_and_marks_replace_detections():
    record = record_of("run") | {name: {"sha256": "0"} for name in ("mask", "detections")}
    Path("run/run.json").write_text(json.dumps(record))
    with pytest.raises(InputError, match="give --mask"):
        recall(Path("run"), [], NOTHING)
    with pytest.warns(InputNote, match="--detections is left out"):
        _, keywords = recall(Path("run"), [], NOTHING | {"mask": "a.png", "marks": "marks.csv"})
    assert keywords["mask"] == "a.png" and "detections" not in keywords
