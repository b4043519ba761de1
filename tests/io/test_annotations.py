import numpy as np
import pytest

from trackjax.errors import InputError
from trackjax.io.annotations import describe_truth, read_boxes, read_objects, read_target_boxes
from trackjax.io.sequences import find_sequences

COLUMNS = ["frame", "id", "cx", "cy", "width", "height", "angle_deg"]
CLEAN = "1,7,11,21,30.5,40,1,-1,-1,-1\n2,7,-4,21,30,40,0,-1,-1,-1\n"
CORNERS = ",".join(f"BoundingBox_{axis}{corner}" for corner in "1234" for axis in "XY")
NEOVISION = f"Frame,{CORNERS},ObjectType,Occlusion,Ambiguous,Confidence,SiteInfo,Version\n"


@pytest.fixture
def file(tmp_path):
    def write(text):
        (tmp_path / "boxes.txt").write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / "boxes.txt"

    return write


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        *(CLEAN.replace(",", mark) for mark in ["\t", " ", "   ", ";", ", ", " , ", ",\t"]),
        *(CLEAN.replace("\n", end) for end in ["\r\n", "\r", "\n\n,,,\n", ",\n"]),
        *(CLEAN.replace(",", mark).replace(".", ",") for mark in ";\t "),
        "\ufeff" + CLEAN,
        CLEAN.replace("-", "\N{MINUS SIGN}"),
        "id,frame,x,y,w,h,conf\n-,-,px,px,px,px,-\n7,1,11,21,30.5,40,1\n7,2,-4,21,30,40,0",
        "Run 3 of 2024\n\n" + CLEAN + "# done\n",
        "frame,id,bb_left,bb_top,bb_width,bb_height,conf,x,y,z\n" + CLEAN,
        "# <frame>, <id>, <left>, <top>, <width>, <height>, <conf>, <x>, <y>, <z>\n" + CLEAN,
        "frame,id,box_x,box_y,w,h,conf,x,y,z\n" + CLEAN,
        ",ID,Frame,x,y,w,h,conf\n0,7,1,11,21,30.5,40,1\n1,7,2,-4,21,30,40,0\n",
        '"2.0","7.0",-4,21,3e1,40,0\n1.0,7.0,11,21,30.5,40,1.0',
    ],
)
def test_every_spelling_gives_the_clean_table(file, text):
    table = read_objects(file(text))
    expected = [[0, 7, 25.25, 40, 30.5, 40, 0], [1, 7, 10, 40, 30, 40, 0]]
    assert table[COLUMNS].to_numpy().tolist() == expected
    assert table["scored"].tolist() == [True, False]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,1,5,5,5,5", "line 1: frame 0, but MOTChallenge frames count from 1"),
        ("1,3,5,5,5,5\n\n1,3,6,6,5,5", "line 3: identity 3 appears twice"),
        ("1.5,1,5,5,5,5", "line 1: the frame is not a whole number"),
        ("l,1,5,5,5,5\n2,1,5,5,5,5", "line 1: 'l' in column 1"),
        ("1,1,5,5,5,5\n2,1,5,5", "line 2: column 5 is empty"),
        ("1,1,nan,5,5,5", "line 1: 'nan' in column 3"),
        ("1;1;1,234;5;5;5", "line 1: '1,234' in column 3"),
        ("1;1;1.234;5,5;5;5", "line 1: '1.234' has a point"),
        ("#REF!,1,5,5,5,5\n2,1,5,5,5,5", "line 1: '#REF!' in column 1"),
        ("1,1,5,5,5,5,1,1,1\n2,1,5,5,5,5,1,l,1", "line 2: 'l' in column 8"),
        ('1,1,5,5,5,5,1,"a\nb"\n2,1,5,5', "line 3: column 5 is empty"),
        ("5,5,5,5", "line 1: too few columns"),
        ("frame,id,x1,y1,x2,y2\n1,1,5,5,9,9", "column 'x2'"),
        ("frame,id,cx,cy,width,height\n1,1,5,5,9,9", "no column for angledeg"),
        ("no such file", "no rows of numbers"),
        ("Error: the tracker, which ran, has, sadly, stopped", "no rows of numbers"),
        (b"\xff\xfe1\x00", "UTF-16 text .* save it as CSV UTF-8"),
        (b"1,1,5,5,5,5,1,caf\xe9", "not UTF-8"),
        ('<?xml version="1.0"?>\n<annotations>\n<box frame="0"/>', "CVAT's XML; .* MOT 1.1"),
        ("<annotation>\n<xmin>1</xmin>", "is XML"),
        ('[{"id": 1, "type": "videorectangle"}]', "Label Studio's JSON; .* MOTChallenge rows"),
        ("[\n[1, 1, 5, 5, 5, 5]]", "is JSON"),
        (b"PK\3\4\xff[Content_Types].xml", "a spreadsheet"),
        (b"PK\3\4\xffgt/gt.txt", "ZIP archive; unpack"),
    ],
)
def test_faults_are_named(file, text, message):
    with pytest.raises(InputError, match=message):
        read_objects(file(text))


