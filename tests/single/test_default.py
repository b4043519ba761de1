import jax
import jax.flatten_util
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.interpolate import RegularGridInterpolator

from trackjax.io.weights.backbone import load_gate
from trackjax.single import heads, learning, search
from trackjax.single.colour import add_colour, count_colours
from trackjax.single.features import GATE, STRIDES, join
from trackjax.single.memory import AUGMENTATION_COUNT, augment, remember, shares, start_memory
from trackjax.single.settings import Hparams, Spec

SPEC, HPARAMS = Spec(patch_size=65, location_bins=2, memory_size=2), Hparams()
BOXES = np.array([[1.0, -2, 14, 18], [-3, 2, 16, 15]], np.float32)


def random_pyramid(seed, channels=3):
    random = np.random.default_rng(seed)
    sides = {name: 64 // stride + 1 for name, stride in STRIDES.items()}
    return {name: random.random((2, n, n, channels), np.float32) for name, n in sides.items()}


def test_separable_scores_equal_pooling_each_box():
    head, pyramid = heads.location_head(SPEC, HPARAMS), random_pyramid(0)
    filters = {name: np.random.default_rng(1).normal(size=(3, 2, 2)) for name in head.layers}
    lattices, _ = jax.jit(jax.vmap(head.targets))(BOXES)
    scores = jax.jit(heads.score, static_argnums=0)(head, filters, pyramid, lattices)
    box = np.array(lattices)[:, 1, [0, 1], [7, 5]].ravel()
    x, y = box[:2, None] + head.context * box[2:, None] * ((np.arange(200) + 0.5) / 200 - 0.5)
    for name in head.layers:
        cells = np.arange(-32, 33, STRIDES[name])
        dense = RegularGridInterpolator((cells, cells), pyramid[name][1])((y[:, None], x))
        pooled = dense.reshape(2, 100, 2, 100, 3).mean((1, 3))
        expected = np.einsum("ijc,cij", pooled, filters[name]) / 2
        assert scores[name][1, 5, 7] == pytest.approx(expected, abs=1e-3)


def test_conjugate_gradients_reach_the_ridge_solution():
    evenly = HPARAMS._replace(location_ridge=1e-2, label_boost=0.0, easy_weight=1.0)
    head, pyramid = heads.location_head(SPEC, evenly), random_pyramid(0)
    fit = jax.jit(lambda: learning.fit_afresh(head, pyramid, BOXES, 60))()
    flat, unflatten = jax.flatten_util.ravel_pytree(fit.filters)
    lattices, labels = jax.jit(jax.vmap(head.targets))(BOXES)

    def predict(flat):
        return heads.total(heads.score(head, unflatten(flat), pyramid, lattices)).ravel()

    design = np.float64(jax.jit(jax.jacfwd(predict))(flat))
    normal = design.T @ design / labels.size + 1e-2 * np.eye(len(flat))
    np.testing.assert_allclose(
        flat, np.linalg.solve(normal, design.T @ labels.ravel() / labels.size), atol=1e-3
    )


def test_the_mmd_term_holds_a_head_near_its_start():
    head, later = heads.location_head(SPEC, HPARAMS), random_pyramid(1)
    lattices, _ = jax.jit(jax.vmap(head.targets))(BOXES)

    def drift(weight):
        fit = learning.fit_afresh(head, random_pyramid(0), BOXES, 10)
        fit = fit._replace(scores=learning.score_targets(head, fit.filters, later, BOXES))
        fit = jax.lax.fori_loop(
            0,
            30,
            lambda _, fit: learning.improve(head, fit, later, BOXES, np.full(2, 0.5), weight),
            fit,
        )
        now, then = (heads.score(head, f, later, lattices) for f in (fit.filters, fit.start))
        return sum(((now[name] - then[name]).mean((1, 2)) ** 2).sum() for name in now)

    none, some, much = jax.jit(jax.vmap(drift))(np.array([0, 0.1, 10]))
    assert none > some > 10 * much


def test_a_zero_gate_changes_nothing_and_the_shipped_one_changes_layer_3():
    pyramid = random_pyramid(0, 128) | {"layer3": random_pyramid(0, 256)["layer3"]}
    zero = GATE.init(jax.random.key(0), pyramid["layer2"])["params"]
    plain = join(SPEC, {}, pyramid)["layer3"]
    zeroed, gated = (
        join(Spec(gate=True), {"gate": g}, pyramid)["layer3"] for g in (zero, load_gate())
    )
    np.testing.assert_allclose(zeroed, plain, atol=1e-5)
    assert np.abs(gated - plain).max() > 0.01


def test_each_view_of_the_first_frame_has_the_target_in_its_box():
    y, x = np.mgrid[-32:33, -32:33]
    patch = np.repeat((np.hypot(x / 8, y / 16) <= 1)[..., None] * 255.0, 3, -1)
    for view, box in zip(*jax.jit(augment)(HPARAMS, patch, np.array([16.0, 32])), strict=True):
        inside = np.stack([x, y], -1)[np.asarray(view[..., 0] > 127)]
        np.testing.assert_allclose([*inside.mean(0), *4 * inside.std(0)], box, atol=1)


def test_the_colour_channel_marks_the_targets_colour():
    patch = np.full((65, 65, 3), 200.0)
    patch[24:41, 24:41] = (200, 0, 0)
    histograms = jax.jit(count_colours)(patch, np.array([0.0, 0, 17, 17]))
    moved = np.stack([np.roll(patch, 16, 1)] * 2)
    channel = jax.jit(add_colour)(random_pyramid(0), moved, histograms, 1.0)["layer1"][0, ..., -1]
    np.testing.assert_allclose([channel[8, 12], channel[8, 8]], [1, 0], atol=1e-3)


def test_memory_drops_its_oldest_frame_and_keeps_the_first():
    views = {"layer1": np.zeros((AUGMENTATION_COUNT, 1, 1, 1))}
    memory = start_memory(SPEC, views)
    for value, wanted in [(1, True), (2, True), (3, False), (4, True)]:
        maps = {"layer1": np.full((1, 1, 1, 1), value)}
        memory = remember(HPARAMS, memory, maps, np.bool_(wanted), 1.0)
    assert memory.samples["layer1"].ravel().tolist() == [0] * AUGMENTATION_COUNT + [4, 2]
    weights = shares(memory, 0.3)
    assert weights.sum() == pytest.approx(1) and weights[:AUGMENTATION_COUNT].sum() >= 0.3
    assert weights[-1] == pytest.approx(HPARAMS.memory_decay * weights[-2])


def test_each_peak_is_located_and_scored_under_each_of_the_filters():
    maps = np.zeros((1, 9, 9, 2), np.float32)
    maps[0, 4, 3], maps[0, 2, 6] = (0.3, 0.1), (0.2, 0.4)
    spec = Spec(patch_size=65, location_bins=1, distractors=0)
    filters = [{"layer2": np.reshape(weights, (2, 1, 1))} for weights in ([1.0, 0], [0, 1.0])]
    centres, scores = search.locate(spec, HPARAMS, filters, {"layer2": maps}, jnp.full(2, 0.5))
    np.testing.assert_allclose(centres, [[16, -16], [-8, 0]], atol=0.1)
    np.testing.assert_allclose(scores, [[0.2, 0.3], [0.4, 0.1]], atol=0.02)
