"""The paper preset's settings. docs/gated.md says which are the paper's, MDNet's and ours."""

import dataclasses
from typing import NamedTuple

from trackjax.gated.limits import require_one_of, require_within
from trackjax.gated.mmd import KERNELS
from trackjax.gated.vggm import GatedVggM


@dataclasses.dataclass(frozen=True)
class Spec:
    """Settings that fix shapes."""

    gate_source: str = "conv2"
    """The layer that feeds the gate: none, conv1, conv2, conv3 or conv4."""
    gate_size: int = 3
    mmd_kernel: str = "gaussian"
    """linear or gaussian."""
    candidates: int = 256
    """Boxes scored in each frame."""
    best_candidates: int = 5
    """How many of them are averaged into the result."""
    stored_positives: int = 256
    """Examples of the target in memory. The first frame fills it, and later ones take over."""
    stored_negatives: int = 768
    frame_positives: int = 4
    """The most candidates that one frame adds to the memory of the target."""
    frame_negatives: int = 32
    mined_negatives: int = 384
    """Negatives scored once an update, of which the hardest are trained on."""
    batch_positives: int = 32
    batch_negatives: int = 96
    update_steps: int = 6
    """Gradient steps in an update."""
    first_updates: int = 5
    """Updates on the first frame."""
    update_interval: int = 10
    """Frames between updates; halved after a failure."""

    def __post_init__(self) -> None:
        require_one_of(self, mmd_kernel=tuple(KERNELS))
        require_within(self, candidates=(1, 2048), best_candidates=(1, self.candidates))
        require_within(self, stored_positives=(1, 8192), stored_negatives=(1, 8192))
        require_within(
            self,
            frame_positives=(1, min(self.candidates, self.stored_positives)),
            frame_negatives=(1, min(self.candidates, self.stored_negatives)),
            mined_negatives=(1, self.stored_negatives),
            batch_positives=(1, self.stored_positives),
            batch_negatives=(1, self.mined_negatives),
            update_steps=(1, 1000),
            first_updates=(1, 1000),
            update_interval=(1, 10**6),
        )

    @property
    def network(self) -> GatedVggM:
        return GatedVggM(self.gate_source, self.gate_size)


class Hparams(NamedTuple):
    """Settings that are traced, and so can be swept without compiling again."""

    mmd_weight: float = 0.1
    """The paper's lambda."""
    fresh_rate: float = 0.01
    """The learning rate of fc7 and fc8."""
    tuning_rate: float = 0.001
    """The lower learning rate of conv4, conv5, the gate and fc6."""
    momentum: float = 0.9
    weight_decay: float = 5e-4
    gradient_limit: float = 10.0
    """Gradients are clipped to this norm."""
    shift: float = 0.6
    """The farthest that a candidate moves, in mean sides of the box."""
    lost_shift: float = 1.5
    """The same after a failure."""
    scale_step: float = 1.05
    """The most that a candidate grows or shrinks, as a factor."""
    found_score: float = -2.0
    """A frame fails unless its best candidates' mean log-odds exceed this."""

    def check(self) -> None:
        """Refuses values that make no sense."""
        require_within(self, mmd_weight=(0, 1e3), fresh_rate=(0, 1), tuning_rate=(0, 1))
        require_within(self, momentum=(0, 0.999), weight_decay=(0, 1), gradient_limit=(1e-3, 1e3))
        require_within(self, shift=(0, 10), lost_shift=(0, 10), scale_step=(1, 2))
