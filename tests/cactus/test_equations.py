"""Each equation of Stamatescu et al., and of our SEF, against its sums written out."""

import itertools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage, signal, stats

from trackjax.cactus import competition, detection, sef
from trackjax.cactus.settings import Hparams
from trackjax.filters.information import symmetrical_uncertainty

BINS, FEATURES, SIDE = 4, 8, 7
RANDOM = np.random.default_rng(0)
BINNED, MASK = RANDOM.integers(BINS, size=(SIDE, SIDE, FEATURES)), RANDOM.random((SIDE, SIDE)) ** 4
LEARNED = RANDOM.dirichlet(np.ones(BINS), FEATURES)


def scaled(mass):
    return mass / mass.sum()


def distribution(side):
    return scaled(RANDOM.random((side, side)))


STATE = sef.Sef(np.array([5, 6]), distribution(5), distribution(5), distribution(7))
PREDICTED = sef.Sef(STATE.centre, distribution(5), distribution(5), distribution(7))
EVIDENCE, SHARE, MEASURED = RANDOM.random((11, 11)), RANDOM.random((5, 5)), distribution(5)


def equation_1(mask, feature):
    counts = np.zeros(BINS)
    for pixel, weight in np.ndenumerate(mask):
        counts[BINNED[pixel][feature]] += weight
    return scaled(counts)


def equation_2(target, background):
    joint = np.array([background, target]) / 2
    return sum(
        p * np.log2(p / (joint[:, u].sum() * joint[label].sum()))
        for (label, u), p in np.ndenumerate(joint)
    )


def equation_4(measured, learned):
    return sum(np.sqrt(measured[u] * learned[u]) for u in range(BINS))


SIDES = [(equation_1(MASK, n), equation_1(1 - MASK, n)) for n in range(FEATURES)]


@pytest.fixture(scope="module")
def found():
    """With no floor, and with the likelihood ratio as written."""
    detect = jax.jit(detection.detect, static_argnums=5)
    return detect(BINNED + 0.5, None, MASK, np.ones_like(MASK, bool), LEARNED, 6, 0.0, 0.0)


def test_equation_1_is_the_histogram_under_the_mask(found):
    assert_allclose(found.target, [target for target, _ in SIDES], rtol=1e-5)


def test_equation_2_chooses_the_six_features_and_equation_4_tempers_their_weights(found):
    information = np.array([equation_2(*sides) for sides in SIDES])
    overlaps = [equation_4(SIDES[n][0], LEARNED[n]) for n in range(FEATURES)]
    chosen = information >= sorted(information)[-6]
    assert_allclose(detection.bhattacharyya(found.target, LEARNED), overlaps, rtol=1e-5)
    assert_allclose(found.weights, scaled(chosen * information * overlaps), atol=1e-4)


def test_equation_3_sums_the_back_projected_likelihood_ratios(found):
    expected = np.zeros((SIDE, SIDE))
    for n, (target, background) in enumerate(SIDES):
        ratios = (target / background)[BINNED[..., n]]
        expected += float(found.weights[n]) * ratios / ratios.max()
    assert_allclose(found.image, expected, atol=1e-5)


def test_equation_5_as_written_is_the_normalised_product(found):
    expected = [scaled(LEARNED[n] * SIDES[n][0]) for n in range(FEATURES)]
    assert_allclose(detection.learn_target(LEARNED, found.target, 0.9, 0.0), expected, rtol=1e-4)


def test_symmetrical_uncertainty_is_normalised_mutual_information():
    target, background = SIDES[0]
    entropies = stats.entropy(target + background, base=2) + 1
    expected = 2 * equation_2(target, background) / entropies
    assert symmetrical_uncertainty(target, background) == pytest.approx(expected, abs=1e-5)


def test_prediction_convolves_each_grid_with_its_prior():
    def blurred(grid, sigma):
        return scaled(ndimage.gaussian_filter(grid, sigma, mode="constant", truncate=20))

    velocity, shape = blurred(STATE.velocity, 0.5), blurred(STATE.shape, 0.8)
    position = scaled(signal.convolve2d(STATE.position, velocity, "same"))
    predicted = jax.jit(sef.predict)(STATE, 0.5, 0.8)
    for grid, expected in zip(predicted[1:], (position, velocity, shape), strict=True):
        assert_allclose(grid, expected, atol=1e-6)
    image = jax.jit(sef.predicted_image)(predicted)
    assert_allclose(image, signal.convolve2d(shape, position), atol=1e-6)


def test_the_measured_position_is_the_shapes_match_with_the_evidence():
    match = np.zeros((5, 5))
    for y, x in np.ndindex(5, 5):
        match[y, x] = (EVIDENCE[y : y + 7, x : x + 7] * PREDICTED.shape).sum()
    found = jax.jit(sef.measure_position)(PREDICTED, EVIDENCE, SHARE, 3.0)
    assert_allclose(found, scaled(SHARE * match**3), atol=1e-5)


def test_the_velocity_weighs_every_displacement_between_two_positions():
    moves = np.zeros((9, 9))
    for before, after in itertools.product(np.ndindex(5, 5), repeat=2):
        moves[*np.subtract(after, before) + 4] += STATE.position[before] * MEASURED[after]
    found = jax.jit(sef.update_velocity)(STATE, PREDICTED, MEASURED, 0.0)
    assert_allclose(found, scaled(moves[2:-2, 2:-2] * PREDICTED.velocity), atol=1e-5)


def test_the_shape_is_a_tempered_product():
    seen = EVIDENCE[:7, :7]
    expected = scaled(PREDICTED.shape**0.7 * (seen / seen.max() + 0.2) ** 0.3)
    found = jax.jit(sef.update_shape)(PREDICTED.shape, seen, 0.7, 0.3, 0.2)
    assert_allclose(found, expected, rtol=1e-4)


def test_the_box_is_the_two_sigma_ellipse_of_second_moments():
    y, x = np.indices((41, 41)) - 20.0
    along, across = (x - 1) * 0.8 + y * 0.6, y * 0.8 - (x - 1) * 0.6
    ellipse = scaled(1.0 * (np.hypot(along / 16, across / 7) < 1))
    mean, covariance = jax.jit(sef.core_moments)(ellipse, 0.3)
    box = jax.jit(sef.oriented_box)(mean, covariance, Hparams().box_sigmas)
    assert_allclose(box, [1, 0, 32, 14, np.degrees(np.arctan2(0.6, 0.8))], atol=0.4)


def test_ownership_is_each_claim_over_all_the_claims_on_its_cell():
    claims, centres = RANDOM.random((4, 5, 5)), np.array([[0, 0], [2, 1], [3, 3], [7, 4]])
    total = np.full((10, 13), 0.01)
    for claim, (x, y) in zip(claims, centres, strict=True):
        total[y : y + 5, x : x + 5] += claim
    totals = [total[y : y + 5, x : x + 5] for x, y in centres]
    found = jax.jit(competition.compete, static_argnums=2)(claims, centres, (5, 8), 0.01)
    assert_allclose(found, claims / totals, rtol=1e-5)
