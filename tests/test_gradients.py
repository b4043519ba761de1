"""Each tracker compiles once: a vmap of the gradient, which all its tests share."""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from trackjax import make_frame, tracker
from trackjax.geometry import slopes
from trackjax.geometry.moments import normalise, oriented_box
from trackjax.multi.evidence.view import first_view

PAPER = {"columns": 2, "rows": 1, "shape_radius": 5, "max_speed": 2, "bins": 8}
PAPER |= {"first_shape_sigma": 3, "chosen_features": 24}  # no small step changes that choice
DEFAULT = {"slots": 4, "detections": 4, "lattice": 4, "rounds": 1, "sharers": 2}
MOVING = DEFAULT | {"moving_camera": True}
FOLLOW = {"patch_size": 49, "target_size": 16, "memory_size": 1}
FOLLOW |= {"first_rounds": 3, "memory_interval": 2, "location_interval": 2}
FOLLOW |= {"colour_gain": 0}  # colours are counted in whole bins, which differences would see
UNOPTIMISED = {"xla_backend_optimization_level": 0}


class Case(NamedTuple):
    command: str
    preset: str
    changes: dict
    settings: tuple[str, ...]
    """Some of those that the docs say have a gradient."""
    exact: bool = True


def param(case, name, slow=False):
    marks = [pytest.mark.xdist_group(f"gradients-{name}"), *[pytest.mark.slow] * slow]
    return pytest.param(case, id=name, marks=marks)


SEFS = ("bin_knee", "shape_gain", "box_threshold", "evidence_power")
CASES = [
    param(Case("track", "paper", PAPER | {"soft_bins": True}, SEFS), "soft"),
    param(Case("track", "paper", PAPER, SEFS, exact=False), "paper", slow=True),
    param(
        Case("track", "default", DEFAULT | {"trim": 0.2}, ("trim", "wander", "search")), "default"
    ),
    param(Case("track", "default", MOVING, ("trim",), exact=False), "moving", slow=True),
    param(Case("follow", "default", FOLLOW, ("scale_gain", "label_sigma")), "follow", slow=True),
]


def scene():
    """An empty ground, and five frames of two discs, of which one is gone in the last two."""
    y, x = np.indices((48, 64))
    ground = np.random.default_rng(0).normal(170, 3, (*x.shape, 3))

    def disc(across, down):
        return np.clip(8.5 - np.hypot(x - across, (y - down) * 0.8), 0, 1)[..., None]

    covers = [disc(13 + 1.7 * n, 22 + n) + (n < 3) * disc(50 - 2.3 * n, 25) for n in range(5)]
    return np.uint8([ground - 110 * cover for cover in [0, *covers]])


def loss_of(case, spec, hparams):
    is_default_track = case[:2] == ("track", "default")
    start = np.array([6.5, 12.5, 16, 20]) if case.command == "follow" else None

    def loss(chosen, weights, images):
        given, images = (spec, hparams._replace(**chosen), weights), jnp.uint8(images)
        images = images if is_default_track else images[1:]  # it alone needs the background
        state = tracker.init(*given, jax.random.key(0), make_frame(images[0]), start)
        frames = jax.vmap(make_frame)(images, jnp.arange(len(images)))
        state, outputs = tracker.rollout(*given, state, frames)
        boxes = outputs.box * jnp.array([1, 0.5, 1, 1, 0])
        # The default `track` reports what it measures, so its motion model shows in its state.
        moving = state.population.subtrackers.velocity.sum() if is_default_track else 0
        return boxes.sum(-1).mean() + outputs.confidence.mean() + moving, outputs

    return loss


@pytest.fixture(scope="module", params=CASES)
def tried(request):
    """The case, its first lane, and a map from two lanes to their losses, outputs and gradients."""
    case = request.param
    spec, hparams, weights = tracker.load_preset(case.preset, case.changes, command=case.command)
    chosen = {name: value for name, value in hparams._asdict().items() if type(value) is float}
    gradient = jax.vmap(jax.value_and_grad(loss_of(case, spec, hparams), (0, 1), has_aux=True))
    compiled = jax.jit(gradient, compiler_options=UNOPTIMISED)

    def run(*lanes):
        return jax.device_get(compiled(*jax.tree.map(lambda *parts: np.float32(parts), *lanes)))

    return case, (chosen, jax.device_get(weights), scene()), run


