"""Keeping compiled programs on disk, in JAX's own cache, so that a second run starts sooner."""

import contextlib
import os
import time
import warnings
from pathlib import Path

import jax
import platformdirs

_MOST_BYTES = 1 << 29
_MOST_SECONDS = 30 * 24 * 3600


def enable_cache(folder: str | os.PathLike[str] | None = None) -> None:
    """Turns on JAX's compilation cache for this process, as the commands do themselves.

    The folder is `TRACKJAX_CACHE`, or else the user's usual one.
    """
    if not jax.config.values["jax_enable_compilation_cache"]:
        return
    usual = os.environ.get("TRACKJAX_CACHE") or platformdirs.user_cache_dir("trackjax")
    compiled = Path(folder or usual).expanduser().absolute() / "trackjax-compiled"
    # A cache that cannot be read or written costs time, and nothing else.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
    with contextlib.suppress(OSError):
        compiled.mkdir(0o700, parents=True, exist_ok=True)
        if not jax.config.values["jax_compilation_cache_dir"]:
            jax.config.update("jax_compilation_cache_dir", str(compiled))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        _prune(compiled)


def _prune(folder: Path) -> None:
    """JAX can cap its own cache, but a kill between its two writes then stops it for good."""
    total = 0
    for entry in sorted(folder.iterdir(), key=os.path.getmtime, reverse=True):
        total += (status := entry.stat()).st_size
        if total > _MOST_BYTES or status.st_mtime < time.time() - _MOST_SECONDS:
            entry.unlink()
