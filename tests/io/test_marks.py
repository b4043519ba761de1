import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import trackjax
from trackjax.cli.main import main
from trackjax.errors import InputError
from trackjax.interface import Options
from trackjax.io.frames import open_frames
from trackjax.io.given.marks import HEADER, read_marks
from trackjax.io.sequences import find_sequences
from trackjax.multi.hints import read_hints
from trackjax.runner.setup import identity, load, open_source

VIDEO = np.zeros((10, 40, 60, 3), np.uint8)
PLAIN = f"{HEADER}\n3,10.5,5,20,8,object\n9,59,0,,,other\n"
EXPECTED = [[3, 9], [[10.5, 5, 20, 8], [59, 0, 0, 0]], [True, False]]
SCENE = Path(__file__).parents[1] / "stored/v0.3.0/scene/video.mp4"


@pytest.fixture(autouse=True)
def videos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("videos").mkdir()
    for name in ("007", "=b"):
        shutil.copy(SCENE, f"videos/{name}.mp4")


def written(text):
    Path("marks.csv").write_text(text, "utf-8")
    return "marks.csv"


def listed(marks):
    return [column.tolist() for column in marks]


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        PLAIN.removeprefix(HEADER),
        PLAIN.replace(",,,", ",NA,NA,"),
        "\ufeffMine\r\nLabel;Frame;X;Y;W;H\r\nObject;3;10,5;5;20;8\r\nOTHER;9;59;0\r\n;;;;;\r\n",
        f"{HEADER},note\n3.0,10.5,5,20,8,object,a fly\n9,59,0,0,0,other\n",
    ],
)
def test_boxes_and_clicks_are_read_however_they_were_saved(text):
    assert listed(read_marks(written(text), open_frames(VIDEO))) == EXPECTED


def test_a_table_is_read_as_its_file_is_and_clicks_need_no_sizes():
    table = pd.read_csv(written(PLAIN))
    assert listed(read_marks(table, open_frames(VIDEO))) == EXPECTED
    clicks = read_marks(table.drop(columns=["width", "height"]), open_frames(VIDEO))
    assert clicks.box.tolist() == [[10.5, 5, 0, 0], [59, 0, 0, 0]]
    with pytest.raises(InputError, match="has no column width"):
        read_marks(table.rename(columns={"width": "x2", "height": "y2"}), open_frames(VIDEO))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("40,5,5,,,object,=b", "line 3: =b ends before frame 40"),
        ("-1,5,5,,,object,=b", "line 3: frames are whole numbers"),
        ("1,5000,5,,,object,=b", "line 3: the click at 5000,5 is off the frame"),
        ("1,-30,5,20,20,other,=b", "line 3: the box -30,5,20,20 is off the frame"),
        ("1,5,5,20,,object,=b", "line 3: the box 5,5,20,0 is empty"),
        ("1,5,5,,,fly,=b", "line 3: 'fly' is no label"),
        ("1,5,5,,,object,7", "line 3: the input has no sequence '7'; it has 007, =b"),
        ("1,5,5,,,object", "line 3: there are 2 videos, so a column `sequence`"),
    ],
)
@pytest.mark.parametrize("command", [["track"], ["sweep", "track", "--vary=gate=2,3"]])
def test_a_wrong_mark_gives_one_line_before_any_work(command, line, cause, capsys):
    written(f"{HEADER},sequence\n39,5,5,,,object,007\n{line}\n")
    assert main([*command, "videos", "--marks=marks.csv", "--out=run"]) == 1
    (message,) = capsys.readouterr().err.splitlines()
    assert cause in message and not Path("run").exists()


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        (VIDEO, {"causal": True}, "a causal run"),
        (VIDEO, {"detections": np.ones((1, 6))}, "--detections takes the place"),
        (iter(VIDEO), {}, "a stream"),
        (VIDEO, {"preset": "paper"}, "takes no marks"),
    ],
)
def test_marks_are_refused_where_nothing_can_learn_from_them(source, options, cause):
    with pytest.raises(InputError, match=cause):
        trackjax.track(source, marks=written(PLAIN), **options)


def test_a_call_on_one_video_refuses_the_marks_of_another():
    with pytest.raises(InputError, match="no sequence 'c'; it has 007"):
        trackjax.track("videos/007.mp4", marks=pd.read_csv(written(PLAIN)).assign(sequence="c"))


def test_a_video_gets_its_own_marks_and_only_those_decide_its_run():
    def opened(*lines):
        options = Options.of("track", marks=written("\n".join([f"{HEADER},sequence", *lines])))
        source, checked = open_source(find_sequences("videos")[1], options)
        return read_hints(source, checked).marks, identity(load(checked))

    marks, own = opened("2,5,6,,,other,'=b")
    assert listed(marks) == [[2], [[5, 6, 0, 0]], [False]]
    assert opened("1,5,5,,,object,007", "2,5,6,,,other,=b")[1] == own
    assert opened("2,5,6,,,object,=b")[1] != own
    marks, unmarked = opened("1,5,5,,,object,007")
    assert not len(marks.frame) and unmarked["marks"] is None
