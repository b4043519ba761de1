"""Keeping traced and compiled programs on disk, so that a second run starts at once."""

import contextlib
import functools
import hashlib
import importlib.metadata
import os
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import platformdirs

from trackjax import settings
from trackjax.io.atomic import replacing

_PREPARED, _COMPILED = "trackjax-prepared", "trackjax-compiled"
_MOST_BYTES = 1 << 29
_MOST_SECONDS = 30 * 24 * 3600
_DIGEST_BYTES = hashlib.sha256().digest_size

_folder: Path | None = None


def enable_cache(folder: str | os.PathLike[str] | None = None) -> None:
    """Turns on JAX's compilation cache, and ours of traced steps and surveys, for this process.

    The commands do this themselves. The folder is `TRACKJAX_CACHE`, or else the user's usual one.
    """
    global _folder
    if not jax.config.values["jax_enable_compilation_cache"]:
        return
    usual = os.environ.get("TRACKJAX_CACHE") or platformdirs.user_cache_dir("trackjax")
    root = Path(folder or usual).expanduser().absolute()
    # A cache that cannot be read or written costs time, and nothing else.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
    with contextlib.suppress(OSError):
        for name in (_PREPARED, _COMPILED):
            # Private, since a survey holds a picture of the scene.
            (root / name).mkdir(0o700, parents=True, exist_ok=True)
        _folder = root / _PREPARED
        if not jax.config.values["jax_compilation_cache_dir"]:
            jax.config.update("jax_compilation_cache_dir", str(root / _COMPILED))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        _prune(root / _COMPILED)


def is_enabled() -> bool:
    return _folder is not None


def remember(key: Any, make: Callable[[], bytes]) -> bytes:
    """What `make` gave for a key with this `repr`, under this very code, or else gives now."""
    assert _folder is not None
    path = _folder / hashlib.sha256(_code_digest() + repr(key).encode()).hexdigest()
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if hashlib.sha256(data := stored[_DIGEST_BYTES:]).digest() == stored[:_DIGEST_BYTES]:
            path.touch()
            return data
    data = bytes(make())
    with contextlib.suppress(OSError):
        with replacing(path) as draft:
            draft.write_bytes(hashlib.sha256(data).digest() + data)
        _prune(_folder)
    return data


def traced(jitted: Any, static: tuple[Any, ...], *arguments: Any) -> Callable[..., Any] | None:
    """A jitted function of `arguments`, whose trace of `jitted` comes from disk if it is there.

    It is None if the cache is off, or if `static` holds code that is not trackjax's own.
    """
    if _folder is None or (names := _name(static)) is None:
        return None
    leaves, tree = jax.tree.flatten(arguments)
    shapes = tuple(jax.ShapeDtypeStruct(each.shape, each.dtype) for each in map(jax.typeof, leaves))
    return _restore(jitted, static, names, tree, shapes, _folder)


def call(jitted: Any, spec: Any, *arguments: Any) -> Any:
    """`jitted(spec, *arguments)`, without tracing it if an earlier run did."""
    return (traced(jitted, (spec,), *arguments) or functools.partial(jitted, spec))(*arguments)


def _prune(folder: Path) -> None:
    """JAX can cap its own cache, but a kill between its two writes then stops it for good."""
    total = 0
    for entry in sorted(folder.iterdir(), key=os.path.getmtime, reverse=True):
        total += (status := entry.stat()).st_size
        if total > _MOST_BYTES or status.st_mtime < time.time() - _MOST_SECONDS:
            entry.unlink()


@functools.lru_cache(32)
def _restore(jitted: Any, static: Any, names: str, tree: Any, shapes: Any, _: Path) -> Any:
    for name, module in list(sys.modules.items()):
        for kind in vars(module).values() if name.startswith("trackjax.") else ():
            if isinstance(kind, type) and hasattr(kind, "_fields") and kind.__module__ == name:
                _register(kind)

    def export() -> Any:
        arguments = jax.tree.unflatten(tree, shapes)
        return jax.export.export(jitted)(*static, *arguments).serialize()

    options = ("jax_enable_x64", "jax_default_matmul_precision", "jax_default_prng_impl")
    context = jax.default_backend(), [jax.config.values[name] for name in options]
    key = jitted.__module__, jitted.__name__, names, str(tree), shapes, context
    return jax.jit(jax.export.deserialize(bytearray(remember(key, export))).call)


@functools.cache
def _register(kind: type) -> None:
    name = f"{kind.__module__}.{kind.__name__}"
    jax.export.register_namedtuple_serialization(kind, serialized_name=name)


def _name(value: Any) -> str | None:
    """Text that tells a static argument from any other, in any process."""
    if isinstance(value, bool | int | float | str):
        return repr(value)
    if hasattr(value, "__qualname__"):
        ours = str(value.__module__).startswith("trackjax.")
        return f"{value.__module__}.{value.__qualname__}" if ours else None
    if isinstance(value, tuple):
        parts = list(value)
    elif type(value).__name__ == "Spec":
        parts = [type(value), *settings.with_stages(value).values()]
    else:
        return None
    names = list(map(_name, parts))
    return None if None in names else repr(names)


@functools.cache
def _code_digest() -> bytes:
    packages = ("jax", "jaxlib", "flax", "optax", "numpy", "av")
    hasher = hashlib.sha256(repr(list(map(importlib.metadata.version, packages))).encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        hasher.update(path.read_bytes())
    return hasher.digest()