def test_gradients_are_not_zero_and_agree_with_finite_differences(tried, request):
    case, (chosen, weights, video), run = tried
    gradients = jax.tree.map(lambda leaf: leaf[0], run(*[(chosen, weights, video)] * 2)[1])
    steps = {name: 2e-3 * chosen[name] for name in case.settings}
    steepness = sum(np.vdot(leaf, leaf) for leaf in jax.tree.leaves(gradients[1]))
    assert steepness > 1e-3

    def along_weights(sign):
        moved = jax.tree.map(lambda w, g: w + sign * 1e-3 * g / steepness, weights, gradients[1])
        return chosen, moved, video

    def along(name, sign):
        return chosen | {name: chosen[name] + sign * steps[name]}, weights, video

    trials = {"weights": (1e-3, along_weights(1), along_weights(-1))}
    trials |= {n: (gradients[0][n] * step, along(n, 1), along(n, -1)) for n, step in steps.items()}
    for name, (predicted, *lanes) in trials.items():
        above, below = run(*lanes)[0][0]
        assert abs(predicted) > 1e-5, name
        if name == "label_sigma":
            reason = "float32 rounds the difference by a tenth of this setting's small effect"
            request.applymarker(pytest.mark.xfail(reason=reason, strict=False))
        if case.exact:
            assert predicted == pytest.approx((above - below) / 2, rel=0.03, abs=4e-6), name


def test_gradients_are_finite_on_blank_frames_and_in_empty_slots(tried):
    case, (*given, video), run = tried
    blackout = video * np.uint8([1, 1, 1, 0, 0, 1])[:, None, None, None]
    (_, outputs), gradients = run((*given, video), (*given, blackout))
    chex.assert_tree_all_finite([gradients, run((*given, 0 * video), (*given, 0 * video + 128))[1]])
    if case[:2] == ("track", "default"):
        assert outputs.seen[1, :5].sum(1).tolist() == [0, 2, 2, 0, 0]


@pytest.mark.slow
def test_the_backgrounds_time_has_a_gradient_although_the_background_is_rounded():
    spec, hparams, weights = tracker.load_preset("default", DEFAULT)
    frames = [make_frame(image, 10 * index) for index, image in enumerate(scene()[:3])]
    observe = tracker.find("track", "default").observe

    def scores(time):
        given = spec, hparams._replace(background_time=time), weights
        view = first_view(frames[0].image[::-1])
        view, _ = observe(*given, view, frames[1])
        return observe.look(*given, view, frames[2]).detections.score.sum()

    assert jax.jit(jax.grad(scores), compiler_options=UNOPTIMISED)(20.0) != 0


def test_a_gradient_keeps_little_more_than_a_state_for_each_frame():
    spec, hparams, bank = tracker.load_preset("paper", PAPER)
    frames = jax.vmap(make_frame)(np.zeros((1000, 48, 64, 3), np.uint8))
    state = jax.eval_shape(lambda: tracker.init(spec, hparams, bank, None, make_frame(scene()[0])))

    def pullback(bank, state, frames):
        return jax.vjp(lambda b: tracker.rollout(spec, hparams, b, state, frames)[1].box, bank)[1]

    def size(tree):
        return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))

    assert size(jax.eval_shape(pullback, bank, state, frames)) < size(frames) + 1200 * size(state)


@pytest.mark.parametrize(("size", "stride"), [(3, 1), (4, 2)])
def test_the_quick_gradient_of_a_convolution_is_the_plain_one(size, stride):
    random = np.random.default_rng(0)
    given = random.normal(size=(2, 9, 8, 3)), random.normal(size=(size, size, 3, 5))

    def gradient(correlate):
        def loss(maps, kernel):
            return jnp.sin(correlate(maps, kernel, stride, ((1, 2), (0, 1)))).sum()

        return jax.jit(jax.grad(loss, (0, 1)))(*given)

    chex.assert_trees_all_close(*map(gradient, (slopes.correlate, slopes.correlate.fun)), atol=1e-4)


def test_nothing_at_all_and_a_round_shape_have_finite_slopes():
    assert_allclose(jax.jit(jax.grad(lambda mass: 0 * normalise(mass)[0]))(np.zeros(3)), 0)
    slope = jax.jit(jax.jacrev(oriented_box, 1))(np.zeros(2), np.eye(2), 2.0)
    chex.assert_tree_all_finite(slope)
    assert np.trace(slope[2:4].sum(0)) == pytest.approx(4)
