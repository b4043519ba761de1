"""What must hold of the geometry and of both trackers, whatever they are given."""

import chex
import cv2
import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import trackjax
from trackjax import make_frame, tracker
from trackjax.cactus import paper
from trackjax.geometry import boxes
from trackjax.metrics.pairing import box_iou
from trackjax.runner.stream import as_arrays

PLACE, SIDE = st.integers(-400, 400).map(lambda n: n / 8), st.integers(1, 400).map(lambda n: n / 8)
BOXES = st.tuples(PLACE, PLACE, SIDE, SIDE).map(np.float32)
step, init, observe, measure = (
    jax.jit(stage, static_argnums=0)
    for stage in (tracker.step, tracker.init, paper.observe, paper.measure)
)
together = pytest.mark.xdist_group("uncalibrated")


@st.composite
def videos(draw):
    """Frames of flat grey, noise, or a block on the first of them, in any order."""
    random, frames = np.random.default_rng(draw(st.integers(0, 99))), []
    for kind in draw(
        st.lists(st.sampled_from([0, 255, "noise", "block"]), min_size=6, max_size=12)
    ):
        image = np.full((64, 64, 3), kind if isinstance(kind, int) else 90, np.uint8)
        if kind == "noise":
            image = random.integers(0, 256, image.shape, np.uint8)
        elif kind == "block":
            x, y, width, height = random.integers(1, 40, 4)
            image[y : y + height, x : x + width] = random.integers(0, 256, 3)
        frames.append(image)
    return [np.full_like(frames[0], 90), *frames]


@given(BOXES, BOXES, st.floats(-180, 180))
def test_overlap_is_symmetric_bounded_and_the_same_from_any_angle(first, second, degrees):
    overlap = float(boxes.overlap(first, second))
    assert (
        0 <= overlap == pytest.approx(float(boxes.overlap(second, first)), abs=1e-6)
        and overlap <= 1 + 1e-6
    )
    turn = np.exp(1j * np.radians(degrees))
    centres = (turn * complex(*box[:2]) for box in (first, second))
    turned = (
        [[c.real, c.imag, *b[2:], degrees]] for c, b in zip(centres, (first, second), strict=True)
    )
    assert box_iou(*map(np.array, turned))[0, 0] == pytest.approx(overlap, abs=1e-4)
    np.testing.assert_allclose(boxes.to_corner(boxes.from_corner(first)), first)


@settings(max_examples=10)
@given(videos())
def test_the_paper_preset_keeps_distributions_and_never_owns_a_cell_twice(video):
    spec, *numbers = tracker.load_preset("paper", {"columns": 2, "rows": 2})
    hparams, weights = as_arrays(numbers)
    state = init(spec, hparams, weights, None, make_frame(video[0]))
    for frame in map(make_frame, video):
        contest, _ = measure(spec, hparams, state, observe(spec, hparams, weights, frame))
        owned = np.zeros((16 + spec.window,) * 2)
        for (x, y), share in zip(np.asarray(state.sef.centre), contest.ownership, strict=True):
            owned[y : y + spec.window, x : x + spec.window] += share
        assert owned.min() >= 0 and owned.max() <= 1 + 1e-5
        state, output = step(spec, hparams, weights, state, frame)
        chex.assert_tree_all_finite((state, output))
        totals = [
            *(np.sum(grid, (1, 2)) for grid in state.sef[1:]),
            np.sum(state.target, 2).ravel(),
        ]
        np.testing.assert_allclose(np.concatenate(totals), 1, rtol=1e-4)


@together
@settings(max_examples=10)
@given(videos())
def test_the_default_preset_stays_finite_and_gives_no_identity_twice(video):
    spec, *numbers = tracker.load_preset("default")
    hparams, weights = as_arrays(numbers)
    state = init(spec, hparams, weights, None, make_frame(video[0]))
    for image in np.repeat(video, 3, 0):
        state, output = step(spec, hparams, weights, state, make_frame(image))
        chex.assert_tree_all_finite((state.view, output))
        chex.assert_tree_all_finite(state.population.subtrackers._replace(anchor=None))
        owners = np.unique(output.labels)
        assert np.asarray(output.seen)[owners[owners > 0] - 1].all()
        named = np.asarray(output.identity)[np.asarray(output.seen & (output.identity > 0))]
        assert len(set(named)) == len(named)
        assert all(
            0 <= np.min(share) <= np.max(share) <= 1 + 1e-5
            for share in (output.mask, output.confidence)
        )


@together
def test_the_default_preset_tracks_without_a_calibration():
    spec, *numbers = tracker.load_preset("default", {"trim": 0})  # which allows for SAM
    hparams, weights = as_arrays(numbers)
    empty = np.full((64, 64, 3), 170, np.uint8)
    state = init(spec, hparams, weights, None, make_frame(empty))
    for x in range(-20, 41, 2):
        image = cv2.circle(empty.copy(), (x, 30), 8, (60, 60, 60), cv2.FILLED)
        state, output = step(spec, hparams, weights, state, make_frame(image))
    assert output.identity[output.seen].tolist() == [1]
    np.testing.assert_allclose(output.box[output.seen, :4], [[40.5, 30.5, 17, 17]], atol=2)


@settings(max_examples=5)
@given(videos(), st.tuples(*[st.floats(-1, 60)] * 2, *[st.floats(1.5, 90)] * 2))
def test_a_followed_box_stays_finite_in_the_frame_and_of_a_sane_size(video, box):
    result = trackjax.follow(video, box)
    corners, sizes = result[1:, :2], result[1:, 2:]
    centres = (corners + sizes / 2)[result.found[1:]]
    assert (sizes > 1).all() and (sizes < 90.01).all() and np.isfinite(corners).all()
    assert ((centres > -1e-3) & (centres < 64.001)).all()
    assert ((result.confidence >= 0) & (result.confidence <= 1)).all()
