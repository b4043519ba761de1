import pytest

from trackjax.errors import InputError
from trackjax.io.runs.run_folder import read_finished


def test_a_video_or_a_folder_of_runs_is_told_from_a_run(tmp_path):
    (tmp_path / "video.mp4").touch()
    with pytest.raises(InputError, match=r"video\.mp4 is a file; give the folder"):
        read_finished(tmp_path / "video.mp4", "track")
    with pytest.raises(InputError, match="holds no finished `track` run"):
        read_finished(tmp_path, "track")
    (tmp_path / "trial1").mkdir()
    (tmp_path / "trial1/run.json").write_text("{}")
    with pytest.raises(InputError, match="is a folder of runs; give one"):
        read_finished(tmp_path, "track")
