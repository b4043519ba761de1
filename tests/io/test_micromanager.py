"""Micro-Manager's stacks, laid out byte for byte as its MultipageTiffWriter does."""

import json
import struct

import numpy as np
import pytest

from tests.io.stacks import VOLUMES, planes, times
from trackjax.errors import InputError, InputNote
from trackjax.io.frames import open_frames
from trackjax.io.sequences import find_sequences

STACK = VOLUMES[:, :3]
"""Time, position, channel, height and width."""
SHORT, LONG, TEXT = 3, 4, 2


def describe(positions):
    """OME's metadata, in which each position has an interval of its own."""
    images = "".join(
        f'<Image><Pixels TimeIncrement="{10 + n}" PhysicalSizeX="0.5"/></Image>'
        for n in range(positions)
    )
    return f'<?xml version="1.0"?><OME xmlns="ome">{images}</OME>\0'.encode()


def write_file(path, places, planned=6):
    """A file with the planes at these (time, position, channel)."""
    stated = {"MicroManagerVersion": "2.0", "Prefix": "run", "Frames": planned}
    summary = json.dumps(stated | {"Positions": 3, "Channels": 2, "Slices": 1}).encode()
    own, ome = b'{"Camera": "Demo"}\0', describe(3)
    index_at = 40 + len(summary)
    ome_at = index_at + 8 + 20 * len(places)
    first = ome_at + len(ome)
    index, pages = b"", b""
    for count, (time, position, channel) in enumerate(places, 1):
        at, pixels = first + len(pages), STACK[time, position, channel].tobytes()
        tags = {256: 11, 257: 9, 258: 8, 259: 1, 262: 1, 274: 1, 277: 1, 278: 9, 284: 1, 296: 1}
        entries = {tag: (SHORT, 1, value) for tag, value in tags.items()}
        if count == 1:
            entries[270] = TEXT, len(ome), ome_at
        start = at + 2 + 12 * (len(entries) + 3) + 4
        entries |= {273: (LONG, 1, start), 279: (LONG, 1, len(pixels))}
        entries[51123] = TEXT, len(own), start + len(pixels)
        following = start + len(pixels) + len(own) if count < len(places) else 0
        pages += struct.pack("<H", len(entries))
        pages += b"".join(struct.pack("<HHII", tag, *entries[tag]) for tag in sorted(entries))
        pages += struct.pack("<I", following) + pixels + own
        index += struct.pack("<5I", channel, 0, time, position, at)
    header = struct.pack(
        "<2sHI8I", b"II", 42, first, 54773648, index_at, *[0] * 4, 2355492, len(summary)
    )
    path.write_bytes(
        header + summary + struct.pack("<2I", 3453623, len(places)) + index + ome + pages
    )
    return path


def write_positions(folder, planned=6):
    """Each position in two files, as when it passes 4 GB."""
    for position in range(3):
        for part, moments in (("", range(4)), ("_1", range(4, 6))):
            places = [(time, position, channel) for time in moments for channel in (0, 1)]
            write_file(folder / f"run_MMStack_Pos{position}{part}.ome.tif", places, planned)


def test_each_position_is_a_sequence_with_its_own_times(tmp_path):
    write_positions(tmp_path)
    sequences = find_sequences(tmp_path)
    found = [planes(sequence.frames, channel=1) for sequence in sequences]
    np.testing.assert_array_equal(found, STACK[:, :, 1].swapaxes(0, 1))
    source = open_frames(tmp_path / "run_MMStack_Pos2.ome.tif", channel=0)
    assert (times(source)[1], source.um_per_pixel) == (12, 0.5)
    assert [path.name[-14:] for path in source.files] == ["k_Pos2.ome.tif", "Pos2_1.ome.tif"]


def test_a_position_that_was_copied_away_from_the_others(tmp_path):
    places = [(time, 2, channel) for time, channel in np.ndindex(6, 2)]
    path = write_file(tmp_path / "run_MMStack_Pos2.ome.tif", places)
    np.testing.assert_array_equal(planes(path, channel=1), STACK[:, 2, 1])
    assert times(open_frames(path, channel=1))[1] == 12


def test_an_acquisition_that_was_stopped_early_gives_what_it_took(tmp_path):
    write_positions(tmp_path, planned=50)
    with pytest.warns(InputNote, match="has 6 of the 50 frames that were planned"):
        found = planes(tmp_path / "run_MMStack_Pos1.ome.tif", channel=0)
    np.testing.assert_array_equal(found, STACK[:, 1, 0])


def test_a_cut_file_gives_no_black_frame(tmp_path):
    write_positions(tmp_path)
    cut = tmp_path / "run_MMStack_Pos1_1.ome.tif"
    cut.write_bytes(cut.read_bytes()[:-50])
    with pytest.raises(InputError, match="cut short or damaged at frame 5"):
        planes(tmp_path / "run_MMStack_Pos1.ome.tif", channel=1)


def test_positions_in_one_file_are_refused(tmp_path):
    path = write_file(tmp_path / "run_MMStack.ome.tif", list(np.ndindex(6, 3, 2)))
    with pytest.raises(InputError, match="holds 3 positions"):
        open_frames(find_sequences(path.parent)[0].frames, channel=0)
