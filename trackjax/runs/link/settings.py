"""The settings of the look-ahead."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Linking:
    """Times are in seconds, as for the tracker."""

    longest_gap: float = 4.0
    """The longest gap that is joined and filled."""
    shortest_track: float = 0.8
    """Shorter tracks are dropped, unless they last for a quarter of the video."""
    clear_confidence: float = 0.4
    """A piece of track starts and ends at rows of at least this confidence."""
    join_cost: float = 3.0
    """The most that a join may cost, in squared deviations of place, size and colour."""
    colour_spread: float = 0.6
    """How much one object's mean colours differ between pieces, in bins."""
