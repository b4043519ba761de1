"""Running one command as several processes, of which only the first touches the results."""

import json
import os
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from trackjax.errors import InputError

AXIS = "devices"


def join() -> None:
    """Joins the other processes of this job, if the environment says that there are any.

    It must come before anything else that uses a device. docs/sweeps.md lists the variables.
    """
    address = os.environ.get("TRACKJAX_COORDINATOR")
    if jax.distributed.is_initialized():
        return
    if address == "auto" or (not address and os.environ.get("SLURM_STEP_NUM_TASKS", "1") != "1"):
        jax.distributed.initialize()
    elif address:
        count, index = (os.environ.get(f"TRACKJAX_{n}", "") for n in ("PROCESSES", "PROCESS_ID"))
        if not (count.isdecimal() and index.isdecimal() and int(index) < int(count)):
            raise InputError(
                "TRACKJAX_COORDINATOR needs TRACKJAX_PROCESSES, and a TRACKJAX_PROCESS_ID below it"
            )
        # JAX would otherwise listen on every interface, whatever the address.
        jax.distributed.initialize(
            address,
            int(count),
            int(index),
            cluster_detection_method="deactivate",
            coordinator_bind_address=address,
        )


def is_first() -> bool:
    return jax.process_index() == 0


def on_first(work: Callable[[], Any]) -> Any:
    """Does `work` in the first process. All wait, then get its JSON result or stop on its error."""
    if jax.process_count() == 1:
        return work()
    message: dict[str, Any] = {}
    if is_first():
        try:
            message["result"] = work()
        except (InputError, OSError) as error:
            message["error"] = str(error)
    data = np.frombuffer(json.dumps(message).encode(), np.uint8)
    length = int(multihost_utils.broadcast_one_to_all(np.int32(len(data))))
    shared = multihost_utils.broadcast_one_to_all(np.resize(data, length))
    message = json.loads(np.asarray(shared, np.uint8).tobytes())
    if "error" in message:
        raise InputError(message["error"])
    return message["result"]


def all_devices() -> Mesh:
    """Every device of every process, along `AXIS`."""
    return jax.make_mesh((jax.device_count(),), (AXIS,), (AxisType.Auto,))


def place(array: Any, mesh: Mesh, split: bool) -> jax.Array:
    """An array that every process holds, on each device whole, or split along its first axis."""
    array = np.asarray(array)
    sharding = NamedSharding(mesh, PartitionSpec(AXIS) if split else PartitionSpec())
    return jax.make_array_from_callback(array.shape, sharding, array.__getitem__)


def fetch(tree: Any) -> Any:
    """Arrays from the devices, whole, in every process."""
    if all(getattr(leaf, "is_fully_addressable", True) for leaf in jax.tree.leaves(tree)):
        return jax.device_get(tree)
    return multihost_utils.process_allgather(tree, tiled=True)
