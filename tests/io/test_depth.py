"""Choosing one plane of a stack's depth, or its brightest projection."""

import cv2
import numpy as np
import pytest
import tifffile

from tests.io.stacks import VOLUMES, planes
from trackjax.errors import InputError
from trackjax.io.frames import open_frames
from trackjax.io.sequences import find_sequences

GREY = VOLUMES[:, :, 1]


def check(source, **options):
    np.testing.assert_array_equal(planes(source, z=3, **options), GREY[:, 3])
    np.testing.assert_array_equal(planes(source, z="max", **options), GREY.max(1))
    with pytest.raises(InputError, match="no plane 5; choose a plane with --z=0 to 4"):
        open_frames(source, z=5, **options)


@pytest.mark.parametrize(
    ("axes", "options"),
    [
        ("TZCYX", {"imagej": True}),
        ("TZCYX", {"imagej": True, "truncate": True}),
        ("TCZYX", {"ome": True}),
        ("ZCTYX", {"ome": True, "compression": "lzw"}),
        ("CZTYX", {}),
    ],
    ids=str,
)
def test_a_hyperstack(tmp_path, axes, options):
    stack = np.einsum(f"TZCYX->{axes}", VOLUMES)
    tifffile.imwrite(path := tmp_path / "a.tif", stack, metadata={"axes": axes}, **options)
    check(path, channel=1)
    with pytest.raises(InputError, match=r"depth 5.*--z=0 to 4.*--z=max"):
        open_frames(path, channel=1)
    source = open_frames(path, channel=1, z=3)
    np.testing.assert_array_equal(source.planes(next(source.read()))[..., 0], VOLUMES[0, 3, 0])
    assert source.fingerprint() != open_frames(path, channel=1, z=2).fingerprint()


def test_an_unnamed_second_axis_is_depth_if_one_is_asked_for(tmp_path):
    np.save(tmp_path / "a.npy", GREY)
    tifffile.imwrite(tmp_path / "a.tif", GREY)
    for source in (GREY, tmp_path / "a.npy", tmp_path / "a.tif"):
        check(source)


def test_a_folder_with_a_stated_volume_for_each_moment(tmp_path):
    for time, volume in enumerate(VOLUMES):
        tifffile.imwrite(tmp_path / f"t{time}.ome.tif", volume, metadata={"axes": "ZCYX"})
    (sequence,) = find_sequences(tmp_path)
    check(sequence.frames, channel=1)


@pytest.mark.parametrize("paged", [False, True])
def test_plain_stacks_are_moments_if_they_are_given_together(tmp_path, paged):
    paths = [tmp_path / f"t{time}.tif" for time in range(6)]
    for path, volume in zip(paths, GREY, strict=True):
        for part in volume if paged else [volume]:
            tifffile.imwrite(path, part, append=True)
    check(find_sequences(paths)[0].frames)
    with pytest.raises(InputError, match=r"would leave one frame.*\*\.tif"):
        open_frames(paths[0], z="max")


def test_a_folder_with_a_file_for_each_plane(tmp_path):
    for time, z, channel in np.ndindex(6, 5, 2):
        cv2.imwrite(tmp_path / f"t{time}_z{z + 1:02}_ch{channel}.png", VOLUMES[time, z, channel])
    check(tmp_path, channel=1)
    with pytest.raises(InputError, match="--z=0 to 4"):
        open_frames(tmp_path, channel=1)
    (tmp_path / "t5_z02_ch1.png").unlink()
    with pytest.raises(InputError, match="some planes lack frames"):
        open_frames(tmp_path, channel=1, z="max")


@pytest.mark.parametrize("source", [GREY[:, 0], list(GREY[:, 0])], ids=["array", "list"])
def test_flat_frames_have_one_plane(source):
    for z in (0, "max"):
        np.testing.assert_array_equal(planes(source, z=z), GREY[:, 0])
    with pytest.raises(InputError, match="no plane 1; it has no depth"):
        open_frames(source, z=1)


@pytest.mark.parametrize("z", [-1, 0.5, "mean"])
def test_a_depth_is_a_planes_number_or_max(z):
    with pytest.raises(InputError, match="z must be a whole number from 0, or max"):
        open_frames(GREY, z=z)
