import functools
import itertools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.signal import correlate2d

from tests.reference import crbm as reference
from trackjax.filters import crbm

pytestmark = pytest.mark.usefixtures("full_precision")
SIGMA = 0.8
random = np.random.default_rng(0)
MODEL = crbm.Model(random.normal(0, 0.4, (2, 3, 3)).astype("f4"), np.float32([-0.3, 0.2]))
VISIBLE = random.normal(size=(6, 6)).astype("f4")
SPEC = crbm.Spec(size=4, count=2, patch_size=12, steps=300)

hidden_probabilities = jax.jit(crbm.hidden_probabilities, static_argnums=3)


def energy(model, visible, hidden):
    side = hidden.shape[-1]
    drives = [correlate2d(visible, each, "valid")[:side, :side] for each in model.filters]
    drives = drives + model.biases[:, None, None]
    return ((visible**2).sum() / 2 - (hidden * drives).sum((-3, -2, -1))) / SIGMA**2


def allowed_states(count, side, pooling):
    """Every binary state with at most one unit on in each block."""
    starts = range(0, side, pooling)
    blocks = list(itertools.product(range(count), starts, starts))
    choices = list(itertools.product(range(pooling**2 + 1), repeat=len(blocks)))
    states = np.zeros((len(choices), count, side, side))
    for state, choice in zip(states, choices, strict=True):
        for (group, top, left), unit in zip(blocks, choice, strict=True):
            if unit < pooling**2:
                state[group, top + unit // pooling, left + unit % pooling] = 1
    return states


@pytest.mark.parametrize(
    ("count", "side", "hidden", "pooling"), [(1, 6, 4, 2), (2, 5, 2, 2), (2, 5, 3, 3), (2, 4, 2, 1)]
)
def test_hidden_conditional_equals_enumeration(count, side, hidden, pooling):
    model, visible = crbm.Model(*(part[:count] for part in MODEL)), VISIBLE[:side, :side]
    states = allowed_states(count, hidden, pooling)
    weights = np.exp(-energy(model, visible, states))
    actual = hidden_probabilities(model, visible, SIGMA, pooling)
    np.testing.assert_allclose(actual, np.average(states, 0, weights), atol=1e-5)


def test_visible_conditional_equals_integration():
    hidden = np.float32(random.random((2, 4, 4)) < 0.3)
    mean = np.asarray(jax.jit(crbm.visible_mean, static_argnums=2)(MODEL, hidden, 6))
    values = np.linspace(-8, 8, 41)
    for pixel, spot in zip(mean.ravel(), np.eye(36).reshape(36, 6, 6), strict=True):
        energies = np.array([energy(MODEL, value * spot, hidden) for value in values])
        assert pixel == pytest.approx(np.average(values, weights=np.exp(-energies)), abs=1e-4)


def test_statistics_are_the_energys_gradient():
    hidden = random.random((2, 4, 4)).astype("f4")
    gradient = jax.jit(crbm.statistics, static_argnums=2)(VISIBLE, hidden, 3)
    change = crbm.Model(random.normal(size=(2, 3, 3)), random.normal(size=2))
    moved = jax.tree.map(np.add, MODEL, change)
    fall = energy(MODEL, VISIBLE, hidden) - energy(moved, VISIBLE, hidden)  # it is linear
    slope = sum(np.vdot(*pair) for pair in zip(gradient, change, strict=True))
    assert 16 * slope == pytest.approx(SIGMA**2 * fall, rel=1e-4)


def test_samples_follow_the_conditional_with_one_unit_a_block():
    probabilities = hidden_probabilities(MODEL, VISIBLE, SIGMA, 2)
    sample = jax.jit(jax.vmap(lambda key: crbm.sample_hidden(key, probabilities, 2)))
    samples = np.asarray(sample(jax.random.split(jax.random.key(0), 10_000)))
    np.testing.assert_allclose(samples.mean(0), probabilities, atol=0.02)
    assert samples.reshape(-1, 2, 2, 2, 2, 2).sum((3, 5)).max() == 1


def test_a_huge_drive_does_not_overflow():
    blocks = np.reshape(hidden_probabilities(MODEL, 1e4 * VISIBLE, SIGMA, 2), (2, 2, 2, 2, 2))
    assert set(blocks.sum((2, 4)).ravel().tolist()) <= {0, 1}


@pytest.mark.parametrize(("start", "end"), [((0, 6), (1, 5)), ((6, 3), (5, 3)), ((4, 2), (4, 2))])
def test_recentring_moves_only_a_filter_that_has_drifted(start, end):
    spots = np.eye(49).reshape(7, 7, 7, 7)
    np.testing.assert_array_equal(jax.jit(crbm.recentre)(spots[start], 1.0), spots[end])


def test_training_learns_stripes_in_chunks_or_under_vmap():
    stripes = np.sqrt(2) * np.cos(np.pi / 2 * np.arange(12) + np.arange(4)[:, None])
    patches = jnp.asarray(np.repeat(stripes[:, None], 12, 1), jnp.float32)
    key, hparams = jax.random.key(0), crbm.Hparams(sparsity=0.02)
    first = state = crbm.init(SPEC, hparams, key)
    errors = []
    for _ in range(SPEC.steps // 5):
        state, info = crbm.train(SPEC, hparams, key, state, patches, 5)
        errors.append(info.error.mean())
        if len(errors) == 2:
            tenth = state
    filters = np.asarray(state.model.filters)
    assert filters.mean(1).var() > 0.9 * filters.var()  # each is the same down its columns
    assert np.mean(errors[-10:]) < 0.9 * errors[0]

    def with_rate(rate):
        return crbm.train(SPEC, hparams._replace(learning_rate=rate), key, first, patches, 10)[0]

    swept = jax.vmap(with_rate)(jnp.array([hparams.learning_rate, 0]))
    chex.assert_trees_all_close(jax.tree.map(lambda leaf: leaf[0], swept), tenth, atol=1e-5)
    np.testing.assert_array_equal(swept.model.biases[1], first.model.biases)


@pytest.mark.parametrize(("size", "side"), [(4, 15), (9, 14)])
def test_each_step_equals_the_slow_reference(size, side):
    spec, hparams = crbm.Spec(size=size, count=3, steps=10), crbm.Hparams(first_weight=0.1)
    state, step = crbm.init(spec, hparams, jax.random.key(0)), jax.jit(crbm.step, static_argnums=0)
    for index, patch in enumerate(np.random.default_rng(1).normal(size=(6, side, side))):
        key = jax.random.key(index)
        uniform = functools.partial(jax.random.uniform, key)
        expected = reference.step(spec, hparams, reference.from_state(state), patch, uniform)
        state, _ = step(spec, hparams, key, state, patch)
        chex.assert_trees_all_close(reference.from_state(state), expected, atol=1e-4)
