"""Starting trackjax as a job of two processes on this machine."""

import os
import socket
import subprocess


def run_as_two_processes(commands):
    """What each of two commands printed, joined over loopback."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = "{}:{}".format(*probe.getsockname())
    job = {"TRACKJAX_COORDINATOR": address, "TRACKJAX_PROCESSES": "2", "JAX_PLATFORMS": "cpu"}
    processes = [
        subprocess.Popen(
            command,
            env=os.environ | job | {"TRACKJAX_PROCESS_ID": str(index)},
            stdout=subprocess.PIPE,
            text=True,
        )
        for index, command in enumerate(commands)
    ]
    try:
        printed = [process.communicate(timeout=300)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0, 0]
    return printed
