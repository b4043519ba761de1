"""The default tracker's settings.

Lengths are in an object's own size, and times in frames, so that no setting depends on the
resolution or on a stated frame rate. An object's size is the diameter of the disc with its spread.
"""

import dataclasses
from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

import flax.linen as nn

from trackjax.errors import InputError
from trackjax.multi.detector.pasting import Augmentations
from trackjax.settings import Amount, Part, Positive, Share, auto, require_one_of

MOST_SLOTS, MOST_BLOCKS = 4096, 10**6
_PASTE = Augmentations()


@dataclasses.dataclass(frozen=True)
class Spec:
    """What fixes shapes and stages."""

    slots: Annotated[int, (1, MOST_SLOTS)] = auto(int)
    """Subtrackers to start with. The runner enlarges the array when it fills."""
    lattice: Annotated[int, (4, 64)] = 16
    """Masks and appearances are sampled at this many points squared, whatever an object's size."""
    rounds: Annotated[int, (1, 32)] = 4
    """Rounds of competition in a frame, for detections and then for pixels."""
    redraw: bool = True
    """Whether shared detections are split, and stacked ones joined. A user's own never are."""
    sharers: Annotated[int, (2, 256)] = 8
    """How many subtrackers at once may compete for the pixels of detections that cover several."""
    divisions: bool = False
    """Whether objects may divide. `--divide` sets it."""
    full_interval: Annotated[int, (1, 10**6)] = 100
    """Frames between looks at every block, which find an object that is in the background too.
    From 10 on, it is rounded down to whole tens, so that those are key frames."""

    detections: Annotated[int, (1, MOST_SLOTS)] = auto(int)
    """The most objects that are detected in one frame."""
    blocks: Annotated[int, (1, MOST_BLOCKS)] = auto(int)
    """The detector looks at so many blocks of 16 px, where the frame differs from the background.
    If more do, it looks at 1.5, 2 or 3 times as many, or at all."""
    upright: bool = auto(bool)
    """Whether objects are seen from the side, so that a coat above legs may be one of them."""
    moving_camera: bool = auto(bool)
    """Whether to align the background with each frame."""

    samples: Annotated[int, (4, 200)] = 36
    """Frames that the background and the examples are taken from."""
    warm_up: Annotated[int, (4, 10**6)] = 30
    """Frames that a causal run watches before it first looks for examples."""
    threshold: Share = 0.15
    """Foreground differs from the background by this share of the objects' contrast."""
    outlines: str = "sam"
    """What proposes outlines: sam and blobs, or blobs alone, which needs no download."""
    crops: Annotated[int, (1, 1000)] = 40
    """Crops of the samples that SAM is run on."""
    classifier: str = ""
    """The file of the classifier that chooses the examples, if not the one that ships."""
    steps: Annotated[int, (0, 10**6)] = 400
    """Steps of training."""
    self_training: Share = 0.4
    """The last share of the steps, in which half the scenes show real objects, as detected."""
    pretrained: bool = True
    """Whether to start from the weights that were trained on rendered scenes."""
    skips: bool = True
    """Whether the detector has the gate from early maps to late ones."""
    network: nn.Module | None = None
    """A Flax module in place of the detector's U-Net. It starts from random weights."""

    def __post_init__(self) -> None:
        require_one_of(self, outlines=("sam", "blobs"))
        if not isinstance(self.network, nn.Module | None):
            raise InputError(f"network takes a Flax module, such as MyNet(), not {self.network!r}")


def with_options(spec: Spec, options: Mapping[str, Any]) -> Spec:
    """The settings as a run's own options change them."""
    return dataclasses.replace(spec, divisions=spec.divisions or "divide" in options)


