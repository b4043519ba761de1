"""Visual tracking in JAX that needs no labels and no ready-made detector.

Names are imported when first used, so that importing this package is quick and starts nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

from trackjax import provenance as provenance  # now, before any source file can be edited
from trackjax.errors import InputError

if TYPE_CHECKING:
    from trackjax import detector, tracker
    from trackjax.frame import make_frame
    from trackjax.presets.weights import load_weights, save_weights
    from trackjax.runner.cache import enable_cache
    from trackjax.runner.follower import Follower
    from trackjax.runner.library import follow, score, track, track_live
    from trackjax.runner.tracks import Tracks
    from trackjax.sweeps.run import sweep

__all__ = [
    "Follower",
    "InputError",
    "Tracks",
    "detector",
    "enable_cache",
    "follow",
    "load_weights",
    "make_frame",
    "save_weights",
    "score",
    "sweep",
    "track",
    "track_live",
    "tracker",
]

_HOMES = {
    "enable_cache": "runner.cache",
    "Follower": "runner.follower",
    "make_frame": "frame",
    "sweep": "sweeps.run",
    "Tracks": "runner.tracks",
    **dict.fromkeys(["load_weights", "save_weights"], "presets.weights"),
    **dict.fromkeys(["follow", "score", "track", "track_live"], "runner.library"),
}


def __getattr__(name: str) -> Any:
    if name in ("detector", "tracker"):
        return importlib.import_module(f"trackjax.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"trackjax.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'trackjax' has no attribute {name!r}")
