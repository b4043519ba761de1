import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile

from trackjax.errors import InputError
from trackjax.metrics import cells, scoring
from trackjax.metrics.report import format_scores, write_scores
from trackjax.metrics.scoring import score

ctc_metrics = pytest.importorskip("ctc_metrics")

# A frame's labels, each in a 4x4 cell. 1 divides into 3 and 4.
FRAMES = [[1, 0, 2], [1, 0, 2], [3, 4, 2], [3, 4, 2]]
TABLE = "1 0 1 0\n2 0 3 0\n3 2 3 1\n4 2 3 1\n"
PARENTS = {1: "", 2: 0, 3: 1, 4: 1.0}


def put(folder, prefix, frames, files=None):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for frame, labels in enumerate(frames):
        image = np.pad(np.kron([labels], np.ones((4, 4))), 1).astype(np.uint16)
        tifffile.imwrite(f"{folder}/{prefix}{frame:03}.tif", image)
    for name, text in (files or {}).items():
        (Path(folder) / name).write_text(text)


def put_run(frames, parents=PARENTS):
    put("run/masks", "mask", frames)
    rows = [
        f"{frame},{label},{3 + 4 * place},3,4,4,0,{parents[label]}\n"
        for frame, labels in enumerate(frames)
        for place, label in enumerate(labels)
        if label
    ]
    header = "frame,id,cx,cy,width,height,angle_deg,parent\n"
    Path("run/tracks.csv").write_text(header + "".join(rows))


def measures(scores):
    return [scores[key] for key in cells.MEASURES]


@pytest.fixture(autouse=True)
def data_set(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    put("set/01", "t", FRAMES)
    put("set/01_GT/TRA", "man_track", FRAMES, {"man_track.txt": TABLE})
    put("set/01_GT/SEG", "man_seg", FRAMES[:1])


@pytest.mark.parametrize("result", ["run", "run/tracks.csv", "set/01_RES", "set"])
@pytest.mark.parametrize("truth", ["set", "set/01", "set/01_GT", "set/01_GT/TRA/man_track.txt"])
def test_every_way_to_name_a_result_and_a_truth(result, truth):
    put_run(FRAMES)
    put("set/01_RES", "mask", FRAMES, {"res_track.txt": TABLE})
    scores = score(result, truth)
    assert (scores["kind"], measures(scores)) == ("cells", [1, 1, 1, 1])
    assert list(scores.get("sequences", [])) == (["01"] if truth == "set" else [])


def test_a_gap_costs_its_object_and_its_links():
    put_run([[1, 0, 2], [1, 0, 0], *FRAMES[2:]])
    scores = score("run", "set/01")
    # Of 10 objects and 8 links, one object and two links are missing, and one link jumps.
    assert measures(scores) == pytest.approx([0.9, 1 - (10 + 2 * 1.5 + 1) / 112, 1, 1])
    assert (scores["wrong_links"], scores["missing_links"]) == (1, 2)


def test_a_missed_division_an_empty_result_and_some_frames():
    put_run(FRAMES, dict.fromkeys(PARENTS, ""))
    assert measures(score("run", "set/01")) == pytest.approx([1, 1 - 3 / 112, 1, 0])
    assert measures(score("run", "set/01", frames=slice(2, 4))) == [1, 1, None, None]
    put_run([[0, 0, 0]] * 4)
    assert measures(score("run", "set/01")) == [0, 0, 0, 0]


@pytest.mark.parametrize("seed", range(4))
def test_equal_to_the_challenge_s_own_program(seed):
    put("01_RES", "mask", FRAMES, {"res_track.txt": TABLE})
    random = np.random.default_rng(seed)
    for path in sorted(Path("01_RES").glob("*.tif")):
        image = np.roll(tifffile.imread(path), random.choice([0, 1, 1, 2, 4]), axis=1)
        tifffile.imwrite(path, image * (random.random(image.shape) < 0.9).astype(np.uint16))
    theirs = ctc_metrics.evaluate_sequence("01_RES", "set/01_GT", ["DET", "TRA", "SEG", "BC"], 1)
    expected = [theirs[key] for key in ("DET", "TRA", "SEG", "BC(0)")]
    assert measures(score("01_RES", "set/01_GT")) == pytest.approx(expected)


def test_a_sequence_with_boxes_and_label_images_gets_both_scores(monkeypatch):
    shutil.copytree("set/01_GT", "cells/ctc")
    put("cells/gt", "", [], {"gt.txt": "1,1,2,2,4,4\n"})
    put_run(FRAMES)
    scores = json.loads(json.dumps(score("run", "cells")))
    assert (scores["recall"], measures(scores)) == (1, [1, 1, 1, 1])
    assert all(heading in format_scores(scores) for heading in ("HOTA", "Division F1"))
    put("01_RES", "mask", FRAMES, {"res_track.txt": TABLE})
    write_scores([score("01_RES", "cells"), score("run", "cells/ctc")], Path("report"))
    assert Path("report/scores.csv").read_text().count("1.0,1.0,1.0,1.0") == 2
    for module in (cells, scoring):
        monkeypatch.setattr(module, "can_score_cells", lambda: False)
    assert cells.NEEDS_EXTRA in score("run", "cells")["notes"]
    with pytest.raises(InputError, match="pip install"):
        score("run", "cells/ctc")


def test_a_table_of_parents_without_label_images_leaves_the_scores_of_boxes():
    put("cells/ctc/TRA", "", [], {"man_track.txt": TABLE})
    put("cells/gt", "", [], {"gt.txt": "1,1,2,2,4,4\n"})
    put_run(FRAMES)
    scores = score("run", "cells")
    assert (scores["kind"], scores["recall"]) == ("many", 1) and "tra" not in scores


@pytest.mark.parametrize(
    ("frames", "table", "message"),
    [
        (FRAMES[:3], TABLE, "no label image for frame 3"),
        (FRAMES * 2, TABLE, "spans 8 frames"),
        ([[1, 2]] * 4, TABLE, "mask000.tif is 10x6, but .* is 14x6"),
        (FRAMES, TABLE[:-8], "no row for label 4"),
        (FRAMES, TABLE + "5 3 3 9", "line 5: the parent has no row"),
        (FRAMES, TABLE + "5 3 3", "line 5: column 4 is empty"),
        (FRAMES, TABLE.replace("3 1", "3 2"), "identity 3 appears before its parent, 2, ends"),
        (FRAMES, None, "--save_masks"),
    ],
)
def test_faults_are_named(frames, table, message):
    put("r", "mask", frames, table and {"res_track.txt": table})
    with pytest.raises(InputError, match=message):
        score("r", "set/01_GT")
