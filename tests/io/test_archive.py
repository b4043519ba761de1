import hashlib
import io
import json
import tracemalloc
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from trackjax.analysis.labels import label_images
from trackjax.errors import InputError
from trackjax.io.runs.archive import read_archive
from trackjax.io.runs.run_folder import pack_rows, unpack_rows

RUN = Path(__file__).parents[1] / "stored/v0.3.0/run"
RECORD = json.loads((RUN / "run.json").read_text())
with zipfile.ZipFile(RUN / "archive.zip") as stored:
    ENTRIES = {name: stored.read(name) for name in stored.namelist()}
FACTS = json.loads(ENTRIES["facts.json"])
(RUNS,) = unpack_rows(io.BytesIO(ENTRIES["outlines"]))
LARGE = 2**26


def read(path, record=RECORD):
    archive = read_archive(path, record)
    _, make = next(label_images(archive, archive.rows))
    return pd.concat(archive.rows), make(), archive.picture


def repack(path, changes, method=zipfile.ZIP_DEFLATED):
    """An archive with other entries but sound checksums, and the record that agrees with it."""
    entries = ENTRIES | changes
    name = "run-" + hashlib.sha256(entries["rows"] + entries["outlines"]).hexdigest()[:12]
    if "facts.json" not in changes:
        entries["facts.json"] = json.dumps(FACTS | {"id": name})
    with zipfile.ZipFile(path, "w", method) as packed:
        for entry, data in entries.items():
            packed.writestr(entry, data)
    return path, RECORD | {"archive_id": name}


def chunk(data):
    packed = zlib.compress(data)
    return len(packed).to_bytes(8) + packed


def assert_as_stored(found):
    rows, *others = read(RUN / "archive.zip")
    pd.testing.assert_frame_equal(found[0], rows)
    np.testing.assert_equal(list(found[1:]), others)


def test_an_archive_that_was_zipped_again_reads_the_same(tmp_path):
    assert_as_stored(read(*repack(tmp_path / "archive.zip", {})))


def test_damage_to_any_header_gives_one_error_or_changes_nothing(tmp_path):
    whole, path, refused = (RUN / "archive.zip").read_bytes(), tmp_path / "archive.zip", 0
    for place in [*range(60), *range(len(whole) - 240, len(whole), 2)]:
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x61]) + whole[place + 1 :])
        try:
            archive = read_archive(path, RECORD)
        except InputError:
            refused += 1
        else:
            assert archive.picture == ENTRIES["first.jpg"] and len(next(iter(archive.rows))) == 120
    assert refused > 50


FAULTS = {
    "inflating facts": lambda: {"facts.json": b" " * LARGE + ENTRIES["facts.json"]},
    "an inflating picture": lambda: {"first.jpg": ENTRIES["first.jpg"] + bytes(LARGE)},
    "an inflating chunk": lambda: {"rows": chunk(bytes(LARGE))},
    "a cut chunk": lambda: {"rows": ENTRIES["rows"][:-9]},
    "no table": lambda: {"rows": chunk(b"junk")},
    "other columns": lambda: {"rows": ENTRIES["outlines"]},
    "a vast image": lambda: {"outlines": pack_rows(RUNS.assign(length=2**24, columns=2**12))},
    "a ragged image": lambda: {"outlines": pack_rows(RUNS.iloc[1:])},
    "no picture": lambda: {"first.jpg": b"junk"},
    "no facts": lambda: {"facts.json": b"[]"},
    "other frames": lambda: {"facts.json": json.dumps(FACTS | {"frames": [0, 10**9, 1]})},
    "another size": lambda: {"facts.json": json.dumps(FACTS | {"size": [10**5, 10**5]})},
}


@pytest.mark.parametrize("fault", FAULTS)
def test_wrong_contents_give_one_error_in_little_memory(tmp_path, fault):
    made = repack(tmp_path / "archive.zip", FAULTS[fault]())
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=r"archive\.zip is missing, damaged"):
            read(*made)
        assert tracemalloc.get_traced_memory()[1] < LARGE
    finally:
        tracemalloc.stop()


def test_the_most_regular_rows_that_we_write_are_read():
    rows = pd.DataFrame({"frame": np.zeros(LARGE // 8, np.int64)})
    assert len(next(unpack_rows(io.BytesIO(pack_rows(rows))))) == len(rows)