@pytest.mark.parametrize(
    "text", ["", "\n", "frame,time_s,id,cx,cy,width,height,angle_deg,confidence"]
)
def test_an_empty_result_is_an_empty_table(file, text):
    assert read_objects(file(text))[COLUMNS].shape == (0, 7)


def test_tracks_csv_with_no_times_and_more_columns(file):
    header = "frame,time_s,id,cx,cy,width,height,angle_deg,confidence,cx_mm\n"
    table = read_objects(file(header + "0,,2,-1.5,6,7,8,-30,0,3\n"))
    assert table[COLUMNS].to_numpy().tolist() == [[0, 2, -1.5, 6, 7, 8, -30]]


@pytest.mark.parametrize(
    ("classes", "labels"),
    [
        (["Car", "CAR"], ["Car", "Car"]),
        (["0", "2.0"], ["0", "2"]),
        (["1", "2"], ["1", "2"]),
        (["3", "3"], ["3", "3"]),
        (["3rd instar", '"old\nfly"'], ["3rd instar", "old fly"]),
        (["1.5", "2"], ["", ""]),
    ],
)
def test_classes_other_than_motchallenge_s_are_all_scored(file, classes, labels):
    table = read_objects(file("1,1,5,5,5,5,1,{},1\n2,1,5,5,5,5,1,{},1".format(*classes)))
    assert (table["label"].tolist(), table["scored"].tolist()) == (labels, [True, True])


def test_neovision_corners_become_oriented_boxes(file):
    rows = [
        "0,10,20,50,20,50,30,10,30,Car",
        "0,0,0,8,6,5,10,-3,4,Person",
        "2,0,0,5,10,8,6,-3,4,",
        "2,0,0,9,0,9,9,0,9,DCR",
    ]
    table = read_objects(file(NEOVISION + "".join(f"{r},FALSE,FALSE,1.0,,1.4\n" for r in rows)))
    tilted = [2.5, 5, 10, 5, np.degrees(np.arctan2(6, 8))]
    expected = [[0, -1, 30, 25, 40, 10, 0], [0, -1, *tilted], [2, -1, *tilted]]
    np.testing.assert_allclose(table[COLUMNS][:3], expected, atol=1e-4)
    assert table["label"].tolist() == ["Car", "Person", "", "DCR"]
    assert table["distractor"].tolist() == (~table["scored"]).tolist() == [False] * 3 + [True]


@pytest.mark.parametrize("label", ["Car; parked", "Car\tparked", "R&amp;D&nbsp;car"])
@pytest.mark.parametrize("quote", ["", '"'])
def test_a_label_may_hold_another_separator(file, label, quote):
    rows = [f"{frame},1,2,5,2,5,3,1,3,{quote}{label}{quote},FALSE,FALSE,1.0,,1.4" for frame in "01"]
    table = read_objects(file(NEOVISION + "\n".join(rows)))
    assert table[["frame", "label"]].values.tolist() == [[0, label], [1, label]]


def test_a_first_row_of_mixed_separators_is_not_taken_for_a_title(file):
    with pytest.raises(InputError, match="line 1"):
        read_boxes(file("1,2;3,4 px\n5,6,7,8\n"))


@pytest.mark.parametrize(
    ("folder", "first", "rows", "scored", "distractors", "label"),
    [
        ("mot15/KITTI-17", [0, 1, 510.5, 234.84, 91, 193.68, 0], 782, 683, 0, ""),
        ("mot17/MOT17-02-FRCNN", [0, 1, 959.5, 537.5, 97, 109, 0], 156, 88, 48, ""),
        ("mot17/MOT17-13-FRCNN", [0, 1, 1393.5, 498, 37, 28, 0], 181, 107, 9, ""),
        ("datumaro", [0, -1, 1, 7, 4, 8, 0], 1, 1, 0, "label_2"),
    ],
)
def test_real_motchallenge_files(shared_data, folder, first, rows, scored, distractors, label):
    table = read_objects(shared_data / "formats/mot" / folder / "gt/gt.txt")
    np.testing.assert_allclose(table[COLUMNS].iloc[0], first)
    assert (len(table), table["scored"].sum()) == (rows, scored)
    assert (table["distractor"].sum(), set(table["label"])) == (distractors, {label})


