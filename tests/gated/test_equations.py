import jax
import numpy as np
import pytest

from trackjax.gated import adaptation, paper
from trackjax.gated.mmd import KERNELS, linear_mmd
from trackjax.gated.settings import Hparams, Spec
from trackjax.gated.vggm import Activations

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


def by_feature_map(reference, adapted, phi=lambda features: features):
    """The poster's MMD: the norm of the difference between two means in a kernel's space."""
    means = (sum(phi(row) / len(rows) for row in rows) for rows in (reference, adapted))
    return np.linalg.norm(next(means) - next(means))


def test_the_linear_mmd_is_the_square_of_the_posters_norm():
    assert linear_mmd(FIRST, SECOND) == pytest.approx(by_feature_map(FIRST, SECOND) ** 2, rel=1e-5)


def test_the_gaussian_mmd_is_the_square_of_that_norm_under_the_kernels_own_feature_map():
    first, second = FIRST[:, :1] - 3, SECOND[:, :1] - 3
    spread, powers = 2 * first.var(), np.arange(120)

    def phi(x):  # the Taylor series of exp(-(a - b)^2 / spread), split between a and b
        factors = np.r_[1, x * np.sqrt(2 / spread / powers[1:])]
        return np.exp(-(x**2) / spread) * factors.cumprod()

    expected = by_feature_map(first, second, phi) ** 2
    assert jax.jit(KERNELS["gaussian"])(first, second) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("weight", [0.0, 0.3])
def test_the_loss_is_the_logistic_one_plus_lambda_times_both_layers_mmd(weight):
    reference, adapted = Activations(FIRST, FIRST[:, :2]), Activations(SECOND, SECOND[:, 2:])
    is_target = np.array([1, 0, 0, 1, 0])
    softmax = np.exp(adapted.fc8) / np.exp(adapted.fc8).sum(1, keepdims=True)
    logistic = -np.log(softmax[np.arange(5), is_target]).mean()
    mmd = sum(by_feature_map(*layer) ** 2 for layer in zip(reference, adapted, strict=True))
    settings = Spec(mmd_kernel="linear"), Hparams(mmd_weight=weight)
    found = adaptation.loss(*settings, reference, adapted, 2 * is_target - 1)
    assert found == pytest.approx(logistic + weight * mmd, rel=1e-5)


def test_the_target_is_at_the_mean_of_the_five_best_candidates():
    boxes, scores = np.split(np.random.default_rng(1).normal(size=(20, 5)), [4], 1)
    five = sorted(range(20), key=lambda index: -scores[index, 0])[:5]
    best, box, score = jax.jit(paper.locate, static_argnums=0)(Spec(), boxes, scores[:, 0])
    assert best.tolist() == five
    np.testing.assert_allclose(box, sum(boxes[five]) / 5, atol=1e-6)
    assert score == pytest.approx(scores[five].mean(), abs=1e-6)
