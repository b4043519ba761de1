"""The peer that needs no detector: OpenCV's MOG2 for blobs, and ByteTrack to link them.

It needs `pip install trackers==2.6.1 absl-py`, in an environment of its own because that brings
another OpenCV. It reads DATA/<sequence>/video.mp4 or one video, writes DIR/<sequence>.txt, and
prints its speed as JSON.

Example: python experiments/mog2_peer.py data/mot --out=out/peer --shadows=PETS09-S2L1
"""

import json
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import supervision
import trackers
from absl import app, flags
from peak_memory import peak_mb

_OUT = flags.DEFINE_string("out", None, "The folder for the results.", required=True)
_SHADOWS = flags.DEFINE_list("shadows", [], "Sequences in which MOG2 is to remove shadows.")
_LEAST_SHARE = 0.0005


def rows(video: Path, shadows: bool) -> Iterator[list[float]]:
    """MOTChallenge rows for one video."""
    capture = cv2.VideoCapture(str(video))
    model = cv2.createBackgroundSubtractorMOG2(detectShadows=shadows)
    linker = trackers.ByteTrackTracker(frame_rate=capture.get(cv2.CAP_PROP_FPS))
    model.apply(capture.read()[1])
    frame = 1
    while (image := capture.read()[1]) is not None:
        frame += 1
        mask = cv2.compare(model.apply(image), np.array(255.0), cv2.CMP_EQ)
        for operation, side in [(cv2.MORPH_OPEN, 3), (cv2.MORPH_CLOSE, 9)]:
            disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))
            mask = cv2.morphologyEx(mask, operation, disc)
        blobs = cv2.connectedComponentsWithStats(mask)[2][1:]
        corners = supervision.xywh_to_xyxy(blobs[blobs[:, 4] >= _LEAST_SHARE * mask.size, :4] * 1.0)
        tracked = linker.update(supervision.Detections(corners, confidence=np.ones(len(corners))))
        for (left, top, right, bottom), _, _, _, identity, _ in tracked:
            if identity >= 0:
                box = [left + 1, top + 1, right - left, bottom - top]
                yield [frame, identity + 1, *box, 1, -1, -1, -1]


def main(argv: list[str]) -> None:
    if len(argv) != 2:
        raise app.UsageError("give one video, or one folder of sequences")
    data, out = Path(argv[1]), Path(_OUT.value)
    out.mkdir(parents=True, exist_ok=True)
    frames, start = 0.0, time.perf_counter()
    for video in [data] if data.is_file() else sorted(data.glob("*/video.mp4")):
        name = video.parent.name
        np.savetxt(out / f"{name}.txt", list(rows(video, name in _SHADOWS.value)), "%g", ",")
        frames += cv2.VideoCapture(str(video)).get(cv2.CAP_PROP_FRAME_COUNT)
    seconds = time.perf_counter() - start
    figures = {"frames_per_second": frames / seconds, "whole_seconds": seconds}
    print(json.dumps(figures | {"peak_mb": peak_mb()}))


if __name__ == "__main__":
    app.run(main)
