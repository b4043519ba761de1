"""Whatever the bytes, a reader gives a result or an InputError. What we write, we read back."""

import contextlib
import io
import json
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
import tifffile
from hypothesis import example, given
from hypothesis import strategies as st

from trackjax.cli import shared_flags
from trackjax.errors import InputError
from trackjax.filters.bank import FilterBank
from trackjax.io.annotations import describe_truth, read_boxes, read_objects
from trackjax.io.banks import load_bank, save_bank
from trackjax.io.frames import open_frames
from trackjax.io.runs.result_files import find_result
from trackjax.io.runs.results import append_mot, tidy, upright
from trackjax.io.sequences import find_sequences
from trackjax.io.tables import append_csv, read_table, write_table
from trackjax.io.weights.first_layers import read_candidates
from trackjax.metrics.scoring import score
from trackjax.sweeps.grid import expand

STORED = Path(__file__).parents[1] / "stored" / "v1"
BOX = ["cx", "cy", "width", "height", "angle_deg"]
TEXTS = [
    b"1,1,10,20,30,40,1,1,0.5\n2,1,11,21,30,40,1,1,1\n",
    b"frame,time_s,id,cx,cy,width,height,angle_deg\n0,,1,5,6,7,8,9\n1,,1,5,6,7,8,9\n",
    b"10\t20\t30\t40\n11 21 30 40\n",
    b"1;2;3,5;2;3;4;1;4\n1;2;3;2;3;4;1;4\n",
    b"Frame," + b",".join(b"BoundingBox_%c%d" % (a, n) for n in range(1, 5) for a in b"XY")
    + b",ObjectType\n0,1,1,5,1,5,4,1,4,Car\n",
]  # fmt: skip
PIECES = [*(bytes([each]) for each in b',;\t \n\r"#-.019e=[\0\xff'), b"nan", b"inf", b"1e999", b""]
PIECES += [b"1e300", b"9" * 20, b"id", b"x", b"{}", "\N{ARABIC-INDIC DIGIT ONE}".encode()]


@st.composite
def damaged(draw, samples, pieces=None):
    data = bytearray(draw(st.sampled_from(samples)))
    for _ in range(draw(st.integers(1, 4))):
        at, piece = (
            draw(st.integers(0, len(data))),
            draw(st.sampled_from(PIECES) if pieces is None else pieces),
        )
        data[at : at + draw(st.sampled_from([0, 1, len(piece), 5, len(data)]))] = piece
    return bytes(data)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


@given(damaged(TEXTS))
def test_annotations(folder, data):
    (path := folder / "boxes.txt").write_bytes(data)
    with contextlib.suppress(InputError):
        assert np.isfinite(read_objects(path)[BOX].to_numpy(float)).all()
    with contextlib.suppress(InputError):
        assert read_boxes(path).shape[1:] == (4,)
    with contextlib.suppress(InputError):
        assert describe_truth(path).truth == path
    with contextlib.suppress(InputError):
        assert json.dumps(score(path, path), allow_nan=False)


@given(damaged([(STORED / "scene/seqinfo.ini").read_bytes()]))
def test_sequence_settings(folder, data):
    (folder / "sequence").mkdir(exist_ok=True)
    (folder / "sequence/seqinfo.ini").write_bytes(data)
    with contextlib.suppress(InputError):
        assert find_sequences(folder / "sequence")[0].kind == "mot"


VALUES = st.recursive(st.none() | st.integers() | st.floats() | st.text(max_size=3), st.lists)


@given(st.sampled_from(["complete", "command", "frames", "box_origin", "format_version"]), VALUES)
def test_a_runs_record(folder, key, value):
    record = json.loads((STORED / "follow-run/run.json").read_bytes()) | {key: value}
    (run := folder / "run").mkdir(exist_ok=True)
    (run / "run.json").write_text(json.dumps(record))
    (run / "boxes.txt").write_bytes((STORED / "follow-run/boxes.txt").read_bytes())
    with contextlib.suppress(InputError):
        assert find_result(run, *find_sequences(STORED / "target"), True).path.exists()
        assert 0 <= score(run, STORED / "target")["auc"] <= 1


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


