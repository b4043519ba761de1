import io

import cv2
import numpy as np
import pandas as pd
import pytest
import tifffile
from scipy.spatial.distance import cdist

from trackjax.errors import InputError, InputNote
from trackjax.io.frames import open_frames
from trackjax.io.given.detections import read_detections

pytestmark = pytest.mark.filterwarnings("ignore::trackjax.errors.InputNote")

BOXES = [[10, 5, 16, 9], [20, 0, 40, 30]]
MOT = "3,-1,21,1,20,30,0.5,-1,-1,-1\n1,-1,11,6,6,4,0.9,-1,-1,-1\n"


@pytest.fixture
def video():
    return open_frames(np.zeros((3, 30, 40), np.uint8))


@pytest.fixture
def read(tmp_path, video):
    def read_text(text):
        (tmp_path / "d.csv").write_text(text)
        return read_detections(tmp_path / "d.csv", video)

    return read_text


def labels():
    images = np.zeros((3, 30, 40), np.uint16)
    images[0, 5:9, 10:16], images[2, :, 20:], images[2, 0, 0] = 7, 300, 2
    return images


@pytest.mark.parametrize(
    "text",
    [
        "frame,id,bb_left,bb_top,bb_width,bb_height,conf,x,y,z\n" + MOT,
        "frame,id,box_x,box_y,w,h,conf,x,y,z\n" + MOT,
        "frame,x1,y1,x2,y2,score\n0,10,5,16,9,.9\n2,20,0,40,30,.5",
        "xmin,ymin,xmax,ymax,confidence,name,Frame\n10,5,16,9,.9,fly,0\n20,0,40,30,.5,fly,2",
        "t,bbox-0,bbox-1,bbox-2,bbox-3,prob\n0,5,10,9,16,.9\n2,0,20,30,40,.5",
        "frame,x,y,w,h,conf\n0,10,5,6,4,.9\n2,20,0,20,30,.5",
        "frame,id,cx,cy,width,height,confidence\n0,1,13,7,6,4,.9\n2,1,30,15,20,30,.5",
    ],
)
def test_every_table_of_boxes_gives_the_same_detections(read, video, text):
    table = pd.read_csv(io.StringIO(text))
    for detections in [read(text), read_detections(table, video)]:
        assert detections.found.boxes.tolist() == BOXES
        assert (detections[0].scores.tolist(), detections[2].points.tolist()) == ([0.9], [[30, 15]])
        assert (detections[1].boxes.shape, detections.most) == ((0, 4), 1)
        assert (detections.kind, detections.label_image(0)) == ("boxes", None)
        np.testing.assert_equal(tuple(detections.found), tuple(read(MOT).found))


def test_an_array_of_rows_and_an_index_of_frames(read, video):
    rows = np.loadtxt(io.StringIO(MOT), delimiter=",")
    np.testing.assert_equal(tuple(read_detections(rows, video).found), tuple(read(MOT).found))
    table = pd.DataFrame({"frame": [2], "x": [3], "y": [4]})
    for given in [table.set_index("frame"), table.set_index("frame", drop=False)]:
        assert read_detections(given, video)[2].points.tolist() == [[3, 4]]


@pytest.mark.parametrize(
    "text",
    [
        "frame,x,y\n2,3.5,4",
        "frame;x;y\n2;3,5;4",
        "y,x,mass,size,frame\n4,3.5,100,2,2",
        "centroid-0,centroid-1,frame\n3.5,3,2",
        "ID,POSITION_X,POSITION_Y,POSITION_Z,FRAME\nSpot ID,X,Y,Z,Frame\n1,3,3.5,0,2",
    ],
)
def test_points(read, text):
    detections = read(text)
    assert (detections.kind, detections[2].points.tolist()) == ("points", [[3.5, 4]])
    assert detections[2].scores.tolist() == [1]


def test_a_table_that_may_count_frames_from_1_gets_a_note(read):
    with pytest.warns(InputNote, match="read as the video's second"):
        assert read("frame,x,y\n1,5,5").frames.tolist() == [1]


