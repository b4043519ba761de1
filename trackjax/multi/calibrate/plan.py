"""The whole survey: working resolution, camera, background and sizes, under the user's hints."""

import dataclasses
from collections.abc import Callable

import cv2
import jax.numpy as jnp
import numpy as np
import pandas as pd

from trackjax.errors import Unworkable
from trackjax.io.frames import resize
from trackjax.multi.background import Background
from trackjax.multi.calibrate.backdrop import Backdrop, estimate_backdrop, paint_out
from trackjax.multi.calibrate.motion import align_samples, camera_moves, has_landmarks
from trackjax.multi.calibrate.sizes import estimate_sizes, find_blobs
from trackjax.multi.scene import Scene, Sizes, one_kind
from trackjax.multi.settings import MOST_SLOTS, Hparams, Spec
from trackjax.settings import resolve

SAMPLES = 41
HELD_PIXELS = 1_000_000
"""Samples are held at up to this size, unless the objects turn out to need more."""
_GLANCE_PIXELS = 250_000
_MOST_PIXELS = 2_100_000
_LEAST_SIDE = 256
_WORKING_SIGMA, _WORKING_WIDTH = 5.5, 2.2
"""The working resolution gives the smallest kind this mean and this least standard deviation."""
_LEAST_CONTRAST = 16
"""Frames are blurred until objects stand this many times above the noise."""
_MOST_UNREST = {False: 0.12, True: 0.04}
"""By whether the camera moves: what is left after aligning it is parallax, which makes tracks."""
_SLIGHT_UNREST = 2
"""Grey levels of unrest that are let pass however faint the objects are."""
_ENOUGH_ALIGNED, _LEAST_PAN_SAMPLES, _LEAST_LIVE_SAMPLES = 0.8, 30, 10

Sampler = Callable[[float, float], np.ndarray]
"""Given a scale and a share of the video from its start, stacks sampled images."""


class UnsteadyScene(Unworkable):
    """No background describes the video."""

    def __init__(self) -> None:
        super().__init__(
            "the background does not hold still: the camera moves too fast, or most of the picture "
            "changes. The default preset needs a camera that is fixed, shakes or pans slowly; "
            "`follow` can track a chosen target in such a video"
        )


@dataclasses.dataclass(frozen=True)
class Hints:
    """What the user knows, in source pixels."""

    scale: float | None = None
    object_size: float | None = None
    region: np.ndarray | None = None
    boxes: np.ndarray | None = None
    """Rows of x, y, width and height, round things in the first frame that may never move."""


@dataclasses.dataclass(frozen=True)
class Plan:
    """Everything that the survey decided."""

    scale: float
    blur: float
    spec: Spec
    scene: Scene
    background: Background
    blobs: pd.DataFrame
    """The objects seen in the samples. If there are none, the sizes are a guess."""

    def prepare(self, image: np.ndarray) -> np.ndarray:
        """A source image as the tracker is to see it."""
        return smooth(resize(image, self.scale), self.blur)


def scale_for(pixels: float, width: int, height: int) -> float:
    """The scale that brings a frame down to a number of pixels."""
    return min(1.0, (pixels / (width * height)) ** 0.5)


