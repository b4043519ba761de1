import jax
import numpy as np
import pytest

from trackjax.gated.mmd import KERNELS

RANDOM = np.random.default_rng(0)
FIRST, SECOND = RANDOM.normal(3, 1, (7, 4)), RANDOM.normal(2, 2, (5, 4))
SPREAD = np.mean([((a - b) ** 2).sum() for a in FIRST for b in FIRST])
DEFINITIONS = {"linear": np.dot, "gaussian": lambda a, b: np.exp(-((a - b) ** 2).sum() / SPREAD)}


@pytest.mark.parametrize("name", KERNELS)
def test_mmd_equals_its_definition(name):
    def mean(left, right):
        return np.mean([DEFINITIONS[name](a, b) for a in left for b in right])

    expected = mean(FIRST, FIRST) + mean(SECOND, SECOND) - 2 * mean(FIRST, SECOND)
    assert jax.jit(KERNELS[name])(FIRST, SECOND) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("features", [FIRST, np.zeros_like(FIRST)], ids=["varied", "constant"])
def test_equal_sets_give_zero_with_a_zero_gradient(name, features):
    value, gradient = jax.jit(jax.value_and_grad(KERNELS[name], 1))(features, features)
    np.testing.assert_allclose(value, 0, atol=1e-6)
    np.testing.assert_allclose(gradient, 0, atol=1e-6)
