import chex
import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import trackjax
from tests.reference import cactus as reference
from trackjax import make_frame, tracker
from trackjax.cactus import paper
from trackjax.io.annotations import read_objects
from trackjax.io.scenes import swarm_scene
from trackjax.metrics.many import score_many
from trackjax.metrics.paper import motionless_grid

pytestmark = pytest.mark.usefixtures("full_precision")
SMALL = {"columns": 3, "rows": 2}
step = jax.jit(tracker.step, static_argnums=0)


@pytest.fixture(scope="module")
def video():
    return np.stack(list(swarm_scene(8, 11, 150, 0).frames()))[:, :101]


@pytest.fixture(scope="module")
def preset():
    return tracker.load_preset("paper", SMALL)


def test_subtrackers_start_on_a_14_by_8_grid():
    frame = make_frame(np.zeros((64, 112, 3), np.uint8))
    centres = tracker.init(*tracker.load_preset("paper"), None, frame).sef.centre
    assert_array_equal(centres, [(x, y) for y in range(1, 16, 2) for x in range(1, 28, 2)])


@pytest.mark.parametrize("changes", [{}, paper.AS_WRITTEN])
def test_each_step_equals_the_slow_reference(video, changes):
    spec, hparams, weights = preset = tracker.load_preset("paper", SMALL | changes)
    state = tracker.init(*preset, None, make_frame(video[0]))
    observe, update = (jax.jit(stage, static_argnums=0) for stage in (paper.observe, paper.update))
    for image in video:
        places = observe(*preset, make_frame(image))
        binned = np.asarray(places, np.uint8)
        plain = reference.observe(spec, hparams, np.asarray(weights.filters), image)
        assert (binned.transpose(2, 0, 1) == plain).mean() > 0.999
        expected, boxes = reference.update(
            spec, hparams, reference.from_state(state), binned.transpose(2, 0, 1)
        )
        state, output = update(spec, hparams, state, places)
        chex.assert_trees_all_close(reference.from_state(state), expected, atol=2e-3)
        assert_allclose(output.box[:, :4], boxes[:, :4], atol=0.2)
        assert_allclose(output.box[:, 4], boxes[:, 4], atol=2)


@pytest.mark.parametrize("level", [0, 128, 255])
def test_blank_frames_leave_finite_distributions(video, preset, level):
    frame = make_frame(np.full_like(video[0], level))
    state = tracker.init(*preset, None, frame)
    for _ in range(20):
        state, output = step(*preset, state, frame)
    chex.assert_tree_all_finite((state, output))
    for grid in state.sef[1:]:
        assert_allclose(grid.sum((1, 2)), 1, rtol=1e-4)


def test_a_vmapped_step_equals_single_steps(video, preset):
    spec, hparams, weights = preset
    frame = make_frame(video[0])
    state = tracker.init(*preset, None, frame)
    settings = [hparams, hparams._replace(shape_gain=0.6)]
    stacked = jax.tree.map(lambda *values: np.float32(values), *settings)
    swept = jax.jit(jax.vmap(tracker.step, (None, 0, None, None, None)), static_argnums=0)
    boxes = swept(spec, stacked, weights, state, frame)[1].box
    singles = np.stack([step(spec, each, weights, state, frame)[1].box for each in settings])
    assert_allclose(boxes[..., :4], singles[..., :4], atol=0.05)
    assert np.abs(singles[0] - singles[1]).max() > 1


def test_the_pure_form_is_what_the_library_runs_at_any_chunk_size(video, preset):
    calibration = tracker.calibrate(*preset, video, scale=0.5)
    frames, preset = tracker.read_frames(calibration, video), (calibration.spec, *preset[1:])
    state = tracker.init(*preset, None, jax.tree.map(lambda stacked: stacked[0], frames))
    _, outputs = jax.jit(tracker.rollout, static_argnums=0)(*preset, state, frames)
    whole = trackjax.track(video, preset="paper", changes=SMALL, scale=0.5, chunk_size=4)
    rows = whole.to_dataframe()
    assert rows["id"].tolist() == outputs.identity.ravel().tolist() == [1, 2, 3, 4, 5, 6] * 11
    assert_allclose(rows["cx"], 2 * outputs.box[..., 0].ravel(), atol=0.02)
    assert set(whole.masks) == {1, 2, 3, 4, 5, 6}


@pytest.mark.parametrize(
    ("length", "options", "stride"),
    [
        (46, {}, 4),
        (138, {}, 6),
        (138, {"scale": 1.5}, 9),
        (138, {"causal": True}, 4),
        (0, {}, 4),
    ],
)
def test_the_window_follows_the_objects_size(preset, length, options, stride):
    video = np.full((12, 200, 400, 3), 200, np.uint8)
    for index, image in enumerate(video):
        image[20 : 20 + length, 30 * index : 30 * index + 25] = 40
    assert tracker.calibrate(*preset, video, **options).spec.stride == stride
    assert tracker.calibrate(*tracker.load_preset("paper", {"stride": 7}), video).spec.stride == 7


def test_people_are_followed_better_than_by_chance(shared_data):
    pets = shared_data / "mot" / "PETS09-S2L1"
    rows = trackjax.track(pets, preset="paper", frames=slice(200, 320)).to_dataframe()
    truth = read_objects(pets / "gt" / "gt.txt").query("200 <= frame < 320")
    scores = score_many(rows, truth, 0.2)
    chance = score_many(motionless_grid(truth, (768, 576)), truth, 0.2)
    assert scores["recall"] > 0.7
    assert scores["motp"] > 0.4
    assert scores["id_recall"] > 2 * chance["id_recall"]
