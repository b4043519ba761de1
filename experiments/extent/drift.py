"""How anything about a target differs between the poses of a group."""

from typing import NamedTuple

import numpy as np

POSES = 4


class Drift(NamedTuple):
    """Draws standard normal values for each pose. With a `change` of 1 they are independent."""

    random: np.random.Generator
    change: float

    def __call__(self, *shape: int) -> np.ndarray:
        shared, own = self.random.normal(size=shape), self.random.normal(size=(POSES, *shape))
        return np.sqrt(1 - self.change**2) * shared + self.change * own


def log_uniform(random: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))