def survey(
    draw: Sampler,
    size: tuple[int, int],
    interval: float,
    spec: Spec,
    hparams: Hparams,
    hints: Hints,
    live: bool = False,
) -> Plan:
    """Glances at a few samples for the objects' size, then studies all at a scale to suit it.

    The samples of a `live` stream cannot be drawn again at a larger scale.
    """
    held_scale, share = hints.scale or scale_for(HELD_PIXELS, *size), 1.0
    held = draw(held_scale, share)

    def at(scale: float, samples: np.ndarray) -> np.ndarray:
        target = tuple(max(1, round(side * scale)) for side in size)
        return np.stack(
            [cv2.resize(each, target, interpolation=cv2.INTER_AREA) for each in samples]
        )

    glance = min(held_scale, scale_for(_GLANCE_PIXELS, *size))
    moves = camera_moves(at(min(glance, 320 / max(size)), held))
    moving = resolve(spec, moving_camera=moves).moving_camera
    # A pan leaves the first view behind, so keep to the start of the video.
    while moving and len(align_samples(at(glance, held))[0]) < _ENOUGH_ALIGNED * len(held):
        share *= 0.7
        held = draw(held_scale, share)
        if len(held) < (_LEAST_LIVE_SAMPLES if live else _LEAST_PAN_SAMPLES):
            raise UnsteadyScene

    def study(scale: float, samples: np.ndarray) -> tuple[Backdrop, float, pd.DataFrame, Sizes]:
        return _study(hparams, at(scale, samples), moving, hints, scale)

    largest = held_scale if live else scale_for(_MOST_PIXELS, *size)
    scale = hints.scale
    if scale is None:
        _, _, blobs, sizes = study(glance, held[:: max(1, len(held) // 13)])
        scale = held_scale if blobs.empty else min(_suited(sizes, glance, size), largest)
        held = draw(scale, share) if scale > held_scale else held
    backdrop, blur, blobs, sizes = study(scale, held)
    # The glance may have missed the objects, or taken specks for them.
    if not hints.scale and (suited := _suited(sizes, scale, size)) < 0.7 * scale:
        scale = suited
        backdrop, blur, blobs, sizes = study(scale, held)
    if backdrop.unrest > max(_MOST_UNREST[moving], _SLIGHT_UNREST / backdrop.contrast):
        raise UnsteadyScene

    crowd = blobs["area"].clip(upper=4 * blobs["area"].median()).groupby(blobs["sample"]).sum()
    objects = 0 if blobs.empty else crowd.max() / blobs["area"].median()
    cell = int(np.clip(np.round(_smallest(sizes)[1]), 1, 4))
    spec = resolve(
        spec,
        slots=max(16, min(16 * int(np.ceil(1.2 * objects / 16)), MOST_SLOTS)),
        cell=cell,
        # A live camera that has been still so far may yet be knocked.
        moving_camera=bool(moving or (live and has_landmarks(backdrop.image, backdrop.noise))),
    )
    return Plan(
        scale, blur, spec, *_first_state(spec, hparams, hints, backdrop, sizes, interval), blobs
    )


def _first_state(
    spec: Spec, hparams: Hparams, hints: Hints, backdrop: Backdrop, sizes: Sizes, interval: float
) -> tuple[Scene, Background]:
    shape = backdrop.variance.shape
    everywhere = np.ones(shape, bool)
    scene = Scene(
        sizes=sizes,
        contrast=jnp.float32(backdrop.contrast),
        noise=jnp.float32(backdrop.noise),
        levels=jnp.float32(_levels(hparams, backdrop)),
        interval=jnp.float32(interval),
        region=jnp.asarray(
            everywhere if hints.region is None else _resized_mask(hints.region, shape)
        ),
    )
    background = Background(
        image=jnp.float32(np.moveaxis(backdrop.image, 2, 0)),
        variance=jnp.float32(backdrop.variance),
        known=jnp.asarray(everywhere),
        ghost=jnp.zeros([-(-side // spec.cell) for side in shape]),
    )
    return scene, background


def _study(
    hparams: Hparams, samples: np.ndarray, moving: bool, hints: Hints, scale: float
) -> tuple[Backdrop, float, pd.DataFrame, Sizes]:
    valid = np.ones(samples.shape[:3], bool)
    if moving:
        samples, valid = align_samples(samples)
    if hints.region is not None:
        valid = valid & _resized_mask(hints.region, valid.shape[1:])
        valid[0] = True  # so that there is some background outside the region too

    def estimate(blur: float) -> Backdrop:
        backdrop = estimate_backdrop(hparams, np.stack([smooth(s, blur) for s in samples]), valid)
        if hints.boxes is None:
            return backdrop
        mask = np.zeros(valid.shape[1:], np.uint8)
        for x, y, width, height in (hints.boxes * scale).round().astype(int):
            cv2.rectangle(mask, (x - 1, y - 1), (x + width, y + height), [1], cv2.FILLED)
        return paint_out(backdrop, mask)

    backdrop, blur = estimate(0), 0.0
    # A Gaussian blur divides a camera's noise by about 2.5 times its standard deviation.
    if (excess := _LEAST_CONTRAST * backdrop.noise / backdrop.contrast) > 1.2:
        blur = float(np.clip(excess / 2.5, 0.6, 2))
        backdrop = estimate(blur)
    blobs = find_blobs(backdrop, backdrop.foregrounds(hparams))
    length = hints.object_size and hints.object_size * scale
    if not blobs.empty:
        return backdrop, blur, blobs, estimate_sizes(blobs, len(backdrop.image), length)
    return backdrop, blur, blobs, one_kind(length or 6 * _WORKING_SIGMA)


def _suited(sizes: Sizes, studied: float, size: tuple[int, int]) -> float:
    """The least scale that leaves the smallest kind enough pixels."""
    along, across = _smallest(sizes) / studied
    needed = (
        _WORKING_SIGMA / np.sqrt(along * across),
        _WORKING_WIDTH / across,
        _LEAST_SIDE / max(size),
    )
    # A few steps, so that similar videos are tracked alike. Whole divisors also resize quickest.
    scale = min(float(max(needed)), 1.0)
    return 0.75 if 0.62 < scale < 0.87 else 1 / max(round(1 / scale), 1 + (scale < 0.87))


def _smallest(sizes: Sizes) -> np.ndarray:
    return np.exp(sizes.kinds[0] + sizes.slope * sizes.rows.mean())


def smooth(image: np.ndarray, blur: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), blur) if blur else image


def _resized_mask(mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return cv2.resize(mask.astype(np.float32), shape[::-1], interpolation=cv2.INTER_AREA) >= 0.5


def _levels(hparams: Hparams, backdrop: Backdrop) -> tuple[float, float]:
    """The range of the objects' brightness."""
    objects = backdrop.samples[backdrop.foregrounds(hparams)]
    if not len(objects):
        return 0, 255
    low, high = np.percentile(objects.mean(1), [2, 98])
    return low, max(high, low + 8 * backdrop.noise)
