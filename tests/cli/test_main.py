import importlib
import os
import subprocess
import sys

import pytest
from absl import flags

from trackjax.cli.main import COMMANDS, main


@pytest.mark.parametrize("command", COMMANDS)
def test_a_tilde_in_any_path_flag_is_the_home_folder(command, monkeypatch):
    monkeypatch.setenv("HOME", "/home/someone")
    values = flags.FlagValues()
    importlib.import_module(f"trackjax.cli.{command.replace('-', '_')}").define_flags(values)
    paths = "out", "filters", "weights", "mask", "data", "video", "zones"
    names = [name for name in paths if name in values]
    values([command, *(f"--{name}=~/a~b" for name in names)])
    assert {values[name].value for name in names} == {"/home/someone/a~b"}


def test_results_go_to_the_home_folder_and_not_to_one_named_tilde(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "boxes.txt").write_text("10,10,20,20\n")
    assert main(["score", "boxes.txt", "boxes.txt", "--out=~/report"]) == 0
    assert (tmp_path / "home/report/scores.csv").is_file() and not (tmp_path / "~").exists()


def test_a_closed_pipe_ends_a_command_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "trackjax", "--help"]
    ended = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (ended.returncode, ended.stderr) == (141, b"")
