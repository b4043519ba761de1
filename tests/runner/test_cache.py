import os
import shutil
from pathlib import Path

import pytest

import trackjax
from trackjax.io.frames import open_frames
from trackjax.multi.calibrate import sampling
from trackjax.multi.calibrate.plan import Hints
from trackjax.runner import cache

VIDEO = Path(__file__).parents[1] / "stored/v1/scene/video.mp4"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "cache").mkdir()
    monkeypatch.setattr(cache, "_folder", tmp_path / "cache")
    return tmp_path / "cache"


def test_a_damaged_or_missing_cache_only_costs_time(folder):
    assert [cache.remember("key", lambda n=n: b"%d" % n) for n in (1, 2)] == [b"1", b"1"]
    (entry,) = folder.iterdir()
    entry.write_bytes(entry.read_bytes()[:-1] + b"9")
    assert cache.remember("key", lambda: b"3") == b"3"
    shutil.rmtree(folder)
    folder.touch()
    assert cache.remember("key", lambda: b"4") == b"4"


def test_a_survey_is_repeated_only_if_the_file_or_what_it_reads_has_changed(
    folder, tmp_path, monkeypatch
):
    video, (spec, hparams, _) = shutil.copy(VIDEO, tmp_path), trackjax.tracker.load_preset()
    plans, survey = [], sampling.survey
    monkeypatch.setattr(
        sampling, "survey", lambda *given: plans.append(survey(*given)) or plans[-1]
    )

    def surveys(frames=slice(None), **changes):
        plan = sampling.survey_ahead(
            open_frames(video), frames, spec, hparams._replace(**changes), Hints()
        )
        assert (plan.background.image == plans[-1].background.image).all()
        assert (plan.spec, plan.scale, len(plan.blobs)) == (plans[-1].spec, 1, len(plans[-1].blobs))
        return len(plans)

    assert [surveys(), surveys(), surveys(gate=2), surveys(vote=0.3), surveys(slice(9))] == [
        1,
        1,
        1,
        2,
        3,
    ]
    os.utime(video, ns=(0, 0))
    assert surveys() == 4


def test_a_researchers_own_function_is_never_stored(folder):
    spec, *_ = trackjax.tracker.load_preset("paper", {"features": lambda *_: None})
    assert cache.traced(None, (spec,)) is None
