"""Keeping compiled programs on disk, in JAX's own cache, so that a second run starts sooner."""

import contextlib
import os
import stat
import time
import warnings
from pathlib import Path

import jax
import platformdirs

from trackjax.errors import note

_MOST_BYTES = 1 << 29
_MOST_SECONDS = 30 * 24 * 3600


def enable_cache(folder: str | os.PathLike[str] | None = None) -> Path | None:
    """Turns on JAX's compilation cache for this process, as the commands do themselves.

    The folder is `TRACKJAX_CACHE`, or else the user's usual one. Gives that of the programs,
    if it is trackjax's own and no one else can write to it.
    """
    if not jax.config.values["jax_enable_compilation_cache"]:
        return None
    usual = os.environ.get("TRACKJAX_CACHE") or platformdirs.user_cache_dir("trackjax")
    compiled = Path(folder or usual).expanduser().absolute() / "trackjax-compiled"
    # A cache that cannot be read or written costs time, and nothing else.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
    with contextlib.suppress(OSError):
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        if jax.config.values["jax_compilation_cache_dir"] not in (None, "", str(compiled)):
            return None
        for each in (compiled.parent, compiled):
            each.mkdir(0o700, parents=True, exist_ok=True)
        if os.name == "posix" and (exposed := _open_to_others(compiled)):
            note(
                f"others can write to {exposed}, so no cache is kept; set TRACKJAX_CACHE elsewhere"
            )
            return None
        jax.config.update("jax_compilation_cache_dir", str(compiled))
        _prune(compiled)
        return compiled
    return None


def _open_to_others(folder: Path) -> Path | None:
    """Where another user could plant a program, which this process would then run."""
    own, above = folder.lstat(), folder.parent.stat()
    if own.st_uid != os.getuid() or own.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        return folder
    # A user's first group is usually theirs alone, and a sticky folder lets no one swap ours.
    others = stat.S_IWOTH | (stat.S_IWGRP if above.st_gid != os.getgid() else 0)
    swappable = above.st_mode & others and not above.st_mode & stat.S_ISVTX
    return folder.parent if swappable or above.st_uid not in (0, os.getuid()) else None


def _prune(folder: Path) -> None:
    """JAX can cap its own cache, but a kill between its two writes then stops it for good."""
    total = 0
    for entry in sorted(filter(Path.is_file, folder.iterdir()), key=os.path.getmtime, reverse=True):
        total += (status := entry.stat()).st_size
        if total > _MOST_BYTES or status.st_mtime < time.time() - _MOST_SECONDS:
            entry.unlink()
