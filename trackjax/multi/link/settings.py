"""The linker's settings. Lengths are in objects' sizes, times in frames and costs in nats."""

import dataclasses
from collections.abc import Callable
from typing import Annotated, Any

from trackjax.settings import Amount, Positive, Share


def no_cost(links: Any) -> float:
    """The default of `link_cost`."""
    return 0.0


@dataclasses.dataclass(frozen=True)
class Linking:
    """How far things move and how alike they look are learned from the video, and are not here."""

    link_cost: Callable[[Any], Any] = no_cost
    """A cost of your own, which is added to the others. It maps `Links` to a number for each."""
    motion_weight: Amount = 1.25
    """The weight of the move in a link's cost."""
    gap_weight: Amount = 1.0
    """That of the frames in which the object went unseen."""
    area_weight: Amount = 1.0
    """That of the change of area."""
    slack: Positive = 0.25
    """The sigma of a tracklet's end, on top of what is learned from the middles of tracklets."""
    shared_slack: Amount = 0.3
    """The same for an end that shared a detection."""
    hidden_slack: Amount = 1.0
    """The same, across a gap, for each size that its ends lack of their usual one."""
    link_tails: Annotated[float, (1, 1000)] = 3.0
    """The most degrees of freedom of the Student t of a move across a gap."""
    area_sigma: Positive = 0.5
    """The sigma of the change of log area across a link."""
    gap_power: Annotated[float, (1.01, 10)] = 1.5
    """A gap's probability falls with this power of its length."""
    return_cost: Amount = 5.0
    """The extra cost of a link across a gap, for each of its ends that the picture's edge cuts."""
    appearance_trust: Amount = 1.0
    """The weight of the learned appearance in a link's cost. At 0, none is learned."""
    appearance_limit: Amount = 5.0
    """The most that a likeness takes off a link's cost."""
    appearance_memory: Positive = 50.0
    """Frames over which a tracklet's end remembers its appearance."""
    sure_margin: Amount = 10.0
    """A link is fixed at once if every alternative costs this much more."""
    link_rounds: Annotated[int, (1, 100)] = 8
    """Rounds over which that margin falls to 0, while joined tracklets pool what they know."""
    clear_rows: Amount = 12.0
    """A tracklet is clear if its appearance rests on this many rows."""
    least_recognised: Amount = 0.9
    """Identification is used if appearance alone names this share of clear rows. At 2, never."""
    swap_share: Annotated[float, (1e-9, 0.5)] = 0.01
    """The share of links that are then taken to be swaps."""

    false_score: Share = 0.6
    """A row counts for its track if its score is over this share of the video's usual score..."""
    score_weight: Amount = 1.5
    """...by this weight times the excess, and otherwise against it."""
    miss_weight: Amount = 0.3
    """A frame in which it is unseen counts this much against it, up to as many as it has rows."""
    least_support: Amount = 2.5
    """What the rows of a track must add up to."""
    keep_all: bool = False
    """Whether every detection keeps its row and its box. A user's masks do, whatever this says."""

    most_suspicion: Amount = 3.43
    """A whole track is false if the next four, each times its cue, add up to more than this.
    They are fitted by `experiments/linking.py`. Tracks of a user's detections are not weighed."""
    weak_weight: Amount = 4.44
    """For each factor of e by which its score is lower than the others'."""
    small_weight: Amount = 1.74
    """The same for its size."""
    still_weight: Amount = 0.5
    """The same for how far it roams."""
    brief_weight: Amount = 0.8
    """The same for its duration."""

    division_cost: Amount = 0.0
    """The cost of a division, beyond that of its geometry."""
    shortest_life: Share = 0.2
    """A daughter lives for at least this share of the usual life, unless she goes out of sight."""
    stagger_cost: Amount = 3.0
    """The extra cost of sisters that are first seen in different frames."""

    fill_sigma: Amount = 1.0
    """A gap is filled if the sigma of the object's place, half way through, is below this..."""
    longest_gap: Annotated[int, (0, 100_000)] = 500
    """...and it is no longer than this, which bounds the rows that are held in memory."""
    smoothing: Amount = 0.1
    """Centres are smoothed over this share of the time for which objects keep their course, and
    boxes' sides over half a frame more. At 0, boxes are the masks' own."""
    box_noise: Positive = 0.25
    """A centre that is further than this from a smooth path is left where it is."""
    longest_smoothing: Annotated[float, (0, 100)] = 3.0
    """The most frames over which centres are smoothed."""
