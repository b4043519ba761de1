"""Each tracker's step in lanes: what is shared, equality with one step, and other hardware."""

import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from trackjax import make_frame, tracker
from trackjax.filters import crbm
from trackjax.gated import pretraining
from trackjax.io.scenes import swarm_scene
from trackjax.multi.detector.network import Detector
from trackjax.multi.detector.pasting import Augmentations
from trackjax.multi.detector.rendered import render_material
from trackjax.multi.detector.training import start_training, train_step
from trackjax.runner.stream import as_arrays
from trackjax.sweeps.lanes import stack

SCENE = swarm_scene(4, 12, 64)
FRAMES = [make_frame(image, index) for index, image in enumerate(SCENE.frames())]
KEY = jax.random.key(0)
TINY_VGGM = dict.fromkeys(["stored_positives", "stored_negatives", "candidates"], 8)
TINY_VGGM |= dict.fromkeys(["frame_negatives", "mined_negatives", "best_candidates"], 4)
TINY_VGGM |= {"batch_positives": 2, "batch_negatives": 2, "first_updates": 1, "update_steps": 1}


def test_only_what_depends_on_a_varied_setting_gets_lanes_and_it_is_traced_once():
    chex.clear_trace_counter()

    @chex.assert_max_traces(1)
    def step(spec, hparams, weights, state, frame):
        shared, first, second = state
        return (shared + hparams[0] * frame, first + hparams[1] * shared, second + first), second

    arguments = [((1.0, gain), (), (0.0, 0.0, 0.0)) for gain in (1.0, 2.0, 3.0)]
    lanes, hparams, weights, state = stack(step, None, arguments, jnp.float32(1), width=4)
    assert [np.shape(leaf) for leaf in (*hparams, *state)] == [(), (4,), (), (4,), (4,)]
    for _ in range(4):
        state, output = jax.jit(lanes, static_argnums=0)(
            None, hparams, weights, state, jnp.float32(1)
        )
    assert output.tolist() == [1, 2, 3, 3] and state[0] == 4


def track_case(preset, changes):
    spec, hparams, weights = tracker.load_preset(preset, changes)
    # With no calibration, the objects must have the size that the detector expects.
    frames = [f._replace(image=f.image[:32, :32].repeat(2, 0).repeat(2, 1)) for f in FRAMES]
    state = jax.jit(tracker.init, static_argnums=0)(spec, hparams, weights, KEY, frames[0])
    return tracker.step, spec, hparams, weights, state, frames[1:]


def test_the_frame_given_to_init_is_the_background_from_the_next_one_on():
    step, spec, hparams, weights, state, frames = track_case("default", {})
    for frame in frames[:5]:
        state, output = jax.jit(step, static_argnums=0)(spec, hparams, weights, state, frame)
    assert output.seen.any()


def follow_case(preset, changes, last):
    """The last step is one that learns."""
    loaded = tracker.load_preset(preset, changes, command="follow")
    state = jax.jit(tracker.init, static_argnums=0)(*loaded, KEY, FRAMES[0], (20, 20, 16, 16))
    return tracker.step, *loaded, state, FRAMES[1:last]


def crbm_step(spec, hparams, weights, state, patch):
    return crbm.step(spec, hparams, KEY, state, patch)


def crbm_case():
    spec, hparams = crbm.Spec(size=4, count=3, patch_size=16), crbm.Hparams()
    patches = jax.random.normal(KEY, (3, 16, 16))
    return crbm_step, spec, hparams, (), crbm.init(spec, hparams, KEY), patches


CASES = {
    "track, default": (lambda: track_case("default", {}), {"size_time": 1.0}),
    "track, paper": (lambda: track_case("paper", {"columns": 2, "rows": 2}), {"bin_knee": 2.0}),
    "follow, default": (lambda: follow_case("default", {}, 8), {"location_ridge": 0.1}),
    "follow, paper": (lambda: follow_case("paper", TINY_VGGM, 11), {"fresh_rate": 0.001}),
    "crbm": (crbm_case, {"learning_rate": 0.5}),
}


@pytest.mark.parametrize("name", CASES)
def test_a_lane_equals_a_single_step_and_lowers_for_accelerators(name):
    make, change = CASES[name]
    step, spec, hparams, weights, state, frames = make()
    single = jax.jit(step, static_argnums=0)
    settings, weights, state = as_arrays(([hparams, hparams._replace(**change)], weights, state))
    for frame in frames[:-1]:
        state, _ = single(spec, settings[0], weights, state, frame)
    expected = [single(spec, each, weights, state, frames[-1]) for each in settings]
    with pytest.raises(AssertionError):  # so the change is one that matters
        chex.assert_trees_all_close(*expected, rtol=1e-3, atol=1e-5)

    lanes, *arguments = stack(step, spec, [(each, weights, state) for each in settings], frames[-1])
    after, outputs = jax.jit(lanes, static_argnums=0)(spec, *arguments, frames[-1])
    for lane, (wanted_state, wanted_outputs) in enumerate(expected):
        leaves = zip(jax.tree.leaves(after), lanes.state, strict=True)
        got = [leaf[lane] if batched else leaf for leaf, batched in leaves]
        got += [leaf[lane] for leaf in jax.tree.leaves(outputs)]
        for mine, wanted in zip(got, jax.tree.leaves((wanted_state, wanted_outputs)), strict=True):
            mine, wanted = np.complex64(mine), np.complex64(wanted)  # some leaves are spectra
            scale = np.abs(np.nan_to_num(wanted, posinf=0, neginf=0)).max(initial=0)
            np.testing.assert_allclose(mine, wanted, atol=2e-3 * scale)
    assert_lowers(functools.partial(lanes, spec), *arguments, frames[-1])


def test_the_other_steps_lower_for_accelerators():
    recipe = pretraining.Recipe()
    params = jax.eval_shape(recipe.network.fresh, KEY)
    training = jax.eval_shape(functools.partial(pretraining.start_training, recipe), params)
    batch = np.zeros((1, 2, 320, 320, 3), np.uint8), np.ones(1, bool)
    assert_lowers(functools.partial(pretraining.train_step, recipe), training, KEY, *batch)
    box = np.float32([20, 20, 16, 16])
    for spec, *numbers in (tracker.load_preset(n, command="follow") for n in ("default", "paper")):
        init = functools.partial(tracker.init, spec)
        assert_lowers(init, *numbers, KEY, FRAMES[0], box)
        state = jax.eval_shape(init, *numbers, KEY, FRAMES[0], box)
        assert_lowers(functools.partial(tracker.step, spec), *numbers, state, FRAMES[1])
    spec, *numbers = tracker.load_preset("default", {"moving_camera": True})
    state = jax.eval_shape(functools.partial(tracker.init, spec), *numbers, KEY, FRAMES[0])
    assert_lowers(functools.partial(tracker.step, spec), *numbers, state, FRAMES[1])
    learn = functools.partial(train_step.__wrapped__, Detector())
    training = jax.eval_shape(start_training, numbers[1].params)
    assert_lowers(learn, training, Augmentations(), render_material(0), KEY, 0, 1e-3)


def assert_lowers(function, *arguments):
    exported = jax.export.export(jax.jit(function), platforms=["cuda", "tpu"])(*arguments)
    assert exported.platforms == ("cuda", "tpu") and "callback" not in exported.mlir_module()