@pytest.mark.parametrize(
    ("folder", "rows", "first"),
    [
        ("otb/Crossing", 4, [204, 150, 17, 50]),
        ("otb/Surfer", 4, [274, 136, 23, 26]),
        ("otb/Freeman1", 4, [252, 65, 23, 28]),
        ("vot2014/ball", 4, [199.85, 113.24, 46.13, 46.58]),
        ("vot2017/book", 4, [198.5, 48.5, 89, 65]),
        ("annotations/otb/David", 471, [128, 79, 64, 78]),
        ("annotations/otb/BlurCar1", 742, [249, 167, 106, 105]),
        ("annotations/otb/Football1", 74, [152, 104, 26, 43]),
        ("annotations/otb/Board", 698, [56, 155, 198, 173]),
        ("annotations/otb/Jogging", 307, [110, 97, 25, 101]),
        ("annotations/vot2013/cup", 303, [124.67, 92.308, 46.73, 58.572]),
        ("annotations/vot2016/bag", 196, [312.142051, 146.387786, 106.130898, 96.414429]),
        ("annotations/lasot/airplane-1", 25, [366, 100, 41, 16]),
    ],
)
def test_real_targets(shared_data, folder, rows, first):
    boxes = read_target_boxes(*find_sequences(shared_data / "formats/sot" / folder))
    assert boxes.shape == (rows, 4)
    np.testing.assert_allclose(boxes[0], first)
    assert np.flatnonzero(np.isnan(boxes).any(1)).tolist() == ([697] if "Board" in folder else [])


def test_real_results(shared_data):
    folder = shared_data / "formats/sot/annotations/results"
    lost = np.isnan(read_boxes(folder / "car9_nan_rows.txt")).all(1)
    assert lost.tolist() == [False] * 10 + [True] * 10
    assert read_boxes(folder / "GOT-10k_Test_000001.txt")[0].tolist() == [395, 340, 532, 407]
    assert read_boxes(folder / "MDNet_jogging_2.txt")[2].tolist() == [180, 89, 36, 111]


def test_polygons_are_read_as_got10k_reads_them(shared_data):
    vot = pytest.importorskip("got10k.datasets").VOT
    path = shared_data / "formats/sot/annotations/vot2016/bag/groundtruth.txt"
    expected = vot._corner2rect(None, np.loadtxt(path, delimiter=","))
    np.testing.assert_allclose(read_boxes(path), expected)


@pytest.mark.parametrize(
    "text",
    [
        "-1\t2\t3.5\t4\n5 6 7 8\n",
        "-1\t2 3.5\t4\n5,6,7,8\n",
        "-1,0 2,0 3,5 4,0\n5 6 7 8\n",
        "h,w,y,x\n4,3.5,2,-1\n8,7,6,5\n",
        "frame,x,y,width,height\n1,-1,2,3.5,4\n2,5,6,7,8\n",
    ],
)
def test_spellings_of_one_target(file, text):
    assert read_boxes(file(text)).tolist() == [[-1, 2, 3.5, 4], [5, 6, 7, 8]]


def test_vot_masks_become_their_bounds(file):
    random, lines, expected = np.random.default_rng(0), [], []
    for _ in range(50):
        mask = random.random((5, 7)) < random.choice([0.04, 0.2])
        runs = np.diff(np.flatnonzero(np.diff(np.r_[0, mask.ravel(), 2])), prepend=0)
        lines.append(",".join(map(str, ["m10,20,7,5", *runs])))
        y, x = np.nonzero(mask)
        box = [10 + x.min(), 20 + y.min(), np.ptp(x) + 1, np.ptp(y) + 1] if len(x) else [0] * 4
        expected.append(box)
    path = file("\n".join([*lines, "1,2,3,4", "m0,0,0,0,0"]))
    assert read_boxes(path).tolist() == [*expected, [1, 2, 3, 4], [0] * 4]
    assert describe_truth(path).kind == "vot"
    with pytest.raises(InputError, match="line 2: the mask is damaged"):
        read_boxes(file("m0,0,2,2,1,3\nm0,0,2,2,1,9"))


def test_vot_marks_the_first_frame_with_1(file):
    np.testing.assert_array_equal(read_boxes(file("1\n5,6,7,8")), [[np.nan] * 4, [5, 6, 7, 8]])


@pytest.mark.parametrize("text", ["1,2,3,4\n1,2,3", "1,2,3,4\n1,2,3,4,5", "1,2,3,4\n1,2,x,4"])
def test_a_bad_box_is_named_by_line(file, text):
    with pytest.raises(InputError, match="line 2"):
        read_boxes(file(text))


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        (CLEAN, "mot"),
        ("1,1,5,5,5,5,1,1", "mot"),
        ("5,5,9,5,9,9,5,9", "vot"),
        ("5,5,9,9", "otb"),
        (NEOVISION, "neovision2"),
    ],
)
def test_a_lone_file_is_known_by_its_columns(file, text, kind):
    assert describe_truth(file(text)).kind == kind
