"""The default preset through each of its doors. Scenes share one size, and so compile once."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import chex
import cv2
import jax
import numpy as np
import pandas as pd
import pytest

import trackjax
from experiments.follow_clips import jittered
from trackjax.cli.main import main
from trackjax.errors import InputError
from trackjax.io.annotations import read_target_boxes
from trackjax.io.sequences import find_sequences
from trackjax.metrics.one import score_one
from trackjax.metrics.scoring import score
from trackjax.single.heads import location_head
from trackjax.single.learning import score_targets

WIDTH, HEIGHT = 352, 288


def texture(seed, width, height, cell):
    cells = np.random.default_rng(seed).integers(
        0, 256, (height // cell, width // cell, 3), np.uint8
    )
    return cv2.resize(cells, (width, height), interpolation=cv2.INTER_CUBIC)


def render(*paths):
    """RGB frames of a textured block on each path of boxes; None hides it."""
    frames = np.stack([texture(0, WIDTH, HEIGHT, 16) // 3 + 80] * len(paths[0]))
    for seed, path in enumerate(paths, 1):
        for frame, box in zip(frames, path, strict=True):
            if box is not None:
                x, y, w, h = box
                frame[y : y + h, x : x + w] = cv2.resize(texture(seed, 32, 32, 8), (w, h))
    return frames


GROWING = np.array([(40 + 3 * i, 50 + i, 30 + 2 * i, 30 + i) for i in range(16)])
SLIDING = np.array([(280 - 4 * i, 200, 24, 40) for i in range(16)])
SCENE = render(GROWING, SLIDING)


def write_sequence(folder, truth="groundtruth_rect.txt", images="img", origin=1):
    (folder / images).mkdir(parents=True)
    for index, image in enumerate(SCENE, 1):
        cv2.imwrite(str(folder / images / f"{index:08}.png"), image[..., ::-1])
    np.savetxt(folder / truth, GROWING + np.array([origin, origin, 0, 0]), "%d", ",")
    return folder


@pytest.fixture(scope="module")
def sequence(tmp_path_factory):
    return write_sequence(tmp_path_factory.mktemp("data") / "Block")


@pytest.fixture(scope="module")
def followed():
    return trackjax.follow(SCENE, box=GROWING[0])


def test_scale_and_aspect_are_followed(followed):
    np.testing.assert_array_equal(followed[0], GROWING[0])
    np.testing.assert_allclose(followed.boxes[:, 2:], GROWING[:, 2:], rtol=0.15)
    assert followed[-1, 2] > 1.1 * followed[-1, 3]
    assert followed.found.all() and np.asarray(followed).shape == (16, 4)
    centres = followed.to_dataframe()[["cx", "cy"]]
    np.testing.assert_allclose(centres, GROWING[:, :2] + GROWING[:, 2:] / 2, atol=3)


def test_a_hidden_target_is_lost_and_found_again_far_away():
    path = [(40, 40, 30, 30)] * 6 + [None] * 10 + [(190, 150, 30, 30)] * 70
    result = trackjax.follow(iter(render(path)), box=path[0])
    assert not result.found[6:16].any()
    assert result.confidence[6:16].max() < 0.2 < 0.4 < result.confidence[:6].min()
    np.testing.assert_allclose(result[6:16], [result[5]] * 10, atol=1)
    np.testing.assert_allclose(result[-1], path[-1], atol=3)


@pytest.mark.xfail(raises=AssertionError, reason="a lost target is sought only at its usual size")
def test_a_target_that_comes_back_larger_is_found():
    path = [(40, 40, 30, 30)] * 6 + [None] * 10 + [(190, 150, 48, 48)] * 70
    np.testing.assert_allclose(trackjax.follow(render(path), box=path[0])[-1], path[-1], atol=3)


def test_a_tiny_target_is_kept_while_the_camera_swings_by_many_times_its_size():
    world = texture(0, 2 * WIDTH, 2 * HEIGHT, 8) // 3 + 80
    corners = np.cumsum([(120, 120), *np.random.default_rng(0).integers(-35, 36, (15, 2))], 0)
    frames, path = [], []
    for index, (left, top) in enumerate(corners):
        scene, x, y = world.copy(), 280 + 2 * index, 250
        scene[y : y + 8, x : x + 8] = texture(1, 8, 8, 4)
        frames.append(scene[top : top + HEIGHT, left : left + WIDTH])
        path.append((x - left, y - top, 8, 8))
    result = trackjax.follow(np.stack(frames), box=path[0])
    np.testing.assert_allclose(result.boxes, path, atol=2.5)


def test_a_hidden_target_is_not_exchanged_for_its_twin():
    frames = render([None] * 30)
    twin = cv2.resize(texture(1, 32, 32, 8), (30, 30))
    for index, frame in enumerate(frames):
        x = 60 + 2 * index
        if index >= 2:
            frame[100:130, x + 34 : x + 64] = twin
        if not 12 <= index < 20:
            frame[100:130, x : x + 30] = twin
    result = trackjax.follow(frames, box=(60, 100, 30, 30))
    assert not result.found[12:20].any() and result.found[22:].all()
    np.testing.assert_allclose(result[-1], (118, 100, 30, 30), atol=4)


@pytest.mark.parametrize(
    "box", [(-15, -10, 70, 80), (40.5, 50.25, 29.5, 30), (0, 0, WIDTH, HEIGHT)]
)
def test_awkward_boxes_stay_put_on_a_still_scene(box):
    result = trackjax.follow(SCENE[[0] * 6], box=box)
    assert score_one(result.boxes, np.array([box] * 6, float))["auc"] > 0.8


def test_a_line_stays_put_on_a_still_scene():
    errors = np.abs(trackjax.follow(SCENE[[0] * 6], box=(50, 40, 1, 60)).boxes - (50, 40, 1, 60))
    assert (errors < (0.3, 2, 0.1, 2)).all()


@pytest.mark.parametrize("size", [(1, 40), (24, 1), (2, 2)])
def test_a_thin_or_tiny_box_moves_with_what_it_is_on(size):
    path = [(280 - 2 * index, 200, 24, 40) for index in range(16)]
    centres = np.array(path)[:, :2] + [12, 20]
    result = trackjax.follow(render(path), box=(*centres[0] - np.divide(size, 2), *size))
    assert result.found.all()
    np.testing.assert_allclose(result[:, :2] + result[:, 2:] / 2, centres, atol=3)
    np.testing.assert_allclose(result[-1, 2:], size, rtol=0.3)


def test_a_line_down_a_walker_stays_on_him(shared_data):
    result = trackjax.follow(shared_data / "awkward/thin-box/video.mp4", box=(212, 150, 1, 50))
    truth = read_target_boxes(*find_sequences(shared_data / "sot/dev/Crossing"))[: len(result)]
    assert result.found.all() and score_one(result.boxes, truth)["precision"] == 1


def test_blank_frames_and_a_single_frame_give_finite_boxes():
    assert trackjax.follow(SCENE[:1], box=(5, 6, 7, 8)).boxes.tolist() == [[5, 6, 7, 8]]
    result = trackjax.follow(np.zeros_like(SCENE[:8]), box=(100, 100, 40, 40))
    assert np.isfinite(result.confidence).all()
    np.testing.assert_allclose(result.boxes[:, 2:], 40, atol=15)


def test_a_data_set_of_each_layout_is_followed_then_skipped(tmp_path, capsys, followed):
    data, out = tmp_path / "data", tmp_path / "out"
    write_sequence(data / "Otb")
    write_sequence(data / "vot", "groundtruth.txt", "color", 0)
    write_sequence(data / "lasot-1", "groundtruth.txt")
    write_sequence(data / "GOT-10k_Val_000001", "groundtruth.txt", ".", 0)
    assert main(["follow", str(data), f"--out={out}"]) == 0
    for name, origin in {"Otb": 1, "vot": 0, "lasot-1": 1, "GOT-10k_Val_000001": 0}.items():
        boxes = np.loadtxt(out / name / "boxes.txt", delimiter=",")
        np.testing.assert_allclose(boxes - [origin, origin, 0, 0], followed.boxes, atol=1e-3)
    assert score(out, data)["auc"] > 0.8
    shutil.rmtree(out / "vot")
    capsys.readouterr()
    assert main(["follow", str(data), f"--out={out}"]) == 0
    assert capsys.readouterr().out.count("already done") == 3
    assert main(["follow", str(data), f"--out={out}", "--set=scale_gain=0.1"]) == 1
    assert "differs in settings" in capsys.readouterr().err


def test_several_targets_scaled_and_sliced_stay_in_source_pixels(sequence, tmp_path):
    boxes = [f"--box={','.join(map(str, path[4]))}" for path in (GROWING, SLIDING)]
    flags = ["--frames=4:", "--scale=0.75", "--fps=10", "--overlay", f"--out={tmp_path}"]
    assert main(["follow", str(sequence), *boxes, *flags]) == 0
    for name, truth in {"boxes.txt": GROWING, "boxes-2.txt": SLIDING}.items():
        np.testing.assert_allclose(np.loadtxt(tmp_path / name, delimiter=","), truth[4:], atol=9)
    rows = pd.read_csv(tmp_path / "tracks.csv")
    assert ",".join(rows) == "frame,time_s,id,cx,cy,width,height,angle_deg,confidence"
    assert rows.iloc[:3, :3].to_numpy().tolist() == [[4, 0.4, 1], [4, 0.4, 2], [5, 0.5, 1]]
    record = json.loads((tmp_path / "run.json").read_text())
    assert record["complete"] and "overlay.mp4" in record["files"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--box=400,10,20,20"], "400,10,20,20 is off the frame; the frame is 352x288"),
        (["--box=10,10,0,20"], "10,10,0,20 is empty"),
        (["--box=10,10,nan,20"], "is not finite"),
        (["--box=10,10,20"], "--box takes four numbers"),
        (["--box=1,1,9,9"] * 17, "at most 16 targets"),
        (["--preset=precise", "--set=crop_size=100"], "crop_size must be a multiple of 32"),
        (["--save_masks"], "the default preset gives no masks"),
        (["--preset=best"], "unknown preset 'best'"),
        (["--set=scale_gian=1"], "near ones: scale_gain"),
        (["--set=patch_size=100"], "1 more than a multiple of 16"),
        (["--preset=paper", "--set=mmd_weight=-1"], "mmd_weight must be from 0"),
        (["--weights=" + __file__], "is damaged"),
        (["--preset=paper", "--weights=" + __file__], "is damaged"),
    ],
)
def test_mistakes_give_one_line_and_no_result(sequence, tmp_path, capsys, flags, message):
    assert main(["follow", str(sequence), f"--out={tmp_path}", *flags]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "boxes.txt").exists()


def test_plain_frames_need_a_box(sequence):
    with pytest.raises(InputError, match="has no first box"):
        trackjax.follow(sequence / "img")


def test_follower_equals_follow_and_restarts_without_compiling(followed):
    live, bgr = trackjax.Follower(), SCENE[..., ::-1]
    with pytest.raises(InputError, match="call init"):
        live.update(bgr[0])
    live.init(bgr[0], tuple(GROWING[0]))
    for frame, expected in zip(bgr[1:], followed[1:], strict=True):
        ok, box = live.update(frame)
        assert ok is True and all(type(number) is int for number in box)
        np.testing.assert_allclose(box, expected, atol=1)
    assert live.update(render([None])[0, ..., ::-1])[0] is False
    with jax.no_tracing():
        live.init(bgr[0], SLIDING[0] + 0.25)
        np.testing.assert_allclose(live.update(bgr[1])[1], SLIDING[1], atol=2)
    for frame, message in [(None, "is None"), (bgr[0, :100], "the first was 352x288")]:
        with pytest.raises(InputError, match=message):
            live.update(frame)


def test_the_kept_scores_are_those_of_the_present_head_on_the_remembered_frames():
    follower = trackjax.Follower(changes={"memory_interval": 1})
    follower.init(SCENE[0], GROWING[0])
    for image in SCENE[1:]:
        follower.update(image)
    state = jax.tree.map(lambda targets: targets[0], follower._state)
    spec, hparams, _ = trackjax.tracker.load_preset(command="follow")
    assert state.memory.written > spec.memory_size

    head, fit = location_head(spec, hparams), state.location
    afresh = jax.jit(lambda: score_targets(head, fit.filters, *state.memory.samples))()
    chex.assert_trees_all_close(afresh, fit.scores, atol=1e-4)


def test_the_documented_got10k_adapter_runs(sequence, followed):
    pytest.importorskip("got10k")
    page = (Path(__file__).parents[2] / "docs/guides/follow.md").read_text()
    (code,) = [
        block for block in re.findall(r"```python\n(.*?)```", page, re.S) if "got10k" in block
    ]
    names = {}
    exec(code, names)
    files = sorted(map(str, (sequence / "img").iterdir()))
    boxes, _ = names["TrackJax"]().track(files, GROWING[0])
    np.testing.assert_allclose(boxes, followed.boxes, atol=0.5)


def test_a_trax_client_gets_the_same_boxes(sequence, followed):
    trax = pytest.importorskip("trax")
    from trax.client import Client

    command = [sys.executable, "-m", "trackjax", "trax"]
    first, *rest = (
        {"color": trax.FileImage.create(str(p))} for p in sorted((sequence / "img").iterdir())
    )
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        client = Client((server.stdin.fileno(), server.stdout.fileno()), log=lambda _: None)
        client.initialize(first, [(trax.Rectangle.create(*GROWING[0].tolist()), {})], {})
        replies = [client.frame(image, {}, [])[0][0] for image in rest]
        client.quit()
    assert server.returncode == 0
    np.testing.assert_allclose([box.bounds() for box, _ in replies], followed[1:], atol=0.5)
    assert float(replies[-1][1]["confidence"]) == pytest.approx(followed.confidence[-1], abs=0.02)


def test_jogging_is_lost_behind_the_post_and_found_again_from_nudged_starts(shared_data):
    folder = shared_data / "sot/dev/Jogging-1"
    truth = np.loadtxt(folder / "groundtruth_rect.txt")[:128] - [1, 1, 0, 0]
    followed = 0
    for seed in range(10):
        result = trackjax.follow(folder, jittered(truth[0], seed), frames=slice(128))
        lost = not result.found[72:77].any() and result.confidence[70:80].min() < 0.24
        regained = result.found[90:].all() and score_one(result[90:], truth[90:])["auc"] > 0.65
        followed += lost and regained
    assert followed >= 9


@pytest.mark.slow
@pytest.mark.scores
def test_the_mean_score_on_the_34_sequences_holds(shared_data, tmp_path):
    """The floor is 0.03 under the score that the docs give."""
    aucs = []
    for part in ("dev", "more"):
        data = shared_data / "sot" / part
        assert main(["follow", str(data), f"--out={tmp_path / part}"]) == 0
        aucs += [each["auc"] for each in score(tmp_path / part, data)["sequences"].values()]
    print(f"mean success AUC: {np.mean(aucs):.3f}")
    assert len(aucs) == 34 and np.mean(aucs) >= 0.66


def test_scores_on_real_clips_hold(shared_data):
    """Skiing is tiny and fast, and DragonBaby turns and blurs. CSRT loses both."""
    for name, least in {"Skiing": 0.60, "DragonBaby": 0.70}.items():
        (sequence,) = find_sequences(shared_data / "sot/dev" / name)
        boxes = trackjax.follow(shared_data / "sot/dev" / name).boxes
        assert score_one(boxes, read_target_boxes(sequence))["auc"] > least


def test_frames_of_other_sizes_compile_nothing_and_keep_their_own_bounds(followed):
    with jax.no_tracing():
        narrow = trackjax.follow(SCENE[:, :100, :90], box=GROWING[0])
    np.testing.assert_allclose(narrow[:3], followed[:3], atol=1.5)
    assert (narrow.boxes[:, 0] + narrow.boxes[:, 2] / 2).max() <= 90.001


def test_the_extent_network_keeps_the_box_on_a_horse_that_shrinks_and_turns(shared_data):
    folder = shared_data / "sot/more/tir-horse"
    truth = read_target_boxes(*find_sequences(folder))
    with_it, without = (
        score_one(trackjax.follow(folder, changes=changes).boxes, truth)["auc"]
        for changes in ({}, {"extent_gain": 0})
    )
    assert with_it > max(0.55, without + 0.1)
