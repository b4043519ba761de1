import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import correlate2d

from trackjax.filters import correlation


@pytest.mark.parametrize("form", [correlation.by_convolution, correlation.by_spectra])
@pytest.mark.parametrize(("size", "extent"), [(3, 8), (8, 3)])
def test_both_forms_equal_scipy(form, size, extent):
    random = np.random.default_rng(0)
    image, kernels = random.normal(size=(11, 11)), random.normal(size=(2, size, size))
    expected = [correlate2d(image, kernel, "valid")[:extent, :extent] for kernel in kernels]
    assert_allclose(jax.jit(form, static_argnums=2)(image, kernels, extent), expected, atol=1e-4)
