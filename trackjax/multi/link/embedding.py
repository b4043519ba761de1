"""Appearance learned from the video: tracklets that exist together are different objects."""

from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Float

from trackjax.multi.link.tracklets import End

_LEAST_EXAMPLES = 30
_SHRINKAGE = 0.01
"""Of the scatter within objects, towards the scatter between them, feature by feature."""
_DIMENSIONS = 12
_MISLABELLED = 0.03
"""The share of examples in which the tracker had changed objects."""
_RIDGE = 0.1
_REWEIGHTINGS = 10


class Embedded(NamedTuple):
    point: Float[np.ndarray, "ends dimensions"]
    rows: Float[np.ndarray, " ends"]
    """How many rows the point is the mean of, in effect."""


class Embedding(NamedTuple):
    """A linear map of descriptors, and the log odds of one object as a function of distance."""

    projection: Float[np.ndarray, "features dimensions"]
    coefficients: Float[np.ndarray, " terms"]

    def embed(self, end: End) -> Embedded:
        point, rows = _mean_descriptor(end)
        return Embedded(point @ self.projection, rows)

    def log_odds(self, first: Embedded, second: Embedded) -> np.ndarray:
        """That two ends are one object. Where appearance tells nothing, this is near 0."""
        seen = np.minimum(np.minimum(first.rows, second.rows), 1)
        return seen * (_terms(first, second) @ self.coefficients)


def fit(before: End, same: End, other: End) -> Embedding:
    """Fisher's discriminant of the differences, then a logistic regression on their lengths."""
    first, *seconds = (_mean_descriptor(end) for end in (before, same, other))
    features = first.point.shape[1]
    if len(first.rows) < _LEAST_EXAMPLES:
        return Embedding(np.zeros((features, 1)), np.zeros(4))
    within, between = (scatter(first.point - second.point) for second in seconds)
    floor = np.diag(_SHRINKAGE * np.diag(between) + 1e-8)
    ratios, axes = scipy.linalg.eigh(between + floor, within + floor)
    # Each axis weighs as in the log likelihood ratio of two Gaussians.
    projection = (axes * np.sqrt(np.maximum(1 - 1 / ratios, 0)))[:, -_DIMENSIONS:]
    start, *stops = (Embedded(each.point @ projection, each.rows) for each in (first, *seconds))
    signed = np.concatenate([_terms(start, stops[0]), -_terms(start, stops[1])])

    def cost(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        right = scipy.special.expit(signed @ coefficients)
        likelihood = _MISLABELLED + (1 - 2 * _MISLABELLED) * right
        slope = ((1 - 2 * _MISLABELLED) * right * (1 - right) / likelihood) @ signed
        penalty = _RIDGE * coefficients
        return penalty @ coefficients - np.log(likelihood).sum(), 2 * penalty - slope

    return Embedding(projection, scipy.optimize.minimize(cost, np.zeros(4), jac=True).x)


def _mean_descriptor(end: End) -> Embedded:
    rows = end.sums.appearance[:, 0]
    return Embedded(end.sums.appearance[:, 2:] / np.maximum(rows, 1e-9)[:, None], rows)


def scatter(differences: np.ndarray) -> np.ndarray:
    """That of a Student t, so that the few rows which hold two objects do not decide it."""
    weights, features = np.ones(len(differences)), differences.shape[1]
    for _ in range(_REWEIGHTINGS):
        spread = (weights * differences.T) @ differences / weights.sum()
        inverse = np.linalg.inv(spread + 1e-8 * np.eye(features))
        weights = (features + 1) / (((differences @ inverse) * differences).sum(1) + 1)
    return spread


def _terms(first: Embedded, second: Embedded) -> np.ndarray:
    apart = first.point - second.point
    distance = np.log1p(np.einsum("ij,ij->i", apart, apart))
    noise = np.sqrt((1 / np.maximum(first.rows, 1) + 1 / np.maximum(second.rows, 1)) / 2)
    return np.c_[np.ones_like(noise), noise, distance, noise * distance]
