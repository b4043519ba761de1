"""Where the target is expected next: the camera's motion, plus a velocity of its own."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from trackjax.frame import Frame
from trackjax.geometry.boxes import Box
from trackjax.geometry.slopes import root
from trackjax.single.camera import Spectrum, measure_shift, phase_spectrum
from trackjax.single.settings import Hparams, Spec

_LEAST_AGREEMENT = 0.12  # the phases of unrelated frames agree about this much
_JITTER = 0.2  # at innovations of this many target sizes, half of each goes into the velocity


class Motion(NamedTuple):
    """An alpha-beta filter. Lengths are in the image's pixels."""

    spectrum: Spectrum | None
    """Of the last frame, if the camera's motion is measured."""
    camera: Float[Array, "2"]
    """How far the scene moved from the frame before."""
    velocity: Float[Array, "2"]
    """The target's own, against the scene."""
    sigma: Float[Array, ""]
    """The root mean square of recent innovations."""
    measured: Int[Array, ""]
    """In how many frames the target was measured..."""
    coasted: Int[Array, ""]
    """...and how many have passed since the last of them."""


def start_motion(spec: Spec, frame: Frame, frame_size: Float[Array, "2"]) -> Motion:
    """At rest in the first frame."""
    spectrum = phase_spectrum(frame.image, frame_size) if spec.camera else None
    return Motion(spectrum, jnp.zeros(2), jnp.zeros(2), jnp.float32(0), jnp.int32(0), jnp.int32(0))


def follow_camera(motion: Motion, frame: Frame, frame_size: Float[Array, "2"]) -> Motion:
    """Measures the camera's move into this frame. If that fails, its last one dies away."""
    if motion.spectrum is None:
        return motion
    spectrum = phase_spectrum(frame.image, frame_size)
    shift, agreement = measure_shift(motion.spectrum, spectrum, frame_size)
    camera = jnp.where(agreement > _LEAST_AGREEMENT, shift, motion.camera / 2)

    # At first, a moving camera is as likely to be keeping up with the target as passing it by.
    known = motion.measured > 0
    return motion._replace(
        spectrum=spectrum,
        camera=camera,
        velocity=jnp.where(known, motion.velocity, -camera / 2),
        sigma=jnp.where(known, motion.sigma, root(jnp.square(camera).sum()) / 2),
    )


def predict(motion: Motion, box: Box) -> Box:
    """The last frame's box, moved to where it is expected in this one."""
    return box.at[:2].add(motion.camera + motion.velocity)


def correct(
    hparams: Hparams, motion: Motion, last: Box, box: Box, gain: Float[Array, ""]
) -> Motion:
    """Learns from the move from the `last` box to this one.

    `gain`, from 0 to 1, is how far this box is believed. At 0 the target coasts.
    """
    innovation, seen = (box - predict(motion, last))[:2] / (1 + motion.coasted), gain > 0
    # A steady target keeps its course through a crossing, and an erratic one's follows each move.
    jitter = _JITTER * jnp.sqrt(box[2:].prod())
    share = jnp.maximum(motion.sigma / (motion.sigma + jitter), hparams.velocity_gain)
    # The first measurements are averaged, since there is no better guess to start from.
    first = 1 / (1 + motion.measured)
    learned = motion.velocity + gain * jnp.maximum(share, first) * innovation
    change = jnp.square(innovation).sum() - motion.sigma**2
    return motion._replace(
        velocity=jnp.where(seen, learned, hparams.coasting * motion.velocity),
        sigma=root(motion.sigma**2 + gain * jnp.maximum(hparams.sigma_rate, first / 2) * change),
        measured=motion.measured + seen,
        coasted=jnp.where(seen, 0, motion.coasted + 1),
    )
