"""The settings of the look-ahead."""

import dataclasses

from trackjax.settings import Amount, Positive


@dataclasses.dataclass(frozen=True)
class Linking:
    """Times are in seconds, as for the tracker."""

    longest_gap: Amount = 4.0
    """The longest gap that is joined and filled."""
    shortest_track: Amount = 0.8
    """Shorter tracks are dropped, unless they last for a quarter of the video."""
    clear_confidence: Amount = 0.7
    """Tracks are cut into pieces where their confidence falls below this."""
    join_cost: Amount = 4.0
    """The most that a join may cost, in squared deviations of place, size and colour."""
    colour_trust: Amount = 2.0
    """The weight of colour in that cost."""
    tracker_trust: Amount = 1.0
    """How much less a join costs if the tracker made it too."""
    colour_spread: Positive = 0.4
    """How much one object's mean colours differ between pieces, in bins."""
