"""Long and large inputs for the benchmark. Each is made once."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from trackjax.io.runs.encoding import write_video
from trackjax.io.scenes import swarm_scene


def repeated(sequence: Path, frames: int, out: Path) -> Path:
    """A MOTChallenge sequence played over and over, with its detections, and no new encoding."""
    if (folder := out / f"{sequence.name}-{frames}").exists():
        return folder
    (folder / "det").mkdir(parents=True)
    with av.open(sequence / "video.mp4") as source, av.open(folder / "video.mp4", "w") as target:
        packets = [packet for packet in source.demux(video=0) if packet.size]
        stream = target.add_stream_from_template(source.streams.video[0])
        span = sum(packet.duration or 0 for packet in packets)
        for index in range(frames):
            turn, place = divmod(index, len(packets))
            old, new = packets[place], av.Packet(bytes(packets[place]))
            new.pts, new.dts = ((each or 0) + turn * span for each in (old.pts, old.dts))
            new.stream, new.time_base = stream, old.time_base or Fraction(1)
            new.duration, new.is_keyframe = old.duration, old.is_keyframe
            target.mux(new)
    rows = np.loadtxt(sequence / "det/det.txt", delimiter=",")
    later = np.eye(rows.shape[1])[0] * len(packets)
    rows = np.concatenate([rows + turn * later for turn in range(frames // len(packets) + 1)])
    np.savetxt(folder / "det/det.txt", rows[rows[:, 0] <= frames], "%g", ",")
    return folder


def swarm(animals: int, frames: int, width: int, height: int, out: Path) -> Path:
    """A synthetic video of animals of 12x5 px, whose square arena is in the middle."""
    if not (path := out / f"swarm-{animals}-{frames}-{width}x{height}.mp4").exists():
        scene, margins = swarm_scene(animals, frames, height), [(width - height) // 2] * 2
        images = (np.pad(each, [(0, 0), margins, (0, 0)], "edge") for each in scene.frames())
        write_video(path, images, scene.fps)
    return path