class Hparams(NamedTuple):
    """Traced numbers."""

    gate: Amount = 2.6
    """How far a claim reaches, in the object's size plus the sigma of its predicted place."""
    search: Positive = 0.35
    """The sigma of a newborn's speed, on top of the speeds seen so far."""
    least_sigma: Positive = 0.05
    """The least sigma of a measured centre. Each subtracker learns its own from its innovations."""
    wander: Amount = 0.5
    """The sigma of a frame's random step, over that of a measured centre."""
    acceleration: Amount = 0.12
    """The sigma of a frame's change of velocity, in the same unit."""
    tails: Positive = 4.0
    """Degrees of freedom of the Student t likelihoods. Fewer forgive more darting."""
    dart_share: Part = 0.03
    """The share of steps in which an object darts..."""
    dart_sigma: Positive = 0.5
    """...which changes its place, and the log of its extent, with this sigma."""
    hiding: Amount = 2.0
    """The sigma of an unseen object's place grows by this times the size that it had lost."""
    shape_sigma: Positive = 0.2
    """The sigma of the log of an object's extent, from one frame to the next."""
    appearance_weight: Amount = 3.0
    """The power of the appearance likelihood in a claim."""
    appearance_cap: Amount = 4.0
    """The most that a change of appearance takes off the log of a claim."""
    size_time: Positive = 4.0
    """Frames that a subtracker takes to learn a new size and shape."""
    appearance_time: Positive = 8.0
    """Frames that it takes to learn a new appearance, mask and sigma."""
    scene_time: Positive = 200.0
    """Detections over which the population learns its usual speed and sigmas."""

    clutter: Annotated[float, (1e-12, 1)] = 1e-6
    """The density of claims below which a subtracker is rather unseen, and a detection new."""
    miss_clutter: Amount = 0.2
    """That density grows by the square of this times the share of objects that are missed."""
    weak_clutter: Positive = 0.01
    """The same for a detection that is too weak to start a track."""
    newborn_weight: Share = 0.1
    """The weight of an unconfirmed subtracker's claims."""
    birth_score: Share = 0.35
    """A detection with a lower score may continue a track, but starts none."""
    confirm_score: Amount = 2.0
    """A subtracker gets an identity once its detections' scores add up to this."""
    memory: Amount = 40.0
    """Frames for which an unseen subtracker keeps moving and competing."""
    part_reach: Amount = 3.0
    """Two detections touch within this many of their combined sigmas. For discs it is 2.8."""
    part_score: Share = 0.7
    """An upright detection is part of one above or below it, at under this share of its score..."""
    faintest_part: Share = 0.2
    """Under this score it is a shadow or a reflection, and no part."""
    part_area: Amount = 1.2
    """...or if both together have less than this times the area that a subtracker expects."""
    share_area: Amount = 0.5
    """A detection is shared if, beyond its largest object, it has this share of the rest's area."""
    share_unseen: Amount = 20.0
    """A subtracker that has been unseen for more frames than this shares no detection."""
    certainty: Part = 0.95
    """A tracklet ends where its next detection is less probable than this..."""
    contact: Amount = 1.5
    """...or where another object appears or vanishes within this distance."""
    daughter_area: Share = 0.75
    """In a causal run, a division leaves two objects with at most this share of the area each."""

    least_score: Part = 0.12
    """Lower peaks of the detector's heat are no detections."""
    suppression: Amount = 0.4
    """A peak is dropped if it votes for a place this near to that of a higher one."""
    vote_reach: Positive = 0.7
    """A pixel belongs to the detection nearest to its vote, if that is this near."""
    trim: Part = 0.1
    """An outline lies where the log-odds fall to this share of the body's, since examples take in
    a rim, but never inside the steepest edges of the video that the detector learned from."""
    background_time: Annotated[float, (1, 1e9)] = 200.0
    """Frames that the background takes to follow a change."""
    disturbance: Share = 0.3
    """A frame is skipped if this share of it differs from the background as objects do."""

    learning_rate: Share = 3e-3
    """This and the rest are for learning the detector."""
    sure_score: Share = 0.4
    """In self-training, detections with a lower score are left out of the loss."""
    mmd_weight: Amount = 0.0
    """The weight of the MMD between the features of the starting detector and the adapted one."""
    paste_beside: Share = _PASTE.beside
    """The `paste_` settings are the fields of `pasting.Augmentations`, which defines them."""
    paste_packed: Share = _PASTE.packed
    paste_size_spread: Share = _PASTE.size_spread
    paste_faded: Share = _PASTE.faded
    paste_specks: Share = _PASTE.specks
    paste_echoes: Share = _PASTE.echoes
    paste_resting: Share = _PASTE.resting
    paste_shadowed: Share = _PASTE.shadowed
    paste_disturbed: Share = _PASTE.disturbed


_STATIC, _TRACED = [field.name for field in dataclasses.fields(Spec)], Hparams._fields
CALIBRATED_BY = (
    "slots",
    "redraw",
    "divisions",
    *_STATIC[_STATIC.index("detections") :],
    *_TRACED[_TRACED.index("learning_rate") :],
)
