"""Microscopes' own formats, through the real bioio plugins."""

import json
import re
import shutil
import struct

import numpy as np
import pytest

from tests.io.stacks import VOLUMES, planes, times
from trackjax.errors import InputError
from trackjax.io.frames import open_frames
from trackjax.io.sequences import find_sequences

ND2 = "awkward/camera-formats/cluster.nd2"


def check_volumes(path):
    np.testing.assert_array_equal(planes(path, channel=1, z=3), VOLUMES[:, 3, 1])
    np.testing.assert_array_equal(planes(path, channel=0, z="max"), VOLUMES[:, :, 0].max(1))


def write_zarr(path, time_unit="minute", unit="nanometer"):
    pytest.importorskip("bioio_ome_zarr")
    import zarr

    units = [time_unit, None, unit, unit, unit]
    axes = [{"name": n} | ({"unit": u} if u else {}) for n, u in zip("tczyx", units, strict=True)]
    scale = {"type": "scale", "scale": [2, 1, 1, 500, 250]}
    levels = [{"path": "0", "coordinateTransformations": [scale]}]
    group = zarr.open_group(path, mode="w", zarr_format=2)
    group.create_array("0", data=VOLUMES.swapaxes(1, 2), chunks=(1, 1, 1, 9, 11))
    group.attrs["multiscales"] = [{"version": "0.4", "axes": axes, "datasets": levels}]
    return path


@pytest.mark.parametrize(
    ("time_unit", "unit", "interval", "um"),
    [
        ("minute", "nanometer", 120, 0.5),
        ("millisecond", "micrometer", 0.002, 500),
        (None, None, np.nan, None),
    ],
)
def test_a_zarr_stores_scales_are_in_its_own_units(tmp_path, time_unit, unit, interval, um):
    check_volumes(path := write_zarr(tmp_path / "a.ome.zarr", time_unit, unit))
    source = open_frames(path, channel=0, z=0)
    np.testing.assert_allclose(times(source), np.arange(6) * interval)
    assert (source.um_per_pixel, source.pixel_aspect) == pytest.approx((um, 0.5))


def test_a_zarr_store_as_bioformats2raw_writes_it(tmp_path):
    write_zarr((path := tmp_path / "a.zarr") / "0")
    (path / "OME").mkdir()
    (path / ".zgroup").write_text(json.dumps({"zarr_format": 2}))
    (path / ".zattrs").write_text(json.dumps({"bioformats2raw.layout": 3}))
    check_volumes(path)
    shutil.copytree(path / "0", path / "1")
    with pytest.raises(InputError, match="holds 2 positions"):
        open_frames(path)


def test_a_damaged_chunk_is_named_by_its_frame(tmp_path):
    (write_zarr(path := tmp_path / "a.zarr") / "0/4.0.0.0.0").write_bytes(b"damage")
    with pytest.raises(InputError, match="damaged at frame 4"):
        planes(path, channel=0, z=0)


def write_czi(path, tiles, um=0.0):
    """`tiles` has each image, its place along T, Z and C, and its corner."""
    pytest.importorskip("bioio_czi")
    from pylibCZIrw import czi

    with czi.create_czi(str(path)) as file:
        for image, place, corner in tiles:
            file.write(np.atleast_3d(image).copy(), corner, dict(zip("TZC", place, strict=True)))
        file.write_metadata(scale_x=um * 1e-6, scale_y=um * 1e-6)
    return path


def test_a_czi_gives_its_planes_and_its_pixel_size(tmp_path):
    tiles = [(VOLUMES[place], place, (0, 0)) for place in np.ndindex(6, 5, 2)]
    check_volumes(path := write_czi(tmp_path / "a.czi", tiles, um=0.25))
    assert open_frames(path, channel=0, z=0).um_per_pixel == pytest.approx(0.25)


