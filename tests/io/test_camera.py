"""A camera's number as the input, with a stand-in for the camera."""

import pytest

from trackjax.errors import InputError
from trackjax.io.frames import open_frames
from trackjax.io.sequences import find_sequences


@pytest.mark.parametrize(
    ("stamps", "times"),
    [([0] * 4, [0, 0.1, 0.2, 0.3]), ([5000, 5100, 5400, 5500], [0, 0.1, 0.4, 0.5])],
)
def test_frames_are_rgb_and_timed_by_the_cameras_clock_if_it_has_one(camera, stamps, times):
    camera.stamps = stamps
    source = open_frames(find_sequences("0")[0].frames)
    frames = list(source.read())
    assert [frame.time for frame in frames] == pytest.approx(times)
    assert frames[0].image[0, 0].tolist() == [3, 2, 1]
    assert source.fps == 10 and camera.released and not source.rereadable


def test_a_file_of_that_name_comes_first_and_a_missing_camera_is_named(camera, tmp_path):
    with pytest.raises(InputError, match="cannot open camera 1"):
        open_frames(1)
    with pytest.raises(InputError, match="00 does not exist"):
        find_sequences("00")
    (tmp_path / "0").mkdir()
    with pytest.raises(InputError, match="no images"):
        open_frames("0")
