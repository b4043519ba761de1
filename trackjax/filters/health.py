"""Signs that a bank wastes its filters."""

import numpy as np
from jaxtyping import Bool

from trackjax.filters.bank import FilterBank, unit_norm


def find_dead(bank: FilterBank, share: float = 0.1) -> Bool[np.ndarray, " count"]:
    """Which filters have at most `share` of the strongest one's norm, as unused ones decay to."""
    norms = np.sqrt(np.square(bank.filters).sum((1, 2, 3)))
    return norms <= share * norms.max()


def find_duplicates(bank: FilterBank, likeness: float = 0.9) -> Bool[np.ndarray, " count"]:
    """Which filters correlate with an earlier one above `likeness`, at any shift or sign."""
    filters = np.asarray(unit_norm(bank).filters)
    shape = (2 * filters.shape[1],) * 2
    spectra = np.fft.rfft2(filters, shape, axes=(1, 2))
    correlations = (
        np.fft.irfft2((spectra[:index] * spectrum.conj()).sum(-1), shape)
        for index, spectrum in enumerate(spectra)
    )
    return np.array([np.abs(each).max(initial=0) > likeness for each in correlations])