def test_a_czi_gives_the_times_when_its_planes_were_taken(tmp_path):
    tiles = [(VOLUMES[time, 0, 0], (time, 0, 0), (0, 0)) for time in range(4)]
    path, minutes = write_czi(tmp_path / "a.czi", tiles), iter([10, 12, 14, 20])

    def stamp(tag):  # in place of the only tag that the writer gives a plane
        taken = f"<AcquisitionTime>2024-03-01T09:{next(minutes)}:00Z</AcquisitionTime>"
        return taken.encode().ljust(len(tag[0]))

    path.write_bytes(re.sub(rb"<RetilingId>.*?</RetilingId>", stamp, path.read_bytes()))
    assert times(open_frames(path)) == [0, 120, 240, 600]


@pytest.mark.parametrize("count", [1, 2], ids=["one tile", "mosaic"])
def test_a_colour_czi_keeps_its_colours(tmp_path, count):
    rgb = np.random.default_rng(0).integers(0, 255, (4, 9, 12, 3), np.uint8)
    tiles = [
        (tile[..., ::-1], (time, 0, 0), (6 * n, 0))
        for time, image in enumerate(rgb)
        for n, tile in enumerate(np.split(image, count, axis=1))
    ]
    source = open_frames(write_czi(tmp_path / "a.czi", tiles))
    np.testing.assert_array_equal([frame.image for frame in source.read()], rgb)
    assert source.um_per_pixel is None


def test_a_deltavision_file_gives_its_planes_and_its_pixel_size(tmp_path):
    pytest.importorskip("bioio_dv")
    import mrc

    volumes, stated = VOLUMES[:, :, 0].copy(), {"dx": 0.25, "dy": 0.25}
    mrc.save(volumes, str(path := tmp_path / "a.dv"), zAxisOrder="tz", metadata=stated)
    np.testing.assert_array_equal(planes(path, z=3), volumes[:, 3])
    assert open_frames(path, z=0).um_per_pixel == 0.25


@pytest.mark.parametrize(
    ("name", "plugin"), [("ome-zarr/cells.zarr", "bioio_ome_zarr"), ("lif/cells.lif", "bioio_lif")]
)
def test_the_cells_are_two_minutes_apart(shared_data, name, plugin):
    pytest.importorskip(plugin)
    (sequence,) = find_sequences(shared_data / "faults" / name)
    source = open_frames(sequence.frames)
    np.testing.assert_allclose(times(source), 120 * np.arange(20))
    assert source.um_per_pixel == pytest.approx(0.5)
    expected = planes(shared_data / "faults/hdf5/cells.hdf5")
    np.testing.assert_array_equal(planes(sequence.frames), expected)


def test_an_nd2_gives_its_planes_at_the_times_when_they_were_taken(shared_data):
    pytest.importorskip("bioio_nd2")
    import nd2

    with pytest.raises(InputError, match=r"time 3, channel 2, depth 10.*--z=0 to 9"):
        open_frames(shared_data / ND2, channel=0)
    with nd2.ND2File(shared_data / ND2) as file:
        expected = file.asarray()[:, :, 1].max(1)
        taken = np.array(
            [file.frame_metadata(n).channels[0].time.relativeTimeMs for n in (0, 10, 20)]
        )
    source = open_frames(shared_data / ND2, channel=1, z="max")
    np.testing.assert_array_equal([frame.values for frame in source.read()], expected)
    np.testing.assert_allclose(times(source), (taken - taken[0]) / 1000)
    assert source.um_per_pixel == pytest.approx(0.167809)


def test_an_nd2_without_a_calibration_has_no_pixel_size(shared_data, tmp_path):
    pytest.importorskip("bioio_nd2")
    flag = "bCalibrated\0".encode("utf-16-le")
    data = (shared_data / ND2).read_bytes()
    (path := tmp_path / "a.nd2").write_bytes(data.replace(flag + b"\1", flag + b"\0"))
    assert open_frames(path, channel=0, z=0).um_per_pixel is None


@pytest.mark.parametrize("suffix", ["nd2", "czi", "lif", "dv"])
def test_a_file_of_another_kind_gives_one_error_and_no_log(tmp_path, caplog, suffix):
    pytest.importorskip(f"bioio_{suffix}")
    (path := tmp_path / f"a.{suffix}").write_bytes(struct.pack("<i", 7) * 999)
    with pytest.raises(InputError, match="is damaged, or is not in the") as raised:
        open_frames(path)
    assert "\n" not in str(raised.value) and not caplog.records
