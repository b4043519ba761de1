"""The paper preset's settings. docs/methods/gated.md says where each comes from."""

import dataclasses
from collections.abc import Callable
from typing import Annotated, NamedTuple

import jax
from jaxtyping import Array

from trackjax.gated.mmd import KERNELS
from trackjax.gated.vggm import GatedVggM
from trackjax.settings import Amount, Part, Share, require_one_of, require_within


def logistic_loss(scores: Array, labels: Array) -> Array:
    return jax.nn.softplus(-labels * scores)


@dataclasses.dataclass(frozen=True)
class Spec:
    """Settings that fix shapes."""

    gate_source: str = "conv2"
    """The layer that feeds the gate: none, conv1, conv2, conv3 or conv4."""
    gate_size: int = 3
    mmd_kernel: str = "gaussian"
    """linear or gaussian."""
    candidates: Annotated[int, (1, 2048)] = 64
    """Boxes scored in each frame."""
    fine_share: Annotated[float, (0, 0.9)] = 0.375
    """The share of them that is drawn last, round the best of the others."""
    best_candidates: int = 5
    """How many of them are averaged into the result."""
    stored_positives: Annotated[int, (1, 8192)] = 128
    """Examples of the target in memory. The first frame fills it, and later ones take over."""
    stored_negatives: Annotated[int, (1, 8192)] = 384
    first_share: Share = 0.25
    """The share of both memories that keeps the first frame's examples for good."""
    frame_positives: int = 5
    """The most candidates that one frame adds to the memory of the target."""
    frame_negatives: int = 12
    mined_negatives: int = 384
    """Negatives scored once an update, of which the hardest are trained on."""
    batch_positives: int = 16
    batch_negatives: int = 48
    update_steps: Annotated[int, (1, 1000)] = 16
    """Gradient steps in an update."""
    conv_steps: int = 1
    """How many of them also train conv4, conv5 and the gate."""
    first_updates: Annotated[int, (1, 1000)] = 3
    """Updates on the first frame."""
    update_interval: Annotated[int, (1, 10**6)] = 10
    """Frames between updates. A failure brings one too."""
    loss: Callable[[Array, Array], Array] = logistic_loss
    """Maps (log-odds, labels of 1 for the target and -1 for background) to each example's loss."""

    def __post_init__(self) -> None:
        require_one_of(self, mmd_kernel=tuple(KERNELS))
        require_within(
            self,
            conv_steps=(0, self.update_steps),
            best_candidates=(1, self.candidates),
            frame_positives=(1, min(self.candidates, self.stored_positives)),
            frame_negatives=(1, min(self.candidates, self.stored_negatives)),
            mined_negatives=(1, self.stored_negatives),
            batch_positives=(1, self.stored_positives),
            batch_negatives=(1, self.mined_negatives),
        )

    @property
    def network(self) -> GatedVggM:
        return GatedVggM(self.gate_source, self.gate_size)


class Hparams(NamedTuple):
    """Settings that are traced, and so can be swept without compiling again."""

    mmd_weight: Amount = 0.01
    """The paper's lambda."""
    fresh_rate: Share = 0.01
    """The learning rate of fc7 and fc8."""
    tuning_rate: Share = 0.001
    """The lower learning rate of conv4, conv5, the gate and fc6."""
    momentum: Part = 0.9
    weight_decay: Share = 5e-4
    gradient_limit: Annotated[float, (0.001, 1000)] = 10.0
    """Gradients are clipped to this norm."""
    shift: Annotated[float, (0, 10)] = 1.0
    """The farthest that a candidate moves, in mean sides of the box."""
    lost_shift: Annotated[float, (0, 10)] = 1.5
    """The same after a failure."""
    fine_shift: Annotated[float, (0, 10)] = 0.25
    """The same for the fine candidates, in the box's width and height."""
    scale_step: Annotated[float, (1, 2)] = 1.05
    """The most that a candidate grows or shrinks, as a factor."""
    found_score: float = -2.0
    """A frame fails unless its best candidates' mean log-odds exceed this."""
    hidden_score: float = -6.0
    """A failed frame still moves the box if they exceed this."""
    regression_gain: Share = 1.0
    """How much of the box regression's correction is applied; 0 reports the candidates' mean."""
    regression_ridge: Annotated[float, (0.001, 1000)] = 1.0
    """Its penalty, relative to the features' variance."""
