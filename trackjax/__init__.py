"""Visual tracking in JAX that needs no detector and no labels.

Names are imported when first used, so that importing this package is quick and starts nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

from trackjax.errors import InputError

if TYPE_CHECKING:
    from trackjax.frame import make_frame
    from trackjax.runner.cache import enable_cache
    from trackjax.runner.follow import follow
    from trackjax.runner.follower import Follower
    from trackjax.runner.track import presets as tracker
    from trackjax.runner.track.library import Tracks, track, track_live
    from trackjax.sweeps.run import sweep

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
    "enable_cache": "trackjax.runner.cache",
    "follow": "trackjax.runner.follow",
    "Follower": "trackjax.runner.follower",
    "make_frame": "trackjax.frame",
    "sweep": "trackjax.sweeps.run",
    "Tracks": "trackjax.runner.track.library",
    "track": "trackjax.runner.track.library",
    "track_live": "trackjax.runner.track.library",
}
_MODULES = {"tracker": "trackjax.runner.track.presets"}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(_MODULES[name])
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'trackjax' has no attribute {name!r}")
