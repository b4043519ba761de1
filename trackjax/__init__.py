"""Visual tracking in JAX that needs no detector and no labels.

Names are imported when first used, so that importing this package is quick and starts nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

from trackjax.errors import InputError

if TYPE_CHECKING:
    from trackjax.frame import make_frame
    from trackjax.runs.cache import enable_cache
    from trackjax.runs.follow import follow
    from trackjax.runs.follower import Follower
    from trackjax.runs.sweep.run import sweep
    from trackjax.runs.track import presets as tracker
    from trackjax.runs.track.library import Tracks, track, track_live

__all__ = [
    "Follower",
    "InputError",
    "Tracks",
    "enable_cache",
    "follow",
    "make_frame",
    "sweep",
    "track",
    "track_live",
    "tracker",
]

_HOMES = {
    "enable_cache": "trackjax.runs.cache",
    "follow": "trackjax.runs.follow",
    "Follower": "trackjax.runs.follower",
    "make_frame": "trackjax.frame",
    "sweep": "trackjax.runs.sweep.run",
    "Tracks": "trackjax.runs.track.library",
    "track": "trackjax.runs.track.library",
    "track_live": "trackjax.runs.track.library",
}
_MODULES = {"tracker": "trackjax.runs.track.presets"}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(_MODULES[name])
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'trackjax' has no attribute {name!r}")