@pytest.mark.parametrize(
    ("given", "scores"), [((-1, -1), [1, 1]), ((40, 80), [0.5, 1]), ((-1, 3), [0, 1])]
)
def test_scores_run_from_0_to_1(read, given, scores):
    assert read("1,-1,5,5,5,5,{}\n2,-1,5,5,5,5,{}".format(*given)).found.scores.tolist() == scores


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no detections"),
        ("frame,x,y\n", "no detections"),
        ("0,5,5", "needs a header"),
        ("0,-1,5,5,5,5", "line 1: frame 0, but MOTChallenge"),
        ("1,-1,5,5,5,5\n4,-1,5,5,5,5", "line 2: frame 4 is past the video's last, 3$"),
        ("frame,x,y\n1,5,5\n3,5,5", "line 3: .* subtract 1"),
        ("frame,x,y\n-1,5,5", "negative"),
        ("t,x,y\n0.04,5,5", "not a whole number"),
        ("frame,x,y\n0,nan,5", "line 2: 'nan' in column 2"),
        ("frame,x,y\n0,50,5", "outside the 40x30 picture"),
        ("1,-1,5,35,5,5", "outside the 40x30 picture"),
        ("frame,x1,y1,x2,y2\n0,5,5,4,9", "not above 0"),
        ("frame,cx,cy,w,h\n0,.5,.5,.1,.1", "fractions of the picture"),
        ("frame,x,y,w,h,cls\n0,5,5,4,4,0", "corner or its centre; name them left,top or cx,cy"),
        ("frame,x,y\n,(micron),(micron)\n0,5,5", "in micron, but .* give --um_per_pixel"),
        ("1,10.5,5,16,9,0.9", "id is not a whole number"),
        ("frame,x,y,width\n0,5,5,5", "has the columns frame,x,y,width, but needs"),
        ('{"images": [{"file_name": "a"}]}', "COCO"),
    ],
)
def test_faults_in_a_table_are_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize("form", ["array", "floats", "list", "s.tif", "s.npy", "s.npz", "png"])
def test_label_images_in_every_form(tmp_path, video, form):
    images = labels()
    tifffile.imwrite(tmp_path / "s.tif", images, photometric="minisblack")
    np.save(tmp_path / "s.npy", images)
    np.savez_compressed(tmp_path / "s.npz", images, spacing=[1, 1])
    (tmp_path / "png").mkdir()
    for index, image in enumerate(images):
        cv2.imwrite(str(tmp_path / f"png/m{index + 9}.png"), image)
    forms = {"array": images, "floats": images.astype(float), "list": list(images)}
    detections = read_detections(forms.get(form, tmp_path / form), video)
    assert detections.found.boxes.tolist() == [BOXES[0], [0, 0, 1, 1], BOXES[1]]
    assert detections[2].points.tolist() == [[0.5, 0.5], [30, 15]]
    assert (detections[2].labels.tolist(), len(detections[1].labels)) == ([2, 300], 0)
    np.testing.assert_array_equal(detections.label_image(2), images[2])
    np.testing.assert_equal(tuple(detections.found), tuple(read_detections(images, video).found))


def test_separate_areas_of_a_binary_mask_and_colours_are_objects(video):
    colours = np.stack([labels() == value for value in (7, 300, 2)], -1).astype(np.uint8)
    for images in [labels() > 0, colours]:
        detections = read_detections(images, video)
        found = detections[2]
        assert found.boxes.tolist() == [[0, 0, 1, 1], BOXES[1]]
        assert detections.label_image(2)[0, [0, 20]].tolist() == found.labels.tolist()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (labels()[:2], "2 label images, but the video has 3 frames"),
        (labels()[:, :20], "label image 0 is 40x20, but the video is 40x30"),
        (labels() / 300, "frame 0 holds 0.0233333, but labels are whole numbers"),
        (-labels().astype(int), "holds -7"),
        (labels() * 0, "no detections"),
        (np.tile(np.repeat([1, 2], 20), (3, 30, 1)), "no pixel is 0"),
        (np.tile(np.repeat([0, 1, 0, 2] * 5, 2), (3, 30, 1)), "the values 1, 2 cover many"),
        (np.random.default_rng(0).integers(255, size=(3, 30, 40)), "holds pictures"),
        (np.ones((3, 5, 30, 40)), "not a 2D label image"),
        (np.ones((5, 3)), r"not \(5, 3\)"),
        (pd.DataFrame({"frame": [0, 1], "x": [5, None], "y": 5}), "row 1: 'nan'"),
        ("missing.csv", "does not exist"),
    ],
)
def test_other_faults_are_named(video, given, message):
    with pytest.raises(InputError, match=message):
        read_detections(given, video)


def test_real_detections(shared_data):
    folder = shared_data / "mot/TUD-Campus"
    detections = read_detections(folder / "det/det.txt", open_frames(folder / "video.mp4"))
    np.testing.assert_allclose(detections[0].boxes[0], [280.9, 186.5, 360.8, 396])
    assert (detections[0].scores[0], detections.frames[-1]) == (0.998, 70)


