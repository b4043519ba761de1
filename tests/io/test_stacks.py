"""Microscopes' stacks: their channels, their parts, and the times and sizes that they state."""

import sys

import numpy as np
import pytest
import tifffile

from tests.io.stacks import planes, times
from trackjax.errors import InputError, InputNote
from trackjax.io.frames import open_frames
from trackjax.io.sequences import find_sequences

STACK = np.random.default_rng(0).integers(0, 255, (6, 2, 9, 11), np.uint8)


@pytest.mark.parametrize(
    ("order", "options"),
    [
        ((0, 1, 2, 3), {"imagej": True, "metadata": {"axes": "TCYX"}}),
        ((0, 1, 2, 3), {"imagej": True, "metadata": {"axes": "ZCYX"}}),
        ((0, 1, 2, 3), {"imagej": True, "metadata": {"axes": "TCYX"}, "truncate": True}),
        ((0, 1, 2, 3), {"ome": True, "metadata": {"axes": "TCYX"}, "compression": "zlib"}),
        ((1, 0, 2, 3), {"ome": True, "metadata": {"axes": "CTYX"}}),
        ((1, 0, 2, 3), {"metadata": {"axes": "CTYX"}}),
        ((0, 1, 2, 3), {}),
        ((0, 2, 3, 1), {"planarconfig": "contig", "extrasamples": [0]}),
        ((0, 1, 2, 3), {"planarconfig": "separate", "extrasamples": [0]}),
    ],
    ids=str,
)
def test_one_channel_is_read(tmp_path, order, options):
    tifffile.imwrite(path := tmp_path / "a.tif", STACK.transpose(order), **options)
    for channel in (0, 1):
        np.testing.assert_array_equal(planes(path, channel=channel), STACK[:, channel])
    for channel in (None, 2):
        with pytest.raises(InputError, match=r"channel 2.*--channel=0 to 1"):
            open_frames(path, channel=channel)


@pytest.mark.parametrize("appended", [False, True])
def test_channels_saved_a_moment_at_a_time(tmp_path, appended):
    for index, moment in enumerate(STACK):
        path = tmp_path / f"{0 if appended else index}.tif"
        tifffile.imwrite(path, moment, append=True, metadata={"axes": "CYX"})
    (sequence,) = find_sequences(tmp_path)
    np.testing.assert_array_equal(planes(sequence.frames, channel=1), STACK[:, 1])


