"""The linker's settings. Lengths are in objects' sizes, times in frames and costs in nats."""

import dataclasses
from typing import Annotated

from trackjax.settings import Amount, Positive, Share


@dataclasses.dataclass(frozen=True)
class Linking:
    """How far things move and how alike they look are learned from the video, and are not here."""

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
    exchange_rounds: Annotated[int, (0, 100)] = 8
    """The most rounds in which whole tracks then exchange their ends."""
    clear_rows: Amount = 12.0
    """They do so again between the tracklets whose appearance rests on this many rows..."""
    fragment_trust: Amount = 3.0
    """...where a link that the fragments between them support costs this much less."""
    longest_tangle: Amount = 24.0
    """Fragments that add up to more rows than this are an object that darts, and stay."""
    least_recognised: Amount = 0.9
    """Individuals are known by sight if that alone names this share of clear rows. At 2, never."""
    swap_share: Annotated[float, (1e-9, 0.5)] = 0.01
    """The share of links that are then taken to be swaps."""

    false_score: Share = 0.6
    """A row counts for its track if its score is over this share of the video's usual score..."""
    satellite_score: Share = 0.2
    """...plus this, if it is always beside another, as a wing, a shadow or a reflection is (not
    among upright objects, which hide each other, or a user's detections)..."""
    score_weight: Amount = 1.5
    """...by this weight times the excess, and otherwise against it."""
    miss_weight: Amount = 0.3
    """A frame in which it is unseen counts this much against it, up to as many as it has rows."""
    least_support: Amount = 2.5
    """What the rows of a track must add up to."""
    still_score: Share = 0.75
    """A track that never stirs is a spot, if its score is under this share of that of those that
    roam. A user's detections never are."""
    keep_all: bool = False
    """Whether every detection keeps its row and its box, as a user's own masks do."""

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
    boxes' sides over a frame more. At 0, boxes are the masks' own."""
    box_noise: Positive = 0.25
    """A centre that is further than this from a smooth path is left where it is."""
    longest_smoothing: Annotated[float, (0, 100)] = 3.0
    """The most frames over which centres are smoothed."""
