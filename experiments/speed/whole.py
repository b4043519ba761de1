"""Whole commands of `track`, with a warm cache: beside their peers, and feature by feature."""

from pathlib import Path

import numpy as np
import pandas as pd

from experiments.speed import footage
from experiments.speed.commands import Clock
from experiments.speed.measuring import Inputs, Rows
from trackjax.multi.detector.files import DETECTOR

_LONG, _SETTINGS = 10_000, 16
_CALLS = {
    "trackjax.track": "trackjax.track(video, detector=detector)",
    "trackjax.track_live": "sum(map(len, trackjax.track_live(video, detector=detector)))",
}
_STREAM = "(frame.image for frame in open_frames(video).read())"
_PREAMBLE = "import sys, trackjax; trackjax.enable_cache(); video, detector = sys.argv[1:]; "
_PREAMBLE += "from trackjax.io.frames import open_frames; "


def long(inputs: Inputs) -> Rows:
    """The scene, repeated. A tenth of it shows how time and memory grow."""
    clock, detector = Clock(inputs.out), _detector(inputs, inputs.folder)
    tenth, video = (footage.repeated(inputs.folder, n, inputs.out) for n in (_LONG // 10, _LONG))
    ours = [clock.run("long --detector", "track", video / "video.mp4", detector)]
    ours += [clock.run("long, learning", "track", video / "video.mp4")]
    short = clock.run("a tenth --detector", "track", tenth / "video.mp4", detector)
    return [*_beside_peers(inputs, "long", video, ours), short]


def detections(inputs: Inputs) -> Rows:
    if not inputs.detected:
        return []
    folder = footage.repeated(inputs.detected, _LONG, inputs.out)
    given = folder / "video.mp4", f"--detections={folder / 'det/det.txt'}"
    ours = Clock(inputs.out).run("long --detections", "track", *given)
    return _beside_peers(inputs, "detections", folder, [ours])


def scenes(inputs: Inputs) -> Rows:
    """Each in a command of its own."""
    rows: Rows = []
    for folder in sorted(inputs.scenes.iterdir()) if inputs.scenes else ():
        clock, divide = Clock(inputs.out), folder.name in inputs.dividing
        given = folder / "video.mp4", _detector(inputs, folder), *["--divide"] * divide
        rows.append(clock.run(folder.name, "track", *given))
        for template in inputs.peers["scenes"][:1]:
            theirs = clock.peer(f"{folder.name} peer", template, folder, divide)
            rows[-1]["peer_seconds"] = theirs["seconds"]
    table = pd.DataFrame(rows)
    if "peer_seconds" in table:
        table.loc[len(table)] = {"command": "total", **table.filter(like="seconds").sum()}
        table["ratio"] = table["peer_seconds"] / table["seconds"]
    return table.to_dict("records")


def sweep(inputs: Inputs) -> Rows:
    """Neither the sweep nor the single run, which is counted for each setting, is scored."""
    clock = Clock(inputs.out)
    given = "track", inputs.folder / "video.mp4", _detector(inputs, inputs.folder)
    gates = ",".join(f"{gate:.2f}" for gate in np.linspace(2.3, 2.9, _SETTINGS))
    swept = clock.run("sweep", "sweep", *given, f"--vary=gate={gates}")
    single = clock.run(inputs.folder.name, *given)
    return [swept | {"ratio": _SETTINGS * single["seconds"] / swept["seconds"]}, single]


def live(inputs: Inputs) -> Rows:
    """`track_live` on a file, and on frames that come one at a time, beside `track --causal`."""
    clock, detector = Clock(inputs.out), detector_of(inputs, inputs.folder)
    video = footage.repeated(inputs.folder, _LONG // 4, inputs.out) / "video.mp4"
    command = clock.run("--causal", "track", video, f"--detector={detector}", "--causal")
    rows = []
    for name, source in {"a file": "video", "a stream": _STREAM}.items():
        code = _PREAMBLE + _CALLS["trackjax.track_live"].replace("video", source)
        row = clock.python(f"track_live on {name}", "-c", code, video, detector)
        rows.append(row | {"ratio": command["seconds"] / row["seconds"]})
    return [*rows, command]


def features(inputs: Inputs) -> Rows:
    """Each interface and output on the scene, on 4K with tiny objects, and on a crowd."""
    clock = Clock(inputs.out)
    rows = [clock.run("demo, cold", "demo", warm=False)]
    for name, video in {
        inputs.folder.name: inputs.folder / "video.mp4",
        "4K": footage.swarm(20, 60, 3840, 2160, inputs.out),
        "crowd": footage.swarm(500, 100, 800, 800, inputs.out),
    }.items():
        rows.append(clock.run(f"{name}, learning", "track", video))
        detector, run = clock.folder(f"{name}, learning") / DETECTOR, clock.folder(name)
        for flags in ([], ["--save_masks"], ["--overlay"]):
            given = video, f"--detector={detector}", *flags
            rows.append(clock.run(" ".join([name, *flags]), "track", *given))
        for call, code in _CALLS.items():
            rows.append(clock.python(f"{name} {call}", "-c", _PREAMBLE + code, video, detector))
        rows.append(clock.trackjax(f"{name} score", "score", run, run / "tracks.txt"))
        rows.append(clock.trackjax(f"{name} review", "review", run, "--overwrite"))
        for layout in ("movement", "ctc"):
            out = f"--out={run}-{layout}" + ".csv" * (layout == "movement")
            given = "export", run, f"--to={layout}", out, "--overwrite"
            rows.append(clock.trackjax(f"{name} export {layout}", *given))
    return rows


def detector_of(inputs: Inputs, sequence: Path) -> Path:
    """A sequence's detector, which is learned unless there is one."""
    clock, name = Clock(inputs.out), f"{sequence.name}, learning"
    if not (path := clock.folder(name) / DETECTOR).exists():
        clock.run(name, "track", sequence / "video.mp4")
    return path


def _detector(inputs: Inputs, sequence: Path) -> str:
    return f"--detector={detector_of(inputs, sequence)}"


def _beside_peers(inputs: Inputs, case: str, sequence: Path, ours: Rows) -> Rows:
    """Each of our speeds as a multiple of each peer's."""
    clock, peers = Clock(inputs.out), enumerate(inputs.peers[case], 1)
    theirs = [clock.peer(f"{case} peer {number}", each, sequence) for number, each in peers]
    for row in ours:
        row |= {f"ratio_{n}": peer["seconds"] / row["seconds"] for n, peer in enumerate(theirs, 1)}
    return ours + theirs