STACK = np.arange(3 * 8 * 8, dtype=np.uint16).reshape(3, 8, 8)
BINARIES = {
    "stack.tif": written(lambda file: tifffile.imwrite(file, STACK, imagej=True)),
    "image.png": cv2.imencode(".png", STACK[0])[1].tobytes(),
    "video.mp4": (STORED / "scene/video.mp4").read_bytes(),
    "bank.safetensors": (STORED / "bank.safetensors").read_bytes(),
    "layer.npz": written(lambda file: np.savez(file, weight=np.ones((4, 3, 5, 5), "f4"))),
}


@pytest.mark.parametrize("name", BINARIES)
@given(data=st.data())
def test_binary_files(folder, name, data):
    spoilt = data.draw(damaged([BINARIES[name]], st.binary(min_size=1, max_size=4)))
    (path := folder / name).write_bytes(spoilt)
    with contextlib.suppress(InputError):
        if path.suffix in (".safetensors", ".npz"):
            assert np.isfinite(read_candidates(path).filters).all()
        else:
            assert {frame.image.dtype.name for frame in open_frames(path).read()} == {"uint8"}


@given(damaged([b"lin:0:1:3", b"log:1:100", b"1,2,3,4", b"1:5:2"]))
def test_flags(data):
    text = data.decode("latin-1")
    for parse in (shared_flags.parse_box, shared_flags.parse_frames):
        with contextlib.suppress(InputError):
            assert parse(text)
    for default, draws in [(0.5, None), (5, None), (5, 3)]:
        with contextlib.suppress(InputError):
            assert expand({"rate": text}, {"rate": default}, draws, 0)


PLACE, SIDE = st.floats(-8192, 8192), st.floats(0.01, 8192)
ROWS = st.lists(st.tuples(PLACE, PLACE, SIDE, SIDE, st.floats(-45, 45)), min_size=1, max_size=4)


@given(ROWS)
def test_tracks_are_read_as_they_were_written(folder, boxes):
    rows = pd.DataFrame(boxes, columns=BOX).rename_axis("frame").reset_index()
    rows = tidy(rows.assign(time_s=np.nan, id=7, confidence=1.0))
    for write, expected in [(append_csv, rows), (append_mot, upright(rows))]:
        (path := folder / "tracks").unlink(missing_ok=True)
        write(path, rows)
        columns = ["frame", "id", *BOX]
        np.testing.assert_allclose(read_objects(path)[columns], expected[columns], atol=0.011)


@given(st.lists(st.tuples(st.floats(), st.floats(width=32), st.integers(-9, 9), st.booleans())))
@example([(0.0, 0.1, 1, True), (-0.0, np.nan, 1, False), (1e-5, 1e16, 0, True)])
def test_numbers_are_written_as_pandas_writes_them(folder, rows):
    table = pd.DataFrame(np.array(rows, "f8,f4,i8,?"))
    (path := folder / "numbers.csv").unlink(missing_ok=True)
    append_csv(path, table[:1])
    append_csv(path, table[1:])
    assert path.read_text() == table.to_csv(index=False, lineterminator="\n")


@given(
    st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1), min_size=1)
)
@example(["a\r=1+1", "\r", "NA", "None", "007"])
def test_text_stays_text_in_a_table(folder, names):
    write_table(path := folder / "table.csv", pd.DataFrame({"name": names, "score": 1}))
    assert read_table(path, ["name"])["name"].tolist() == names


@given(st.integers(1, 5), st.integers(1, 9), st.sampled_from([1, 3]))
def test_a_bank_is_read_as_it_was_written(folder, count, size, channels):
    filters = np.random.default_rng(0).normal(size=(channels, size, size, count)).astype("f4").T
    save_bank(folder / "bank", FilterBank(filters), {})
    np.testing.assert_array_equal(load_bank(folder / "bank").filters, filters)


def test_a_tables_numbers_are_read_to_the_last_digit(folder):
    table = pd.DataFrame({"score": [*np.random.default_rng(0).random(200), np.nan, np.inf]})
    table = table.assign(name="007", seed=3, diverged=False, empty=np.nan)
    write_table(folder / "table.csv", table)
    pd.testing.assert_frame_equal(
        read_table(folder / "table.csv", ["name"]), table, check_exact=True
    )
