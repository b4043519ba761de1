import os

import jax
import pytest

from trackjax.errors import InputError
from trackjax.runner import hosts

TASK = {"SLURM_STEP_NUM_TASKS": "8", "SLURM_PROCID": "5", "SLURM_NODEID": "1"}


@pytest.fixture
def job(monkeypatch):
    """Sets the environment, and gives what JAX is then asked for, without asking it."""
    asked = {}
    monkeypatch.setattr(jax.distributed, "initialize", lambda **given: asked.update(given))
    monkeypatch.setattr(jax.config, "update", asked.__setitem__)
    return lambda **variables: monkeypatch.setattr(os, "environ", variables) or asked


@pytest.mark.parametrize(
    ("visible", "tasks", "local", "more", "gpus"),
    [
        ("0,1,2,3", "4(x2)", 1, {}, [1]),
        ("0,1,2,3", "1(x8)", 0, {}, [0, 1, 2, 3]),
        ("4,5,6,7", "4,2(x2)", 1, {}, [1, 3]),
        ("0,1", "4(x2)", 3, {}, [1]),
        ("2", "4(x2)", 2, {"SLURM_GPUS_PER_TASK": "1"}, [0]),
        ("2,3", "4(x2)", 1, {"SLURM_TRES_PER_TASK": "cpu=2,gres/gpu=2"}, [0, 1]),
        ("0,1,2,3", "4(x2)", 1, {"JAX_LOCAL_DEVICE_IDS": "3"}, [3]),
    ],
)
def test_a_slurm_task_takes_its_part_of_the_gpus(job, visible, tasks, local, more, gpus):
    node = {"SLURM_STEP_TASKS_PER_NODE": tasks, "SLURM_LOCALID": str(local)}
    asked = job(**TASK, **node, **more, CUDA_VISIBLE_DEVICES=visible)
    assert hosts.take_share() == slice(5, None, 8)
    assert asked == {"jax_cuda_visible_devices": ",".join(map(str, gpus))}
    hosts.join()
    assert asked["local_device_ids"] == gpus


def test_a_share_can_be_given_by_hand(job):
    job(**TASK, TRACKJAX_PROCESSES="3", TRACKJAX_PROCESS_ID="2")
    assert hosts.take_share() == slice(2, None, 3)
    job(**TASK, TRACKJAX_PROCESSES="1")
    assert hosts.take_share() == slice(0, None, 1)
    job(TRACKJAX_PROCESSES="3")
    with pytest.raises(InputError, match="TRACKJAX_PROCESS_ID below it"):
        hosts.take_share()
