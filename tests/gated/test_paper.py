import dataclasses

import chex
import jax
import numpy as np
import pytest

from trackjax import tracker
from trackjax.frame import make_frame
from trackjax.gated import adaptation, paper, regression, sampling
from trackjax.gated.vggm import FROZEN_LAYERS
from trackjax.geometry.boxes import to_corner
from trackjax.io.annotations import read_target_boxes
from trackjax.io.frames import open_frames
from trackjax.io.sequences import find_sequences
from trackjax.metrics.one import score_one

SMALL = {
    "candidates": 32,
    "stored_positives": 32,
    "stored_negatives": 96,
    "frame_negatives": 8,
    "mined_negatives": 48,
    "batch_positives": 8,
    "batch_negatives": 16,
    "first_updates": 3,
    "update_interval": 4,
}


@pytest.fixture(scope="module")
def preset():
    return tracker.load_preset("paper", SMALL, command="follow")


@pytest.fixture(scope="module")
def run(preset, shared_data):
    """The first and last states, the boxes and the truth, over a stretch with fast motion."""
    (sequence,) = find_sequences(shared_data / "sot/dev/Crossing")
    frames = slice(0, 27, 3)
    truth = read_target_boxes(sequence)[frames]
    first, *rest = (
        make_frame(f.image, i) for i, f in enumerate(open_frames(sequence.frames).read(frames))
    )
    start = state = jax.jit(tracker.init, static_argnums=0)(
        *preset, jax.random.key(0), first, truth[0]
    )
    step, boxes = jax.jit(tracker.step, static_argnums=0), [truth[0]]
    for frame in rest:
        state, output = step(*preset, state, frame)
        boxes.append(to_corner(output.box[0, :4]))
    start, state = jax.tree.map(lambda targets: targets[0], (start, state))
    return start, state, np.array(boxes), truth


def test_a_real_clip_is_followed(run):
    *_, boxes, truth = run
    motionless = score_one(truth[[0] * len(truth)], truth)["auc"]
    assert motionless < 0.35 < 0.6 < score_one(boxes, truth)["auc"]


def test_updates_change_every_layer_but_the_frozen_ones(preset, run):
    start, end, *_ = run
    network = preset.weights | end.adapted
    for name, layer in tracker.load_preset("paper", SMALL, command="follow").weights.items():
        if name in FROZEN_LAYERS:
            chex.assert_trees_all_equal(network[name], layer)
        else:
            assert (end.adapted[name]["kernel"] != start.adapted[name]["kernel"]).any()


def test_fc7_and_fc8_start_afresh_and_the_rest_from_pretraining(preset, run):
    for name, layer in run[0].adapted.items():
        likeness = np.corrcoef(np.ravel(layer["kernel"]), preset.weights[name]["kernel"].ravel())[
            0, 1
        ]
        assert likeness < 0.6 if name in ("fc7", "fc8") else likeness > 0.9


def test_the_first_frame_s_share_of_the_memory_outlasts_the_rest(run):
    before, after = (state.positives.examples.pool5 for state in run[:2])
    kept = (before == after).all(1)
    assert kept[:8].all() and not kept[8:24].any()


def test_the_box_waits_and_nothing_is_remembered_while_the_target_is_hidden(preset, run):
    start = jax.tree.map(lambda leaf: leaf[None], run[0])
    blank = make_frame(np.full((240, 360, 3), 200, np.uint8), 1)
    step = jax.jit(tracker.step, static_argnums=0)
    for hidden_score, waits in [(99.0, True), (-99.0, False)]:
        hparams = preset.hparams._replace(found_score=99.0, hidden_score=hidden_score)
        after, _ = step(preset.spec, hparams, preset.weights, start, blank)
        assert (after.box == start.box)[0].tolist() == [waits, waits, True, True]
        chex.assert_trees_all_equal(after.positives, start.positives)


def test_the_cpu_s_batches_equal_the_parallel_form(preset, full_precision):
    frame = make_frame(np.random.default_rng(0).integers(0, 256, (60, 80, 3), np.uint8), 0)
    boxes = sampling.draw_candidates(jax.random.key(0), np.float32([40, 30, 20, 16]), 11, 9, 1.1)
    plain, batched = (
        jax.jit(form, static_argnums=0)(preset.spec, preset.weights, frame, boxes)
        for form in (paper._stem, paper._stem_in_batches)
    )
    chex.assert_trees_all_close(plain, batched, atol=1e-3)


def test_candidates_leave_no_gap_within_their_reach():
    grid = np.mgrid[-1:1:21j, -1:1:21j].reshape(2, -1).T
    grid = grid[np.hypot(*grid.T) < 0.9]
    for seed in range(5):
        boxes = sampling.draw_candidates(jax.random.key(seed), np.float32([0, 0, 2, 4]), 40, 1, 1.1)
        assert np.linalg.norm(grid[:, None] - boxes[:, :2], axis=2).min(1).max() < 0.3
        assert np.hypot(*boxes[:, :2].T).max() <= 1
        np.testing.assert_allclose(np.sort(boxes[:, 3])[[0, -1]], [4 / 1.1, 4 * 1.1], rtol=0.01)


def test_a_larger_lambda_gives_a_smaller_discrepancy(preset):
    sizes = {"stored_positives": 8, "stored_negatives": 16, "mined_negatives": 16}
    spec, weights = dataclasses.replace(preset.spec, **sizes), preset.weights
    # Small steps, so that the result shows the loss and not the optimiser's overshoot.
    hparams, key = preset.hparams._replace(fresh_rate=0.002), jax.random.key(0)
    random = np.random.default_rng(0)
    batch = {"conv2": random.random((24, 5, 5, 256)), "conv3": random.random((24, 5, 5, 512))}
    batch = jax.tree.map(lambda maps: maps * np.linspace(0, 2, 24)[:, None, None, None], batch)

    @jax.jit
    @chex.assert_max_traces(1)
    def discrepancy(hparams, weights, batch):
        pool5 = adaptation.run_pool5(spec, weights, batch)
        every = adaptation.Examples(batch, pool5)
        examples = (adaptation.take(every, rows) for rows in np.split(np.arange(24), [8]))
        adapted = adaptation.adapting_layers(spec, weights, key)
        adapted = adaptation.update(spec, hparams, weights, adapted, key, *examples)
        after = adaptation.classify(spec, adapted, adaptation.run_pool5(spec, adapted, batch))
        return adaptation.discrepancy(spec, adaptation.classify(spec, weights, pool5), after)

    swept = (hparams._replace(mmd_weight=weight) for weight in (0.0, 0.3, 1.0))
    none, some, much = (discrepancy(each, weights, batch) for each in swept)
    assert none > some > much


def test_box_regression_undoes_shifts_and_stretches_that_the_features_show(full_precision):
    target, random = jax.numpy.array([50.0, 60, 20, 40]), np.random.default_rng(0)
    boxes = sampling.draw_positives(jax.random.key(0), target, 72)
    conv3 = ((boxes - target) @ random.normal(size=(4, 12800)) + 3).reshape(-1, 5, 5, 512)
    regressor = regression.fit(conv3[:64], boxes[:64], target, ridge=0.001)
    corrected = regression.correct(regressor, conv3[64:], boxes[64:])
    assert np.abs(corrected - target).max() < 0.5 < 2.5 < np.abs(boxes[64:] - target).max()
