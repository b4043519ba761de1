"""A data set as an accelerator runs it, on the CPU."""

import dataclasses
import os
import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest

from tests.runner.test_toy import TOY, VIDEO
from trackjax import presets, tracker
from trackjax.cli.main import main
from trackjax.io.runs.encoding import write_video
from trackjax.runner import hosts, setup, steps

VIDEOS = {"a": VIDEO, "b": VIDEO[:9, ::-1], "c": VIDEO[:25, :50], "e": VIDEO[::-1], "f": VIDEO[5:]}


def results(folder, *arguments):
    status = main([*arguments, f"--out={folder}"])
    return status, {p.parent.name: pd.read_csv(p) for p in sorted(folder.glob("*/tracks.csv"))}


def test_sequences_of_any_length_and_size_run_in_lanes_on_every_device(tmp_path, monkeypatch):
    monkeypatch.setattr(presets, "TRACKERS", dict(presets.TRACKERS))
    tracker.register(dataclasses.replace(TOY, runtime=tracker.Runtime(lanes=4)))
    (videos := tmp_path / "set").mkdir()
    for name, video in VIDEOS.items():
        write_video(videos / f"{name}.mp4", iter(np.ascontiguousarray(video)), 10)
    (videos / "d.mp4").write_bytes(b"junk")
    command = "track", str(videos), "--preset=toy", "--set=gain=0.5"
    alone = results(tmp_path / "alone", *command)

    calls, run = [], steps.Program.__call__

    def watch(program, *own):
        result = run(program, *own)
        if type(own[0]) is list:
            calls.append((len(set(map(id, own[0]))), *jax.tree.leaves(result)[0].devices()))
        return result

    monkeypatch.setattr(hosts, "on_a_cpu", lambda: False)
    monkeypatch.setattr(steps.Program, "__call__", watch)
    together = results(tmp_path / "together", *command)
    assert alone[0] == together[0] == 1 and list(together[1]) == list(VIDEOS)
    for name in VIDEOS:
        pd.testing.assert_frame_equal(together[1][name], alone[1][name])
    assert max(lanes for lanes, _ in calls) >= 2
    assert {device for _, device in calls} == set(jax.local_devices())


@pytest.mark.slow
def test_the_same_on_two_devices():
    flags = {"XLA_FLAGS": "--xla_force_host_platform_device_count=2"}
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "any_length"]
    subprocess.run(command, env=os.environ | flags, check=True)


@pytest.mark.slow
def test_the_default_follow_finds_the_same_boxes_in_lanes(tmp_path, monkeypatch):
    for name, count in [("a", 12), ("b", 7)]:
        (folder := tmp_path / "set" / name).mkdir(parents=True)
        write_video(folder / "video.mp4", iter(VIDEO[:count]), 10)
        (folder / "groundtruth_rect.txt").write_text("5,7,16,16\n" * count)
    default = presets.find("follow", "default")
    narrow = dataclasses.replace(default, runtime=dataclasses.replace(default.runtime, lanes=2))
    monkeypatch.setattr(setup, "find", lambda *_: narrow)
    alone = results(tmp_path / "alone", "follow", str(tmp_path / "set"))
    monkeypatch.setattr(hosts, "on_a_cpu", lambda: False)
    together = results(tmp_path / "together", "follow", str(tmp_path / "set"))
    assert alone[0] == together[0] == 0 and alone[1]["a"]["cx"].iloc[-1] > 30
    for name in "ab":
        pd.testing.assert_frame_equal(together[1][name], alone[1][name], atol=0.5)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, "false"),
        ({"XLA_PYTHON_CLIENT_PREALLOCATE": "true"}, "true"),
        ({"XLA_CLIENT_MEM_FRACTION": ".4"}, None),
    ],
)
def test_a_gpus_memory_is_taken_as_needed_unless_the_user_chose(monkeypatch, given, expected):
    monkeypatch.setattr(os, "environ", dict(given))
    hosts.share_memory()
    assert os.environ.get("XLA_PYTHON_CLIENT_PREALLOCATE") == expected
