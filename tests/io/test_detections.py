import io

import cv2
import numpy as np
import pandas as pd
import pytest
import tifffile

from trackjax.errors import InputError, InputNote
from trackjax.io.detections import read_detections
from trackjax.io.frames import open_frames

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
        assert detections.digest == read(MOT).digest != read(MOT.replace("21", "20")).digest


def test_an_array_of_rows_and_an_index_of_frames(read, video):
    rows = np.loadtxt(io.StringIO(MOT), delimiter=",")
    assert read_detections(rows, video).digest == read(MOT).digest
    table = pd.DataFrame({"frame": [2], "x": [3], "y": [4]})
    for given in [table.set_index("frame"), table.set_index("frame", drop=False)]:
        assert read_detections(given, video)[2].points.tolist() == [[3, 4]]


@pytest.mark.parametrize(
    "text",
    [
        "frame,x,y\n2,3.5,4",
        "frame;x;y\n2;3,5;4",
        "y,x,mass,size,frame\n4,3.5,100,2,2",
        "centroid-0,centroid-1,frame\n4,3.5,2",
        "ID,POSITION_X,POSITION_Y,POSITION_Z,FRAME\nSpot ID,X,Y,Z,Frame\n1,3.5,4,0,2",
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
        ("1,10.5,5,16,9,0.9", "id is not a whole number"),
        ("frame,x,y,width\n0,5,5,5", "has the columns frame,x,y,width, but needs"),
        ('{"images": [{"file_name": "a"}]}', "COCO"),
    ],
)
def test_faults_in_a_table_are_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize("form", ["array", "floats", "list", "s.tif", "s.npy", "png"])
def test_label_images_in_every_form(tmp_path, video, form):
    images = labels()
    tifffile.imwrite(tmp_path / "s.tif", images, photometric="minisblack")
    np.save(tmp_path / "s.npy", images)
    (tmp_path / "png").mkdir()
    for index, image in enumerate(images):
        cv2.imwrite(str(tmp_path / f"png/m{index + 9}.png"), image)
    forms = {"array": images, "floats": images.astype(float), "list": list(images)}
    detections = read_detections(forms.get(form, tmp_path / form), video)
    assert detections.found.boxes.tolist() == [BOXES[0], [0, 0, 1, 1], BOXES[1]]
    assert detections[2].points.tolist() == [[0.5, 0.5], [30, 15]]
    assert (detections[2].labels.tolist(), len(detections[1].labels)) == ([2, 300], 0)
    np.testing.assert_array_equal(detections.label_image(2), images[2])
    assert detections.digest == read_detections(images, video).digest
    images[2, 9, 30] = 0
    assert detections.digest != read_detections(images, video).digest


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
