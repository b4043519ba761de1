"""Stacks in HDF5 files."""

import json

import h5py
import numpy as np
import pytest

from tests.io.stacks import VOLUMES, planes
from trackjax.errors import InputError
from trackjax.io.frames import open_frames
from trackjax.io.sequences import find_sequences

STACK = VOLUMES[:, 0, 0]


def write(path, **arrays):
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file.create_dataset(name, data=array, compression="gzip")
    return path


@pytest.mark.parametrize(
    "arrays",
    [
        {"session/camera/frames": STACK, "times": np.arange(6), "boxes": np.ones((6, 20, 4))},
        {"mask": STACK, "full_data": STACK[:1]},
    ],
    ids=["beside tables", "Tierpsy"],
)
def test_the_only_stack_is_found(tmp_path, arrays):
    write(tmp_path / "a.h5", **arrays)
    (sequence,) = find_sequences(tmp_path)
    np.testing.assert_array_equal(planes(sequence.frames), STACK)


def test_stated_axes_are_obeyed(tmp_path):
    tagged = write(tmp_path / "ilastik.h5", data=VOLUMES.transpose(0, 4, 3, 1, 2))
    with h5py.File(tagged, "r+") as file:
        file["data"].attrs["axistags"] = json.dumps({"axes": [{"key": key} for key in "txyzc"]})
    np.testing.assert_array_equal(planes(tagged, channel=1, z=2), VOLUMES[:, 2, 1])
    labelled = write(tmp_path / "labelled.h5", data=STACK.transpose(1, 2, 0))
    with h5py.File(labelled, "r+") as file:
        for dimension, label in zip(file["data"].dims, "yxt", strict=True):
            dimension.label = label
    np.testing.assert_array_equal(planes(labelled), STACK)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"raw": STACK, "labels": STACK}, r"2 stacks, labels \(6, 9, 11\), raw \(6, 9, 11\)"),
        ({"table": np.ones((50, 9))}, "holds no stack"),
    ],
)
def test_no_stack_is_guessed(tmp_path, arrays, message):
    with pytest.raises(InputError, match=message):
        open_frames(write(tmp_path / "a.h5", **arrays))


def test_damage_and_a_missing_filter_are_told_apart(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        stack = file.create_dataset("a", data=STACK, chunks=(1, 9, 11), compression="gzip")
        stack.id.write_direct_chunk((4, 0, 0), b"damage")
    with pytest.raises(InputError, match="damaged at frame 4"):
        planes(path)
    (cut := tmp_path / "cut.h5").write_bytes(path.read_bytes()[:-99])
    with pytest.raises(InputError, match="cut short or damaged, or is not an HDF5"):
        open_frames(cut)
    with h5py.File(blosc := tmp_path / "blosc.h5", "w") as file:
        file.create_dataset("a", STACK.shape, "u1", compression=32001, allow_unknown_filter=True)
    with pytest.raises(InputError, match="filter 32001, which is not installed"):
        open_frames(blosc)


def test_the_cells_are_read_from_their_only_stack(shared_data):
    with h5py.File(path := shared_data / "faults/hdf5/cells.hdf5", "r") as file:
        expected = file["mask"][:]
    np.testing.assert_array_equal(planes(path), expected)
    assert (len(expected), open_frames(path).fps) == (20, None)
