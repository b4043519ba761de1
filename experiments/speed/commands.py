"""Timing a whole process, from its start to its exit."""

import json
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

Figures = dict[str, Any]


class Clock:
    """Times commands, and keeps each one's figures, so that a rerun does only the missing."""

    def __init__(self, out: Path) -> None:
        self.out, self._cache = out, out / "cache"

    def trackjax(self, name: str, *arguments: Any, warm: bool = True) -> Figures:
        """With its steady speed, if it makes a run in the `folder` of that name."""
        figures = self.python(name, "-m", "trackjax", *arguments, warm=warm)
        if (record := self.folder(name) / "run.json").exists():
            facts = json.loads(record.read_bytes())
            figures["steady_frames_per_s"] = facts.get("frames_per_second")
        return figures

    def run(self, name: str, *arguments: Any, warm: bool = True) -> Figures:
        """The same for a command that takes `--out`."""
        out = f"--out={self.folder(name)}", "--overwrite"
        return self.trackjax(name, *arguments, *out, warm=warm)

    def python(self, name: str, *arguments: Any, warm: bool = True) -> Figures:
        return self._time(name, [sys.executable, *map(str, arguments)], warm)

    def peer(self, name: str, template: str, sequence: Path, divide: bool = False) -> Figures:
        """A command in which {sequence}, {out} and {divide} are filled in."""
        given = {"sequence": sequence, "out": self.folder(name), "divide": "--divide" * divide}
        words = (word.format(**given) for word in shlex.split(template))
        return self._time(name, list(filter(None, words)), warm=True)

    def folder(self, name: str) -> Path:
        return self.out / "runs" / "-".join(name.replace("--", "").split())

    def _time(self, name: str, command: list[str], warm: bool) -> Figures:
        kept = self.folder(name).with_name(f"{self.folder(name).name}.json")
        kept.parent.mkdir(parents=True, exist_ok=True)
        cache = self._cache if warm else self.out / f"cache-{time.time_ns()}"
        while not kept.exists():
            before, start = set(cache.rglob("*")), time.perf_counter()
            environment = os.environ | {"TRACKJAX_CACHE": str(cache)}
            process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
            if status:
                sys.exit(f"failed: {shlex.join(command)}")
            if not warm or set(cache.rglob("*")) <= before:  # or else it compiled something
                kept.write_text(json.dumps({"seconds": seconds, "peak_mb": usage.ru_maxrss >> 10}))
        return {"command": name} | json.loads(kept.read_bytes())
