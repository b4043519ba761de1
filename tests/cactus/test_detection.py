import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from trackjax.cactus import bit_counts, detection, histograms, soft_bins


def window_of(binned, bins):
    size = len(binned)
    frame = bit_counts.pack_frame(jnp.asarray(binned, jnp.uint8), bins, size)
    return bit_counts.cut_window(frame, jnp.array([size // 2] * 2), size)


@pytest.mark.parametrize(
    ("size", "bins", "centre"), [(31, 16, (0, 0)), (31, 16, (32, 9)), (41, 5, (69, 39))]
)
def test_bit_counting_and_the_plain_forms_equal_bincount_and_indexing(size, bins, centre):
    random = np.random.default_rng(0)
    binned = random.integers(bins, size=(40, 70, 3)).astype(np.uint8)
    mask = random.integers(32, size=(size, size)) / 31
    visible = random.random((size, size)) > 0.2
    tables = random.random((2, bins))
    padded = np.pad(binned, [(size // 2, size)] * 2 + [(0, 0)])
    plain = padded[centre[1] :, centre[0] :][:size, :size]

    frame = bit_counts.pack_frame(binned, bins, size)
    window = bit_counts.cut_window(frame, jnp.array(centre), size)

    found = jax.jit(histograms.masked_histograms, static_argnums=4)(
        plain, window, mask, visible, bins
    )
    for counts, weights in zip(found, (mask, 1 - mask), strict=True):
        expected = [np.bincount(plain[visible, n], weights[visible], bins) for n in range(3)]
        assert_allclose(counts, expected, rtol=1e-5)
    given = np.round(31 * mask).astype(int), visible, bins
    forms = (jax.jit(form.count, static_argnums=3) for form in (bit_counts, histograms))
    assert_array_equal(*(count(x, *given) for count, x in zip(forms, (window, plain), strict=True)))

    chosen, expected = np.array([2, 0]), tables[0][plain[..., 2]] + tables[1][plain[..., 0]]
    assert_allclose(jax.jit(bit_counts.look_up)(window, chosen, tables), expected, rtol=1e-5)
    assert_allclose(jax.jit(histograms.look_up)(plain, chosen, tables), expected, rtol=1e-5)


def test_soft_bins_share_a_cell_between_the_two_nearest():
    window = jnp.array([[0.1, 1.25], [2.5, 3.9]])[..., None]
    mask, visible = jnp.array([[1, 1], [0.5, 0]]), jnp.ones((2, 2), bool)
    counts = jax.jit(soft_bins.masked_histograms, static_argnums=3)(window, mask, visible, 4)
    assert_allclose(np.array(counts)[:, 0], [[1.25, 0.75, 0.5, 0], [0, 0, 0.5, 1]])
    fused = jax.jit(soft_bins.sum_of_lookups)(window, np.array([0]), np.array([[1.0, 5, 7, 2]]))
    assert_allclose(fused, [[1, 4], [7, 2]])


def test_whole_bins_have_the_gradient_of_soft_ones():
    random = np.random.default_rng(0)
    binned, mask = random.integers(4, size=(5, 5, 3)), random.integers(32, size=(5, 5)) / 31

    def loss(window, packed):
        given = mask, np.ones((5, 5), bool), jnp.full((3, 4), 0.25), 2, 0.01, 1.0
        return (mask * detection.detect(window, packed, *given).image).sum()

    gradient = jax.jit(jax.grad(loss))
    whole, soft = (gradient(binned + 0.5, packed) for packed in (window_of(binned, 4), None))
    assert np.abs(soft).max() > 0.01
    assert_allclose(whole, soft, atol=1e-5)


@pytest.mark.parametrize("soft", [False, True])
def test_equations_1_to_4_by_hand(soft):
    # The object is the top row. Feature 0 marks it exactly, 1 half marks it, and 2 is blind.
    features = [
        [[1, 1, 1], [0, 0, 0], [0, 0, 0]],
        [[1, 1, 1], [1, 1, 1], [0, 0, 0]],
        [[1, 0, 0], [1, 0, 0], [1, 0, 0]],
    ]
    mask = np.array([[1.0] * 3, [0] * 3, [0] * 3])
    learned = jnp.array([[0.75, 0.25], [0, 1], [0.5, 0.5]])
    binned = np.stack(features, -1)
    windows = binned + 0.5, None if soft else window_of(binned, 2)

    detect = jax.jit(detection.detect, static_argnums=5)
    found = detect(*windows, mask, np.ones((3, 3), bool), learned, 2, 0.0, 1.0)

    assert_allclose(found.target, [[0, 1], [0, 1], [2 / 3, 1 / 3]], atol=1e-6)
    # Information is 1 and 1.5 - 0.75 log2(3) bits; overlap with the past is 0.5 and 1.
    weights = np.array([1 * 0.5, (1.5 - 0.75 * np.log2(3)) * 1, 0])
    weights /= weights.sum()
    assert_allclose(found.weights, weights, atol=1e-5)
    # F / (F + B) is 1 in feature 0's bin 1, and 1 / 1.5 in feature 1's.
    rows = [weights[0] + weights[1] / 1.5, weights[1] / 1.5, 0]
    assert_allclose(found.image, np.repeat(rows, 3).reshape(3, 3), atol=1e-5)


def test_equation_5_is_a_weighted_product_that_does_not_collapse():
    learned, measured = jnp.array([0.5, 0.5]), jnp.array([0.9, 0.1])
    assert_allclose(detection.learn_target(learned, measured, 0.5, 1), [0.75, 0.25], rtol=1e-5)
    for _ in range(100):
        learned = detection.learn_target(learned, measured, 0.9, 1)
    assert_allclose(learned, measured, atol=1e-3)
    assert_allclose(detection.learn_target(measured, measured, 0.9, 0), [81 / 82, 1 / 82], 1e-5)


def test_quantising_puts_half_the_bins_within_the_knee():
    responses = jnp.array([-1.0, 1.0]).reshape(1, 2, 1) * 7 + 3
    assert_array_equal(detection.place_in_bins(responses, 16, 1.1).ravel() // 1, [4, 11])