CENTRES = np.array([[10, 8], [30, 10], [12, 22], [28, 22]])


def cells():
    """Label images of four squares, 6 px wide, at `CENTRES`."""
    images = np.zeros((3, 30, 40), np.uint8)
    for label, (x, y) in enumerate(CENTRES, 1):
        images[:, y - 3 : y + 3, x - 3 : x + 3] = label
    return images


def has_the_cells(detections, frames=(0, 1, 2)):
    order = np.lexsort(CENTRES.T)
    assert detections.frames.tolist() == np.repeat(frames, 4).tolist()
    for frame in frames:
        points = detections[frame].points.round(3)
        np.testing.assert_allclose(points[np.lexsort(points.T)], CENTRES[order])


def as_table(header, places, rest="", first=0):
    rows = [f"{first + frame},{x},{y}{rest}" for frame in range(3) for x, y in places]
    return "\n".join([header, *rows])


@pytest.fixture
def read_with_cells(tmp_path):
    """Reads a table for a stack that shows the cells, and states 0.5 microns a pixel."""

    def read_text(text, um_per_pixel=None, brightness=200):
        metadata = {"axes": "TYX", "unit": "um"}
        stack, images = tmp_path / "cells.tif", np.uint8(brightness) * (cells() > 0)
        tifffile.imwrite(stack, images, imagej=True, resolution=(2, 2), metadata=metadata)
        (tmp_path / "d.csv").write_text(text)
        return read_detections(tmp_path / "d.csv", open_frames(stack), um_per_pixel)

    return read_text


@pytest.mark.parametrize(
    "text",
    [
        as_table("frame,x,y,w,h,cls", CENTRES, ",6,6,0"),
        as_table("frame,x,y,w,h,cls", CENTRES - 3, ",6,6,0"),
        as_table("frame,x,y,width,height", CENTRES, ",6,6"),
        as_table("frame,x,y,w,h,id", CENTRES, ",6,6,1", first=1),
        as_table("frame,x,y,w,h,id", CENTRES - 2, ",6,6,1", first=1),
    ],
)
def test_the_video_shows_whether_x_and_y_are_a_corner_or_a_centre(read_with_cells, text):
    has_the_cells(read_with_cells(text))


@pytest.mark.parametrize(
    ("unit", "per_pixel", "stated"),
    [
        ("(micron)", 0.5, None),
        ("(nm)", 500, None),
        ("(pixel)", 1, None),
        ("", 0.5, None),
        ("", 1, None),
        ("(micron)", 0.5, 0.8),
        ("(micron)", 0.8, 0.8),
    ],
)
def test_trackmates_units_become_pixels(read_with_cells, unit, per_pixel, stated):
    header = f"FRAME,POSITION_X,POSITION_Y\nFrame,X,Y\n,{unit},{unit}"
    has_the_cells(read_with_cells(as_table(header, (CENTRES - 0.5) * per_pixel), stated))


def test_a_unit_that_nothing_shows_is_asked_for(read_with_cells):
    with pytest.raises(InputError, match="in what unit"):
        read_with_cells(as_table("FRAME,POSITION_X,POSITION_Y", CENTRES / 2), brightness=0)


@pytest.mark.parametrize(
    "images",
    [2 - (cells() > 0), 1 + (cells() > 0), 255 * (cells() == 0), cells() + 1],
    ids=["ground 2", "ground 1", "black on white", "labels from 2"],
)
def test_the_ground_need_not_be_0(video, images):
    detections = read_detections(images, video)
    has_the_cells(detections)
    np.testing.assert_array_equal(detections.label_image(0) > 0, cells()[0] > 0)


def test_a_sheet_of_cells_has_no_ground(video):
    sheet = np.tile(np.repeat([1, 2, 3, 4], 10), (3, 30, 1))
    assert read_detections(sheet, video)[0].labels.tolist() == [1, 2, 3, 4]


def test_a_bad_npz_file_is_named(tmp_path, video):
    path = tmp_path / "s.npz"
    np.savez(path, cells(), cells())
    with pytest.raises(InputError, match="has 2 stacks"):
        read_detections(path, video)
    path.write_bytes(path.read_bytes()[:999])
    with pytest.raises(InputError, match="damaged"):
        read_detections(path, video)
    np.savez(path, np.array([{}]))
    with pytest.raises(InputError, match="more than arrays of numbers"):
        read_detections(path, video)


