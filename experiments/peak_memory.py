"""A process's own peak memory, for the peers' environment too."""

import re
from pathlib import Path


def peak_mb() -> float:
    """As Linux reports it. `ru_maxrss` would count the process that started this one."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024
