"""SER videos, whose header states no rate."""

import struct

import numpy as np
import pytest

from tests.io.stacks import VOLUMES, planes, times
from trackjax.errors import InputError
from trackjax.io.frames import open_frames
from trackjax.io.sequences import find_sequences

STACK = VOLUMES[:, 0, 0]
TAKEN = [0, 0.1, 0.2, 0.5, 0.6, 0.7]


def write(path, stack, seconds):
    colour, (count, height, width) = 100 * (stack.ndim == 4), stack.shape[:3]
    layout = 0, colour, 0, width, height, 8 * stack.itemsize, count
    header = struct.pack("<14s7i136x", b"LUCAM-RECORDER", *layout)
    ticks = 638 * 10**15 + np.rint(np.array(seconds) * 1e7).astype("<i8")
    path.write_bytes(header + stack.tobytes() + ticks.tobytes())
    return path


@pytest.mark.parametrize(
    "stack", [STACK, STACK.astype("<u2"), np.stack([STACK] * 3, -1)], ids=["8", "16", "RGB"]
)
def test_each_frame_has_the_time_that_the_trailer_gives(tmp_path, stack):
    source = open_frames(write(tmp_path / "a.ser", stack, TAKEN))
    np.testing.assert_allclose(times(source), TAKEN)
    found = [np.atleast_3d(frame.values)[..., 0] for frame in source.read()]
    np.testing.assert_array_equal(found, STACK)
    assert source.fps == pytest.approx(10)


@pytest.mark.parametrize(
    ("seconds", "expected"),
    [([], [np.nan] * 6), ([0] * 6, [np.nan] * 6), ([0, 0, 2, 2, 5, 5], range(6))],
    ids=["no trailer", "no clock", "a coarse clock"],
)
def test_no_rate_is_made_up(tmp_path, seconds, expected):
    path = write(tmp_path / "a.ser", STACK, seconds)
    np.testing.assert_allclose(times(open_frames(path)), expected)


def test_a_long_trailer_is_no_frame_and_samples_keep_their_times(tmp_path):
    path = write(tmp_path / "a.ser", np.tile(STACK, (100, 1, 1)), np.arange(600) / 5)
    source = open_frames(path)
    assert len(planes(path)) == source.length == 600
    samples = source.sample(3)
    assert [5 * frame.time for frame in samples] == pytest.approx([f.index for f in samples])
    assert len(samples) == 3 and samples[-1].index > 500


def test_parts_follow_on_and_a_folder_is_a_data_set(tmp_path):
    paths = [write(tmp_path / f"{name}.ser", STACK, TAKEN) for name in "ab"]
    assert times(open_frames(paths))[5:8] == pytest.approx([0.7, 0.8, 0.9])
    assert [sequence.frames for sequence in find_sequences(tmp_path)] == paths


@pytest.mark.parametrize("extra", [0, 50])
def test_a_cut_file_is_named_by_its_frame(tmp_path, extra):
    path = write(tmp_path / "a.ser", STACK, TAKEN)
    path.write_bytes(path.read_bytes()[: 178 + STACK[:4].size + extra])
    with pytest.raises(InputError, match="cut short or damaged at frame 4"):
        planes(path)


def test_the_cells_end_at_their_own_time(shared_data):
    found = times(open_frames(shared_data / "faults/ser/cells.ser"))
    np.testing.assert_allclose(found, np.linspace(0, 3.8, 20))