def test_a_cut_hyperstack_keeps_its_channels_apart(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", STACK, imagej=True, metadata={"axes": "TCYX"})
    path.write_bytes(path.read_bytes().partition(STACK[4].tobytes())[0])
    good = []
    with pytest.raises(InputError, match="damaged at frame 4"):
        good.extend(frame.image[..., 0] for frame in open_frames(path, channel=1).read())
    np.testing.assert_array_equal(good, STACK[:4, 1])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compression": "lzw"},
        {"compression": "lzw", "rowsperstrip": 8},
        {"compression": "packbits"},
        {"compression": "zlib", "ome": True},
        {"tile": (16, 16)},
    ],
    ids=str,
)
def test_a_stack_that_is_cut_in_its_last_frame_is_not_padded(tmp_path, options):
    stack = np.random.default_rng(0).integers(1, 255, (5, 32, 32), np.uint8)
    tifffile.imwrite(path := tmp_path / "a.tif", stack, metadata={"axes": "TYX"}, **options)
    with tifffile.TiffFile(path) as file:
        start, size = file.pages[4].dataoffsets[-1], file.pages[4].databytecounts[-1]
    whole = path.read_bytes()
    for kept in (0, size // 2, size - 3):
        path.write_bytes(whole[: start + kept])
        good = []
        with pytest.raises(InputError, match="damaged at frame 4"):
            good.extend(frame.image[..., 0] for frame in open_frames(path).read())
        np.testing.assert_array_equal(good, stack[:4])


def test_declared_depth_is_not_time(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", STACK[:, 0], ome=True, metadata={"axes": "ZYX"})
    with pytest.raises(InputError, match="depth 6"):
        open_frames(tmp_path / "a.tif")


@pytest.mark.parametrize(
    ("stated", "interval", "um", "aspect"),
    [
        ({"finterval": 3, "unit": "um"}, 3, 0.5, 0.5),
        ({"finterval": 5, "tunit": "min", "unit": "\\u00B5m"}, 300, 0.5, 0.5),
        ({"finterval": 40, "tunit": "ms", "unit": "mm"}, 0.04, 500, 0.5),
        ({"finterval": 0, "fps": 7, "unit": "inch"}, np.nan, None, 0.5),
        ({"TimeIncrement": 2, "PhysicalSizeX": 0.6, "PhysicalSizeY": 0.3}, 2, 0.3, 2),
        ({"TimeIncrement": 2, "TimeIncrementUnit": "h"}, 7200, None, 1),
        ({"PhysicalSizeX": 650, "PhysicalSizeXUnit": "nm"}, np.nan, 0.65, 1),
    ],
    ids=str,
)
def test_times_and_sizes_come_from_the_file(tmp_path, stated, interval, um, aspect):
    kind = {"imagej" if "unit" in stated else "ome": True, "resolution": (4, 2)}
    tifffile.imwrite(tmp_path / "a.tif", STACK[:, 0], metadata={"axes": "TYX", **stated}, **kind)
    source = open_frames(tmp_path / "a.tif")
    np.testing.assert_allclose(times(source), np.arange(6) * interval)
    assert (source.um_per_pixel, source.pixel_aspect) == pytest.approx((um, aspect))
    assert times(open_frames(tmp_path / "a.tif", fps=2)) == list(np.arange(6) / 2)


def test_each_planes_own_time_is_kept(tmp_path):
    taken = np.array([[1, 2], [11, 12], [21, 23], [51, 52], [61, 62], [71, 72]])
    stated = {"axes": "TCYX", "TimeIncrement": 9, "Plane": {"DeltaT": taken.ravel().tolist()}}
    tifffile.imwrite(tmp_path / "a.tif", STACK, ome=True, metadata=stated)
    source = open_frames(tmp_path / "a.tif", channel=1)
    assert (times(source), source.fps) == ([0, 10, 21, 50, 60, 70], 0.1)


def test_an_unknown_unit_is_not_guessed(tmp_path):
    stated = {"axes": "TYX", "finterval": 2, "tunit": "beats"}
    tifffile.imwrite(tmp_path / "a.tif", STACK[:, 0], imagej=True, metadata=stated)
    with pytest.warns(InputNote, match="ignored 2 beats"):
        assert open_frames(tmp_path / "a.tif").fps is None


def write_ome(folder, positions, companion=False):
    """Each position's two channels over six moments, in two files."""
    names = [[f"pos{p}{part}.ome.tif" for part in ("", "_1")] for p in range(positions)]
    images = "".join(
        '<Image><Pixels DimensionOrder="XYCZT" Type="uint8" SizeX="11" SizeY="9" SizeC="2" '
        'SizeZ="1" SizeT="6">'
        + "".join(
            f'<TiffData FirstT="{3 * n}" PlaneCount="6"><UUID FileName="{name}">{name}</UUID>'
            "</TiffData>"
            for n, name in enumerate(parts)
        )
        + "</Pixels></Image>"
        for parts in names
    )
    xml = '<?xml version="1.0"?><OME xmlns="ome" UUID="{}">{}</OME>'.format
    (folder / "all.companion.ome").write_text(xml("all", images))
    for position, parts in enumerate(names):
        for name, half in zip(parts, np.split(STACK + position, 2), strict=True):
            body = '<BinaryOnly MetadataFile="all.companion.ome"/>' if companion else images
            tifffile.imwrite(folder / name, half, description=xml(name, body), metadata=None)
    return [[folder / name for name in parts] for parts in names]


@pytest.mark.parametrize("companion", [False, True])
def test_an_ome_recording_in_two_files(tmp_path, companion):
    (parts,) = write_ome(tmp_path, 1, companion)
    for given in (tmp_path, parts, *parts):
        (sequence,) = find_sequences(given)
        np.testing.assert_array_equal(planes(sequence.frames, channel=1), STACK[:, 1])
    assert open_frames(tmp_path, channel=0).files == parts
    parts[1].unlink()
    with pytest.raises(InputError, match="cut short or damaged at frame 3"):
        planes(parts[0], channel=0)


def test_ome_positions_in_files_of_their_own_are_a_data_set(tmp_path):
    write_ome(tmp_path, 2)
    found = [planes(sequence.frames, channel=0) for sequence in find_sequences(tmp_path)]
    np.testing.assert_array_equal(found, [STACK[:, 0], STACK[:, 0] + 1])


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("a.nd2", 'Nikon ND2 format; run `pip install bioio bioio-nd2 "xsdata<27"`'),
        ("a.SEQ", "Norpix SEQ format.*export it as a TIFF"),
        ("a.spe", "SPE format.*export it as a TIFF"),
    ],
)
def test_a_format_that_is_not_read_is_named(tmp_path, monkeypatch, name, message):
    monkeypatch.setitem(sys.modules, "bioio", None)
    (tmp_path / name).touch()
    with pytest.raises(InputError, match=message):
        open_frames(find_sequences(tmp_path)[0].frames)


@pytest.mark.parametrize(
    ("paths", "channel", "length", "fps", "um", "aspect"),
    [
        (["decimal-names/frames"], None, 128, None, None, 1),
        (["channel-folder/frames"], 1, 96, None, None, 1),
        (["hyperstack"], 1, 64, 25, None, 1),
        (["ome-parts/run"], None, 128, None, None, 1),
        (["frame-interval/stack.tif"], None, 128, 1 / 3, 0.5, 1),
        ([f"video-parts/recording/part{n}.mp4" for n in (1, 2)], None, 128, 25, None, 1),
        (["npy"], None, 56, None, None, 1),
        (["wide-pixels/clip.mts"], None, 128, 25, None, 4 / 3),
    ],
    ids=str,
)
def test_the_flies_in_every_wrapping(shared_data, paths, channel, length, fps, um, aspect):
    (sequence,) = find_sequences([shared_data / "awkward" / path for path in paths])
    source = open_frames(sequence.frames, channel=channel)
    found = (len(list(source.read())), source.fps, source.um_per_pixel, source.pixel_aspect)
    assert found == pytest.approx((length, fps, um, aspect))
