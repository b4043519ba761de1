"""Compiling a tracker's steps, or finding them on disk by their source.

JAX's own cache knows a program only once it has been traced, which takes seconds.
"""

import contextlib
import functools
import importlib.metadata
import os
import pickle
import threading
import uuid
from pathlib import Path
from typing import Any

import jax
import numpy as np
from cv2 import getNumberOfCPUs
from jax.experimental import serialize_executable
from jax.stages import Compiled
from jaxlib import xla_client

from trackjax import provenance, settings
from trackjax.io.atomic import replacing

_folder: Path | None = None
_loaded: dict[Path, Compiled] = {}
_locks: dict[Path, threading.Lock] = {}


def keep_in(folder: Path | None) -> None:
    """For a process that runs the package's own code alone: Python's may have been patched."""
    global _folder
    _folder = folder


def build(jitted: Any, step: Any, spec: Any, arguments: tuple, options: Any) -> Compiled:
    """`jitted(step, spec, *arguments)`, compiled for the arguments' shapes."""
    stages = step, *settings.with_stages(spec).values()
    one_cpu = jax.default_backend() == "cpu" and jax.device_count() == 1
    if _folder is None or not one_cpu or provenance.users_code(stages):
        return jitted.lower(step, spec, *arguments).compile(options)
    leaves, structure = jax.tree.flatten(arguments)
    shapes = str(structure), [str(jax.typeof(leaf)) for leaf in leaves]
    program = jitted.__name__, step, type(spec).__module__, spec, shapes, options
    path = _folder / f"{provenance.fingerprint([program, _surroundings()])}-program"
    with _locks.setdefault(path, threading.Lock()):
        if path not in _loaded:
            call = functools.partial(jitted, step, spec)
            _loaded[path] = _load(path) or _compile(call, arguments, options, path)
    return _loaded[path]


def _load(path: Path) -> Compiled | None:
    # JAX finds LAPACK only when it first lowers a call to it. A loaded program's call would crash.
    jax.jit(jax.lax.linalg.cholesky).lower(np.eye(1))
    with contextlib.suppress(Exception):  # a file that is missing or damaged costs only time
        return serialize_executable.deserialize_and_load(*pickle.loads(path.read_bytes()))
    return None


def _compile(call: Any, arguments: tuple, options: Any, path: Path) -> Compiled:
    # Under a new name, since a program that comes from JAX's cache is stored without its kernels.
    call.__name__ = f"program_{uuid.uuid4().hex}"
    compiled = jax.jit(call).lower(*arguments).compile(options)
    with contextlib.suppress(Exception), replacing(path) as draft:
        draft.write_bytes(pickle.dumps(serialize_executable.serialize(compiled)))
    return compiled


@functools.cache
def _surroundings() -> str:
    """All else that decides what is compiled."""
    versions = list(map(importlib.metadata.version, ["jax", "jaxlib", "flax", "optax", "numpy"]))
    chosen = sorted(jax.config.values.items()), os.environ.get("XLA_FLAGS")
    # XLA would load a program that was built for another processor. This is the guard of JAX's
    # own cache, and covers the processor's model and each of its instruction sets.
    processor = xla_client.get_topology_for_devices(jax.devices()).fingerprint()
    machine = processor, getNumberOfCPUs()
    return str([provenance.CODE, versions, chosen, machine])
