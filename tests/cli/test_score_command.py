import json

import pandas as pd
import pytest

from trackjax.cli.main import main

BOXES = "10,10,20,20\n12,10,20,20\n"
OBJECTS = "1,1,10,10,20,20,1\n2,1,12,10,20,20,1\n"
NAMES = ["=1+1", r"_$\x_1$"]


@pytest.fixture
def arguments(tmp_path, monkeypatch):
    def write(text):
        monkeypatch.chdir(tmp_path)
        (tmp_path / "truth.txt").write_text(text)
        (tmp_path / f"{NAMES[0]}.txt").write_text(text)
        (tmp_path / f"{NAMES[1]}.txt").write_text(text.replace("12", "92"))
        return ["score", *(f"{name}.txt" for name in NAMES), "truth.txt"]

    return write


@pytest.mark.parametrize(
    ("text", "key", "files"),
    [
        (BOXES, "precision", {"scores.csv", "success.png", "precision.png"}),
        (OBJECTS, "recall", {"scores.csv", "recall_motp.csv", "recall_motp.png"}),
    ],
)
def test_several_results_are_written_once(arguments, tmp_path, capsys, text, key, files):
    command = [*arguments(text), "--out=report", "--json"]
    assert main(command) == 0
    results = json.loads(capsys.readouterr().out)["results"]
    assert [results[name][key] for name in NAMES] == [1, 0.5]
    assert {path.name for path in (tmp_path / "report").glob("[!.]*")} == files
    table = tmp_path / "report" / "scores.csv"
    assert pd.read_csv(table).set_index("tracker")[key].to_dict() == {"'=1+1": 1, NAMES[1]: 0.5}

    assert main(command) == 1
    assert "--overwrite" in capsys.readouterr().err
    before = table.read_text()
    assert main([*command, "--frames=1:", "--overwrite"]) == 0
    assert table.read_text() != before
    table.write_text("mine")
    assert main([*command, "--overwrite"]) == 1
    assert "not as trackjax left it" in capsys.readouterr().err
    assert table.read_text() == "mine"


def test_the_table_is_in_percent(arguments, capsys):
    assert main([*arguments(OBJECTS), "--frames=1:"]) == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert rows[2] == ["=1+1", "truth", *["100.0"] * 7, "0"]
    assert rows[3][2:5] == ["0.0", "-100.0", "0.0"]


@pytest.mark.parametrize(
    "flag", ["--iou=0", "--iou=50", "--iou=nan", "--frames=::0", "--frames=9:", "--out=truth.txt"]
)
def test_a_bad_flag_gives_one_line(arguments, capsys, flag):
    assert main([*arguments(OBJECTS), flag]) == 1
    output = capsys.readouterr()
    assert (output.out, output.err.count("\n")) == ("", 1)
