import json

import numpy as np
import pytest
import tifffile

from trackjax.errors import InputError
from trackjax.io.annotations import read_target_boxes
from trackjax.io.footage.images import list_images
from trackjax.io.sequences import find_annotated, find_sequences, is_data_set

NEOVISION = "Frame,BoundingBox_X1,BoundingBox_Y1\n"


def make(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def images(pattern, numbers):
    return {pattern.format(number): "" for number in numbers}


def names(path):
    return [sequence.name for sequence in find_sequences(path)]


def test_plain_inputs(tmp_path):
    make(tmp_path, {"a clip.mp4": "", "b.AVI": "", **images("é/{}.png", [1, 2])})
    (video,), (folder,) = find_sequences(tmp_path / "a clip.mp4"), find_sequences(tmp_path / "é")
    assert (video.name, video.kind, video.truth) == ("a clip", "video", None)
    assert (folder.name, folder.kind, folder.frames) == ("é", "images", tmp_path / "é")
    assert not is_data_set(tmp_path / "é")
    assert is_data_set(tmp_path)
    assert names(tmp_path) == ["a clip", "b", "é"]


def test_a_folder_with_one_video_is_that_video_whatever_runs_lie_in_it(tmp_path, monkeypatch):
    files = {"cage/video.mp4": "", "cage/out/run.json": "{}", "cage/out/overlay.mp4": ""}
    monkeypatch.chdir(make(tmp_path, files) / "cage")
    (sequence,) = find_sequences(".")
    assert (sequence.name, sequence.frames.name) == ("cage", "video.mp4")
    assert not is_data_set(".")


@pytest.mark.parametrize("own", [{"video.mp4": ""}, images("{}.png", range(3))])
def test_a_run_into_the_input_folder_changes_nothing_that_is_found(tmp_path, own):
    make(tmp_path / "other", own)
    folder = make(tmp_path / "cage", own)
    before = find_sequences(tmp_path), find_sequences(folder), list_images(folder)
    written = {"overlay.mp4": "", "trajectories.png": "", **images("masks/{}.tif", range(3))}
    record = {"sequence": "video", "files": ["overlay.mp4", "trajectories.png", "masks"]}
    make(folder, written | {"run.json": json.dumps(record | {"frame_count": 3})})
    assert (find_sequences(tmp_path), find_sequences(folder), list_images(folder)) == before


def test_stacks_and_arrays_are_recordings_as_videos_are(tmp_path):
    make(tmp_path, {"stacks/mask.png": "", "array/a.npy": "", "nikon/a.nd2": "", "nikon/b.nd2": ""})
    for name in ("a.tif", "b.tif"):
        tifffile.imwrite(tmp_path / "stacks" / name, np.zeros((5, 8, 8), np.uint8))
    assert names(tmp_path / "stacks") == names(tmp_path / "nikon") == ["a", "b"]
    assert find_sequences(tmp_path / "array")[0].frames.name == "a.npy"


def test_masks_beside_a_recording_are_not_its_frames(tmp_path):
    masks = {"mask.png": "", "wells.png": ""}
    make(tmp_path / "a", masks | {"video.mp4": ""})
    make(tmp_path / "b", masks | images("frames/{}.png", range(3)))
    assert [sequence.frames.name for sequence in find_sequences(tmp_path)] == [
        "video.mp4",
        "frames",
    ]


def test_missing_empty_and_ambiguous_folders(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        find_sequences(tmp_path / "absent")
    with pytest.raises(InputError, match="holds no images"):
        find_sequences(tmp_path)
    with pytest.raises(InputError, match="2 sequences named a"):
        find_sequences(make(tmp_path, {"a.mp4": "", "a.avi": ""}))


def test_motchallenge_images_take_the_stated_rate(tmp_path):
    info = "\ufeff[Sequence]\r\nimDir=rgb\r\nframeRate = 12.5\r\nseqLength=2\r\n"
    make(tmp_path, {"s/seqinfo.ini": info, "plot.png": "", **images("s/rgb/{}.jpg", [2, 10])})
    (sequence,) = find_sequences(tmp_path)
    assert (sequence.kind, sequence.fps, sequence.length, sequence.truth) == ("mot", 12.5, 2, None)
    assert [path.name for path in sequence.frames] == ["2.jpg", "10.jpg"]
    make(tmp_path, {"s/seqinfo.ini": "[Sequence]\nframeRate=fast"})
    with pytest.raises(InputError, match="framerate is 'fast'"):
        find_sequences(tmp_path)


def test_motchallenge_video_keeps_its_own_times(shared_data):
    folder = shared_data / "mot" / "PETS09-S2L1"
    (sequence,) = find_sequences(folder)
    assert (sequence.frames, sequence.fps) == (folder / "video.mp4", None)
    assert (sequence.size, sequence.length, sequence.origin) == ((768, 576), 795, 1)
    assert find_annotated(folder / "gt" / "gt.txt") == sequence
    assert len(find_sequences(shared_data / "mot")) == 4


def test_neovision_pairs_a_csv_with_a_video_or_a_folder(tmp_path):
    make(tmp_path, {"T-1.csv": NEOVISION, "T-1.mpg": "", "T-2.csv": NEOVISION, "T-2/0.png": ""})
    make(tmp_path, {"T-3.csv": NEOVISION, "notes.csv": "a,b"})
    found = find_sequences(tmp_path)
    assert [(s.kind, s.truth.name, s.frames and s.frames.name) for s in found] == [
        ("neovision2", "T-1.csv", "T-1.mpg"),
        ("neovision2", "T-2.csv", "T-2"),
        ("neovision2", "T-3.csv", None),
    ]
    assert find_sequences(tmp_path / "T-1.csv") == find_sequences(tmp_path / "T-1.mpg") == found[:1]


def test_neovision_in_a_folder_of_its_own(tmp_path):
    (sequence,) = find_sequences(make(tmp_path, {"T-1.csv": NEOVISION, "video.mp4": ""}))
    assert (sequence.name, sequence.frames.name) == ("T-1", "video.mp4")
    assert not is_data_set(tmp_path)


@pytest.mark.parametrize(
    ("name", "shipped", "first", "last"),
    [
        ("David", range(1, 771), 300, 770),
        ("David", range(300, 771), 300, 770),
        ("BlurCar1", range(247, 989), 247, 988),
        ("Football1", range(1, 82), 1, 74),
        ("Board", range(1, 699), 1, 698),
    ],
)
def test_otb_frames_line_up_with_rows(shared_data, tmp_path, name, shipped, first, last):
    truth = (
        shared_data / "formats/sot/annotations/otb" / name / "groundtruth_rect.txt"
    ).read_text()
    files = {"groundtruth_rect.txt": truth, **images("img/{:04}.jpg", shipped)}
    (sequence,) = find_sequences(make(tmp_path / name, files))
    assert [int(path.stem) for path in sequence.frames] == list(range(first, last + 1))
    assert len(read_target_boxes(sequence)) == last - first + 1


def test_otb_targets_are_sequences_of_their_own(tmp_path):
    for name, first in [("Jogging", "1,1,2,2"), ("Human4", "\n")]:
        files = {"groundtruth_rect.1.txt": first, "groundtruth_rect.2.txt": "5,5,2,2"}
        make(tmp_path / name, files)
    assert names(tmp_path) == ["Human4-2", "Jogging-1", "Jogging-2"]
    assert is_data_set(tmp_path / "Jogging")


def test_rows_and_images_that_differ_are_an_error(tmp_path):
    make(tmp_path, {"groundtruth_rect.txt": "1,1,2,2\n" * 2, **images("img/{}.jpg", range(3))})
    with pytest.raises(InputError, match="2 rows for 3 images"):
        read_target_boxes(*find_sequences(tmp_path))


@pytest.mark.parametrize(
    ("folder", "kind", "first", "fps"),
    [
        ("otb/Crossing", "otb", "img/0001.jpg", None),
        ("vot2014/ball", "vot", "00000001.jpg", None),
        ("vot2017/book", "vot", "color/00000001.jpg", 30),
    ],
)
def test_real_miniatures(shared_data, folder, kind, first, fps):
    folder = shared_data / "formats" / "sot" / folder
    (sequence,) = find_sequences(folder)
    assert (sequence.kind, sequence.fps, len(sequence.frames)) == (kind, fps, 4)
    assert sequence.frames[0] == folder / first


def test_lasot_and_got10k_mark_absent_targets(tmp_path):
    truth = {"groundtruth.txt": "5,6,7,8\n" * 3}
    marks = {"full_occlusion.txt": "0,1,0", "out_of_view.txt": "0,0,1"}
    make(tmp_path / "cat/cat-1", {**truth, **marks, **images("img/{}.jpg", range(3))})
    make(tmp_path / "val/GOT-10k_Val_1", {**truth, "cover.label": "8\n0\n3\n"})
    lasot, got10k = find_sequences(tmp_path)
    gone = [np.nan] * 4
    np.testing.assert_array_equal(read_target_boxes(lasot), [[4, 5, 7, 8], gone, gone])
    np.testing.assert_array_equal(read_target_boxes(got10k), [[5, 6, 7, 8], gone, [5, 6, 7, 8]])


def test_a_test_set_gives_only_the_first_box(tmp_path):
    make(tmp_path, {"groundtruth.txt": "5,6,7,8", **images("{}.jpg", [1, 2])})
    boxes = read_target_boxes(*find_sequences(tmp_path))
    np.testing.assert_array_equal(boxes, [[5, 6, 7, 8], [np.nan] * 4])


@pytest.mark.parametrize(("name", "length"), [("david", 770), ("diving", 219)])
def test_vot_s_namesakes_of_otb_sequences_are_not_cut(tmp_path, name, length):
    files = {"groundtruth.txt": "1,2,3,4\n" * length, **images("{:08}.jpg", range(1, length + 1))}
    (sequence,) = find_sequences(make(tmp_path / name, files))
    assert len(sequence.frames) == length


def test_the_cell_tracking_challenge_s_label_images_are_not_recordings(tmp_path):
    names = ["01/t", "02/t", "01_GT/TRA/man_track", "01_ST/SEG/man_seg", "02_RES/mask"]
    make(tmp_path, {f"{name}{frame:03}.tif": "" for name in names for frame in range(2)})
    assert [sequence.name for sequence in find_sequences(tmp_path)] == ["01", "02"]
