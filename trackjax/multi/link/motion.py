"""How far this video's objects move in a gap, learned from its tracklets."""

from typing import NamedTuple

import numpy as np
import scipy

from trackjax.multi.link.tracklets import State


class Motion(NamedTuple):
    """A move in `g` frames is Student t, about a velocity that fades. Lengths are in sizes.

    The defaults are the prior, which is all there is for a video with few tracklets.
    """

    persistence: float = 10.0
    """The frames in which a velocity is forgotten."""
    jitter: float = 0.05
    """The sigma that does not grow with the gap."""
    step: float = 0.05
    """The sigma that an object at rest gains in a frame..."""
    step_power: float = 0.6
    """...and the power of the gap by which that grows."""
    turning: float = 0.4
    """The sigma that a moving object gains in a frame, as a share of its speed..."""
    turning_power: float = 0.8
    """...and its power."""
    speed: float = 0.2
    """The sigma of a velocity that is not known."""
    tails: float = 3.0
    """Degrees of freedom. They are few where objects rest and dart."""

    def carried(self, gap: np.ndarray) -> np.ndarray:
        """For how many frames a velocity is kept up, in effect."""
        return -self.persistence * np.expm1(-gap / self.persistence)

    def variance(self, gap: np.ndarray, speed: np.ndarray, known: np.ndarray) -> np.ndarray:
        resting = self.jitter**2 + (self.step * gap**self.step_power) ** 2
        moving = known * (self.turning * speed) ** 2 + (1 - known) * self.speed**2
        return resting + moving * gap ** (2 * self.turning_power)


def misfit(
    motion: Motion, before: State, after: State, gap: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The squared error of each end's prediction of the other, and its variance, in sizes."""
    size = (before.size + after.size) / 2
    move, carried = (after.place - before.place) / size, motion.carried(gap)
    known = 1 - (1 - before.known) * (1 - after.known)
    share = (before.known + 1e-9) / (before.known + after.known + 2e-9)
    error = speed = 0
    for weight, velocity in [(share, before.velocity / size), (1 - share, -after.velocity / size)]:
        error = error + weight * abs(move - known * carried * velocity) ** 2
        speed = speed + weight * abs(velocity)
    return np.asarray(error), motion.variance(gap, np.asarray(speed), known)


def surprisal(error: np.ndarray, variance: np.ndarray | float, tails: float) -> np.ndarray:
    """Minus the log density of a Student t in the plane, from the squared error."""
    return np.log(2 * np.pi * variance) + (tails / 2 + 1) * np.log1p(error / variance / tails)


def fit(before: State, after: State, gap: np.ndarray) -> tuple[Motion, float]:
    """The most probable motion, given examples of links, and their cost under it."""
    prior = np.log(Motion())
    lowest = np.log(Motion(0.1, 1e-3, 1e-3, 0.3, 0.01, 0.3, 1e-3, 1))
    highest = np.log(Motion(1e4, 10, 10, 1.2, 10, 1.2, 10, 30))

    def cost(logs: np.ndarray) -> float:
        motion = Motion(*np.exp(logs))
        costs = surprisal(*misfit(motion, before, after, gap), motion.tails)
        return (costs.sum() + ((logs - prior) ** 2).sum()) / (len(gap) + 1)

    best = scipy.optimize.minimize(cost, prior, bounds=np.c_[lowest, highest], tol=1e-4)
    return Motion(*np.exp(best.x).tolist()), best.fun
