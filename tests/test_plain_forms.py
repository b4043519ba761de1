"""What an accelerator runs gives the same as the forms that are quicker on a CPU."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from experiments.accelerator import random_weights
from trackjax.geometry import slopes
from trackjax.multi.detector import files, network, pasting, training
from trackjax.multi.detector.rendered import render_material
from trackjax.networks import convolution, resnet, tiles
from trackjax.runner import steps


def random(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


@pytest.fixture
def both_forms(monkeypatch):
    def run(function, *arguments):
        quick, chosen = jax.jit(lambda: function(*arguments))(), []

        def plainly(*operands, default, cpu):
            chosen.append(default)
            return default(*operands)

        monkeypatch.setattr(jax.lax, "platform_dependent", plainly)
        plain = jax.jit(lambda: function(*arguments))()
        assert chosen
        return quick, plain

    return run


@pytest.mark.parametrize(
    ("convolve", "side", "size"),
    [
        (lambda maps, kernel: convolution.convolve(maps, kernel, 1, 1), 5, 3),
        (lambda maps, kernel: convolution.convolve(maps, kernel, 1, 2), 5, 5),
        (lambda maps, kernel: convolution.convolve(maps, kernel, 2, 1), 9, 3),
        (lambda maps, kernel: slopes.correlate(maps, kernel, 2, ((0, 1), (1, 1))), 8, 3),
    ],
)
def test_convolutions_and_their_gradients(both_forms, convolve, side, size):
    loss = jax.value_and_grad(lambda *given: jnp.sin(convolve(*given) / 9).sum(), (0, 1))
    forms = both_forms(loss, random(2, side, side, 4), random(size, size, 4, 3))
    chex.assert_trees_all_close(*forms, atol=1e-3)


def test_a_frozen_convolution(both_forms):
    forms = both_forms(tiles.convolve, random(2, 7, 8, 6), random(3, 3, 6, 4))
    chex.assert_trees_all_close(*forms, atol=1e-3)


def test_a_resnet_of_random_weights(both_forms):
    """The accelerator benchmark draws such weights, so every draw must be a real kernel."""
    params = random_weights("follow", "default", None)["backbone"]
    images = 60 * random(1, 17, 17, 3) + 128

    def last_maps(params):
        return resnet.run_resnet(params, images)["layer3.0"]

    transformed = jax.jit(last_maps)(resnet.transform_kernels(params))
    chex.assert_trees_all_close(transformed, *both_forms(last_maps, params), atol=1e-4)


def test_a_chunk_that_is_not_full(both_forms):
    def step(spec, hparams, weights, total, value):
        return total + value, total * value

    scan = steps.in_turn.__wrapped__
    for total, results in both_forms(scan, step, None, (), (), 1.0, jnp.arange(1.0, 6), 3):
        assert total == 7 and results[:3].tolist() == [1, 4, 12]


@pytest.mark.slow
def test_a_step_of_training(both_forms):
    begun = training.start_training(files.load_detector(files.PRETRAINED).weights.params)
    given = begun, pasting.Augmentations(), jax.device_put(render_material(0)), jax.random.key(0)
    quick, plain = both_forms(training.train_step.__wrapped__, network.Detector(), *given, 0, 1e-3)
    assert float(quick[1]) == pytest.approx(float(plain[1]), rel=1e-4)
