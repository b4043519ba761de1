"""The runner and its folders, with a tracker that only adds up brightness."""

import json

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

from trackjax.errors import InputError
from trackjax.io.frames import open_frames
from trackjax.io.results import append_csv, append_mot
from trackjax.io.run_folder import RunFolder
from trackjax.runner import record
from trackjax.runner.stream import Job, stream

VIDEO = np.arange(200, dtype=np.uint8)[:, None, None] * np.ones((8, 8), np.uint8)
TOTALS = np.arange(200).cumsum().tolist()


def add(spec, hparams, weights, total, frame):
    total += frame.image[0, 0, 0].astype(int)
    return total, total


def tabulate(totals):
    return pd.DataFrame({"frame": np.arange(len(totals)), "total": totals})


def run(out, video=VIDEO, setting=1, prepare=np.asarray, **options):
    def write(folder, chunks):
        for rows in chunks:
            append_csv(folder / "tracks.csv", rows)
        return {}

    job = Job(add, None, (), (), jnp.int32(0), tabulate, prepare)
    identity = {"command": "track", "setting": setting}
    source = open_frames(video, 10)
    return record.record_run(
        out, source, identity, ["tracks.csv"], lambda: (job, write), name="a", **options
    )


def failing_at(index, error):
    def prepare(image):
        if image[0, 0, 0] == index:
            raise error
        return image

    return prepare


def totals(path):
    return pd.read_csv(path)["total"].tolist()


@pytest.mark.parametrize("chunk_size", [1, 7, 500])
def test_padding_leaves_the_state_alone(chunk_size):
    job = Job(add, None, (), (), jnp.int32(0), tabulate)
    chunks = list(stream(job, open_frames(VIDEO, 10).read(slice(100, None, 2)), chunk_size))
    rows = pd.concat([chunk.rows for chunk in chunks])
    assert rows["frame"].tolist() == list(range(100, 200, 2))
    assert rows["time_s"].iloc[-1] == pytest.approx(19.8)
    assert chunks[-1].state == rows["total"].iloc[-1] == sum(range(100, 200, 2))


def test_an_interrupted_run_resumes_where_it_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(record, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, prepare=failing_at(150, KeyboardInterrupt))
    assert not list(tmp_path.glob("[!.]*"))
    with (tmp_path / ".trackjax-work" / "rows.npy").open("ab") as log:
        log.write(b"half a chunk")
    with pytest.raises(InputError, match="unfinished run that differs in setting"):
        run(tmp_path, setting=2)
    assert run(tmp_path, prepare=failing_at(100, AssertionError("tracked again")))["complete"]
    assert totals(tmp_path / "tracks.csv") == TOTALS


def test_rows_before_a_bad_frame_are_kept_and_marked(tmp_path):
    with pytest.raises(InputError, match="frame 70"):
        run(tmp_path, prepare=failing_at(70, InputError("frame 70 is damaged")))
    assert totals(tmp_path / "tracks.partial.csv") == TOTALS[:70]
    assert not (tmp_path / "tracks.csv").exists()
    assert json.loads((tmp_path / "run.json").read_text())["complete"] is False
    run(tmp_path)
    assert sorted(path.name for path in tmp_path.glob("[!.]*")) == ["run.json", "tracks.csv"]


def test_a_finished_run_is_replaced_only_when_asked_and_on_success(tmp_path):
    run(tmp_path)
    assert run(tmp_path)["skipped"]
    for other in ({"setting": 2}, {"video": VIDEO[::-1]}, {"frames": slice(9)}):
        with pytest.raises(InputError, match="--overwrite"):
            run(tmp_path, **other)
    with pytest.raises(InputError, match="damaged"):
        run(tmp_path, prepare=failing_at(70, InputError("damaged")), overwrite=True)
    assert totals(tmp_path / "tracks.csv") == TOTALS
    (tmp_path / "notes.txt").write_text("mine")
    run(tmp_path, frames=slice(9), overwrite=True)
    assert totals(tmp_path / "tracks.csv") == TOTALS[:9]
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["tracks.csv", "run.json", "overlay.mp4"])
def test_someone_elses_file_is_left_alone(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        run(tmp_path, overlay=True)
    assert (tmp_path / name).read_text() == "mine"


def test_a_second_writer_is_refused(tmp_path):
    with (
        RunFolder(tmp_path, {"command": "track"}, [], False),
        pytest.raises(InputError, match="another"),
    ):
        run(tmp_path)


def test_motchallenge_rows_count_from_one(tmp_path):
    box = {"cx": 3.0, "cy": 20.0, "width": 10.0, "height": 30.0, "angle_deg": 0.0}
    append_mot(tmp_path / "t.txt", pd.DataFrame([{"frame": 0, "id": 4, **box, "confidence": 0.5}]))
    assert (tmp_path / "t.txt").read_text() == "1,4,-1.0,6.0,10.0,30.0,0.5,-1,-1,-1\n"
