"""The precise preset. The tests that compile the whole of it are slow."""

import subprocess
import sys

import chex
import cv2
import jax
import numpy as np
import pandas as pd
import pytest
import tifffile

import trackjax
from trackjax import make_frame, tracker
from trackjax.cli.main import main
from trackjax.io.weights.sam import load_sam
from trackjax.networks.sam import embed, video
from trackjax.single.precise.masks import OFF, Mask, bounds, cut, main_part, paint

COUNT, HIDDEN = 9, (5, 6)


def render():
    """RGB frames and label images of two ellipses. The first widens, and is hidden for a while."""
    labels = np.zeros((COUNT, 150, 200), np.uint8)
    for index, image in enumerate(labels):
        if index not in HIDDEN:
            cv2.ellipse(image, (40 + 2 * index, 40), (14 + index, 12), 0, 0, 360, 1, -1)
        cv2.ellipse(image, (160 - 3 * index, 110), (10, 18), 0, 0, 360, 2, -1)
    colours = np.array([[120, 120, 120], [220, 60, 40], [40, 90, 230]])
    noise = np.random.default_rng(0).normal(0, 4, (150, 200, 3))
    return (colours[labels] + noise).astype(np.uint8), labels


SCENE, LABELS = render()
BOXES = [cv2.boundingRect(np.uint8(LABELS[0] == label)) for label in (1, 2)]


def iou(a, b):
    return (a & b).sum() / (a | b).sum()


@pytest.fixture
def images(tmp_path):
    (tmp_path / "in").mkdir()
    for index, image in enumerate(SCENE):
        cv2.imwrite(str(tmp_path / "in" / f"{index}.png"), image[..., ::-1])
    return tmp_path / "in"


@pytest.fixture(scope="module")
def preset():
    return tracker.load_preset("precise", {"crop_size": 128}, command="follow")


def test_the_network_follows_what_it_remembers_and_knows_when_that_is_hidden(preset):
    params, (x, y, width, height) = preset[2]["sam"], BOXES[0]

    @jax.jit
    def start(params, embedding):
        outline = video.prompt(params, embedding, np.float32([[x, y], [x + width, y + height]]))
        return video.start_bank(params, embedding, outline.pick(0), 2)

    first, later, hidden = (embed(params, SCENE[i, :128, :128]) for i in (0, 4, HIDDEN[0]))
    bank, recall = start(params, first), jax.jit(video.recall)
    outlines = jax.device_get(recall(params, later, bank))
    mask = cv2.resize(outlines.logits[outlines.iou.argmax()], (128, 128)) > 0
    assert iou(mask, LABELS[4, :128, :128] == 1) > 0.85
    assert recall(params, hidden, bank).presence[0] < 0 < outlines.presence[0]


def test_the_image_model_loads_none_of_the_video_weights(preset):
    assert set(preset[2]["sam"]) > set(load_sam()) == {"encoder", "decoder"}


def test_a_step_keeps_the_states_shapes_and_gives_a_slot_for_each_target_and_labels(preset):
    spec, hparams, weights = preset

    def run(weights, frame):
        state = tracker.init(spec, hparams, weights, jax.random.key(0), frame, np.array(BOXES))
        return state, *tracker.step(spec, hparams, weights, state, frame)

    before, after, output = jax.eval_shape(run, weights, make_frame(SCENE[0]))
    chex.assert_trees_all_equal_shapes_and_dtypes(before, after)
    assert output.box.shape == (2, 5) and output.labels.shape == LABELS[0].shape


@pytest.mark.slow
def test_two_targets_are_outlined_and_a_hidden_one_is_found_again(images, tmp_path):
    flags = [f"--box={','.join(map(str, box))}" for box in BOXES]
    flags += ["--preset=precise", "--set=crop_size=128", "--save_masks", f"--out={tmp_path}/out"]
    assert main(["follow", str(images), *flags]) == 0
    masks = np.stack([tifffile.imread(f) for f in sorted((tmp_path / "out/masks").glob("*.tif"))])
    assert iou(masks == 1, LABELS == 1) > 0.8 and iou(masks == 2, LABELS == 2) > 0.8
    assert (masks == 1).any((1, 2)).tolist() == [index not in HIDDEN for index in range(COUNT)]
    last = pd.read_csv(tmp_path / "out/tracks.csv")[["cx", "cy", "width", "height"]][-2:]
    np.testing.assert_allclose(last, [[56.5, 40.5, 45, 25], [136.5, 110.5, 21, 37]], atol=4)


def test_a_mask_is_painted_and_bounded_where_its_window_lies():
    logits = np.full((2, 16, 16), -1, np.float32)
    logits[0, 4:8, 2:12], logits[1, :8, :8] = 1, 3
    masks = Mask(logits, np.float32([[26, 21, 32, 32], [36, 22, 16, 16]]))
    labels = np.asarray(jax.jit(paint, static_argnums=1)(masks, (30, 50)))
    assert cv2.boundingRect(np.uint8(labels == 1)) == (14, 13, 20, 8)
    assert (labels[14:22, 28:36] == 2).all() and (labels == 2).sum() == 64
    box, filled = jax.jit(bounds)(Mask(logits[0], masks.window[0]), np.float32([30, 30]))
    assert filled and box.tolist() == [22, 17, 16, 8]  # cut at the frame's right edge


def test_a_distant_speck_is_ruled_out_and_a_near_part_is_kept():
    logits = np.full((32, 32), -1, np.float32)
    logits[4:12, 4:12], logits[4:12, 14:16], logits[28, 28] = 2, 1, 5
    kept = np.asarray(jax.jit(main_part)(logits))
    assert kept[28, 28] == OFF and (kept > 0).sum() == 80


def test_a_crop_is_grey_beyond_the_frame_even_over_padding():
    padded, window = np.full((20, 20, 3), 255, np.uint8), np.float32([4, 8, 16, 16])
    crop = np.asarray(jax.jit(cut, static_argnums=2)(padded, window, 16, np.float32([20, 10])))
    assert (crop[:10, 4:] == 255).all() and (crop == 255).sum() == 10 * 12 * 3


@pytest.mark.slow
def test_the_library_and_trax_give_the_same_masks(images, tmp_path):
    trax = pytest.importorskip("trax")
    from trax.client import Client

    result = trackjax.follow(SCENE, BOXES[0], preset="precise")
    assert result.found.tolist() == [index not in HIDDEN for index in range(COUNT)]
    result.save(tmp_path / "saved")
    assert len(list((tmp_path / "saved/masks").glob("*.tif"))) == COUNT

    command = [sys.executable, "-m", "trackjax", "trax", "--preset=precise"]
    first, *rest = ({"color": trax.FileImage.create(str(p))} for p in sorted(images.iterdir()))
    starts = trax.Mask.create(np.uint8(LABELS[0] == 1)), trax.Rectangle.create(*BOXES[0])
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        client = Client((server.stdin.fileno(), server.stdout.fileno()), log=lambda _: None)
        replies = []
        for start in starts:
            client.initialize(first, [(start, {})], {})
            replies.append([client.frame(image, {}, [])[0][0][0] for image in rest])
        client.quit()
    masks = np.stack([mask.array(normalize=True) for mask in replies[0]])
    assert iou(masks > 0, np.stack(list(result.labels.values()))[1:] > 0) > 0.97
    np.testing.assert_allclose([box.bounds() for box in replies[1]], result[1:], atol=1)