@pytest.fixture
def frame_files(tmp_path):
    paths = [tmp_path / f"t{number}.jpg" for number in (1, 10, 11)]
    for path in paths:
        cv2.imwrite(str(path), cells()[0])
    return open_frames(paths)


@pytest.mark.parametrize("frames", [(0, 1, 2), (1, 2), (0, 2), (1,)])
def test_cellposes_masks_lie_beside_the_frames_and_skip_empty_ones(tmp_path, frame_files, frames):
    for frame in frames:
        stem = frame_files.files[frame].stem
        cv2.imwrite(str(tmp_path / f"{stem}_cp_masks.png"), cells()[frame])
        cv2.imwrite(str(tmp_path / f"{stem}_cp_output.png"), np.ones((9, 9), np.uint8))
    has_the_cells(read_detections(tmp_path, frame_files), frames)


def test_a_gap_in_numbered_masks_is_an_empty_frame_but_a_short_series_is_refused(tmp_path, video):
    for number in (1, 3):
        cv2.imwrite(str(tmp_path / f"mask{number}.png"), cells()[0])
    with pytest.warns(InputNote, match="no label image for 1 of 3 frames, the first being frame 1"):
        has_the_cells(read_detections(tmp_path, video), (0, 2))
    (tmp_path / "mask3.png").rename(tmp_path / "mask2.png")
    with pytest.raises(InputError, match="2 label images, but the video has 3 frames"):
        read_detections(tmp_path, video)


def write_yolo(folder, stems, rest=""):
    folder.mkdir(exist_ok=True)
    (folder / "classes.txt").write_text("cell\n")
    for stem in stems:
        lines = [f"0 {x / 40:g} {y / 30:g} 0.15 0.2{rest}\n" for x, y in CENTRES]
        (folder / f"{stem}.txt").write_text("".join(lines))
    return folder


@pytest.mark.parametrize(("rest", "score"), [("", 1), (" 0.5", 0.5), (" 7", 1), (" 0.5 7", 0.5)])
def test_ultralytics_labels_of_a_video_count_from_1(tmp_path, video, rest, score):
    detections = read_detections(write_yolo(tmp_path, ["day_2_2", "day_2_3"], rest), video)
    has_the_cells(detections, (1, 2))
    np.testing.assert_allclose(detections[1].boxes[0], [7, 5, 13, 11], atol=1e-3)
    assert set(detections.found.scores) == {score}


@pytest.mark.parametrize("folder", ["labels", "."])
def test_ultralytics_labels_of_images_go_by_name(tmp_path, frame_files, folder):
    labels = write_yolo(tmp_path / folder, ["t1", "t11"])
    has_the_cells(read_detections(labels, frame_files), (0, 2))


@pytest.mark.parametrize(
    ("stems", "rest", "message"),
    [
        (["a_1", "b_1"], "", "one video's files"),
        (["a_4"], "", "past the video's last"),
        (["frame_001"], "", "count from 0 or 1"),
        (["a_1"], " 0.1 0.1 0.2 0.2", "a_1.txt, line 1 has an outline"),
        (["a_1"], " cell", "a_1.txt, line 1 is not class, centre x"),
    ],
)
def test_faults_in_ultralytics_labels_are_named(tmp_path, video, stems, rest, message):
    with pytest.raises(InputError, match=message):
        read_detections(write_yolo(tmp_path, stems, rest), video)


@pytest.mark.parametrize(
    ("path", "tolerance"),
    [
        ("trackmate-microns/spots.csv", 0.01),
        ("trackmate-microns/spots-one-header.csv", 0.01),
        ("detector-tables/xywh.csv", 0.6),
        ("detector-tables/sink.csv", 0.6),
        ("class-masks/classes.tif", 0.01),
        ("npz-masks/cells_segm.npz", 0.01),
        ("masks-beside-frames/frames", 0.01),
    ],
)
def test_other_tools_files_give_the_true_positions(shared_data, path, tolerance):
    path = shared_data / "faults" / path
    video = (
        open_frames(path, channel=0) if path.is_dir() else open_frames(path.parent / "cells.tif")
    )
    detections, truth = read_detections(path, video), pd.read_csv(path.parent / "truth.csv")
    assert detections.frames.tolist() == truth["frame"].tolist()
    for frame, rows in truth.groupby("frame"):
        apart = cdist(rows[["x", "y"]], detections[frame].points)
        assert apart.min(1).max() < tolerance
