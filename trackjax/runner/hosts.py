"""Running one command as several processes, which work as one or take a share each."""

import ctypes
import json
import os
import platform
import re
from collections.abc import Callable
from typing import Any

import cv2
import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from trackjax.errors import InputError
from trackjax.io import threads

AXIS = "devices"
_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8
"""glibc's numbers for the options of `mallopt`."""
_LONGEST_SHARE_SECONDS = 30 * 24 * 3600


def join() -> None:
    """Joins the other processes of this job, if the environment says that there are any.

    It must come before anything else that uses a device. docs/guides/sweeps.md lists the variables.
    """
    address = os.environ.get("TRACKJAX_COORDINATOR")
    if jax.distributed.is_initialized():
        return
    if address == "auto" or (not address and _slurm_tasks() > 1):
        jax.distributed.initialize(local_device_ids=_own_gpus())
    elif address:
        index, count = _given_place()
        # JAX would otherwise listen on every interface, whatever the address.
        jax.distributed.initialize(
            address,
            count,
            index,
            cluster_detection_method="deactivate",
            coordinator_bind_address=address,
        )


def take_share() -> slice:
    """This process's part of a list of independent jobs. Like `join`, it must come first."""
    address = os.environ.get("TRACKJAX_COORDINATOR")
    if _slurm_tasks() > 1 and (gpus := _own_gpus()):
        jax.config.update("jax_cuda_visible_devices", ",".join(map(str, gpus)))
    if os.environ.get("TRACKJAX_PROCESSES") or address not in (None, "", "auto"):
        index, count = _given_place()
    elif (count := _slurm_tasks()) > 1:
        index = int(os.environ["SLURM_PROCID"])
    elif address:
        # The first to finish waits for the last, whom JAX would give only five minutes.
        jax.distributed.initialize(shutdown_timeout_seconds=_LONGEST_SHARE_SECONDS)
        index, count = jax.process_index(), jax.process_count()
    else:
        index = 0
    return slice(index, None, count)


def _given_place() -> tuple[int, int]:
    """This process's number and the number of processes, as the user gave them."""
    count = os.environ.get("TRACKJAX_PROCESSES", "")
    index = os.environ.get("TRACKJAX_PROCESS_ID", "0" if count == "1" else "")
    if not (count.isdecimal() and index.isdecimal() and int(index) < int(count)):
        raise InputError("a job needs TRACKJAX_PROCESSES, and a TRACKJAX_PROCESS_ID below it")
    return int(index), int(count)


def _slurm_tasks() -> int:
    return int(os.environ.get("SLURM_STEP_NUM_TASKS", 1))


def _own_gpus() -> list[int] | None:
    """This Slurm task's part of the GPUs that it sees. None leaves the choice to JAX.

    JAX takes the one numbered as the task is, which may not exist, and leaves any others idle.
    """
    env = os.environ
    if chosen := env.get("JAX_LOCAL_DEVICE_IDS"):
        return list(map(int, chosen.split(",")))
    visible = env.get("CUDA_VISIBLE_DEVICES")
    count = len(visible.split(",")) if visible else int(env.get("SLURM_GPUS_ON_NODE", 0))
    if not count or _slurm_tasks() == 1:
        return None
    if "SLURM_GPUS_PER_TASK" in env or "gpu" in env.get("SLURM_TRES_PER_TASK", ""):
        return list(range(count))  # it is shown only its own
    layout = env.get("SLURM_STEP_TASKS_PER_NODE", "")  # such as 4(x2),3
    groups = re.findall(r"(\d+)(?:\(x(\d+)\))?", layout)
    tasks = [int(each) for each, nodes in groups for _ in range(int(nodes or 1))]
    here = tasks[int(env.get("SLURM_NODEID", 0))] if tasks else count
    return list(range(int(env.get("SLURM_LOCALID", 0)) % count, count, here))


def share_memory() -> None:
    """Has JAX take a GPU's memory as it is needed, and not three quarters of it at once."""
    if not {"XLA_PYTHON_CLIENT_MEM_FRACTION", "XLA_CLIENT_MEM_FRACTION"} & os.environ.keys():
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def tune_process(frames_in_parallel: bool = False) -> None:
    """Has glibc reuse frames' buffers, which it would give back and fault in again each time.

    Only its first arena can keep a buffer of over 64 MB, so all threads share that one. With
    `frames_in_parallel` the cores are busy already, so OpenCV gets no threads of its own.
    """
    options = {_MMAP_MAX: 0, _TRIM_THRESHOLD: 512 << 20, _ARENA_MAX: 1}
    if platform.libc_ver()[0] == "glibc":
        for option, value in options.items():
            ctypes.CDLL(None).mallopt(option, value)
    if frames_in_parallel:
        cv2.setNumThreads(1)


def has_spare_cores() -> bool:
    """Whether the host's stages gain from more threads. A tracker keeps a few cores busy itself."""
    return threads.cores() > threads.FEW_CORES or not on_a_cpu()


def on_a_cpu() -> bool:
    return jax.default_backend() == "cpu"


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
