"""Times one tracker in a live loop over OTB-style sequences, for follow_benchmark.py.

It needs only OpenCV, so that a peer's process loads nothing else.

python follow_live.py nano|vit|trackjax MODELS < jobs.json > results.json
"""

import json
import sys
import time
from collections.abc import Iterator
from typing import Any

import cv2


def create(name: str) -> Any:
    if name == "trackjax":
        import trackjax

        return trackjax.Follower()
    return create_peer(name, sys.argv[2])


def create_peer(name: str, models: str) -> Any:
    """OpenCV's "nano" or "vit" tracker, with the networks in this folder."""
    if name == "vit":
        (vit := cv2.TrackerVit.Params()).net = f"{models}/vittrack.onnx"
        return cv2.TrackerVit.create(vit)
    params = cv2.TrackerNano.Params()
    params.backbone = f"{models}/nanotrack_backbone.onnx"
    params.neckhead = f"{models}/nanotrack_head.onnx"
    return cv2.TrackerNano.create(params)


def read(frames: str | list[str]) -> Iterator[Any]:
    if isinstance(frames, list):
        yield from map(cv2.imread, frames)
        return
    video = cv2.VideoCapture(frames)
    while (frame := video.read()[1]) is not None:
        yield frame


def run(name: str, frames: str | list[str], box: list[float]) -> dict[str, Any]:
    """Boxes and times. The total includes decoding and the first frame's training."""
    tracker, first = create(name), tuple(map(round, box))
    began = time.perf_counter()
    tracker.init(next(read(frames)), first)  # compiles, which is timed apart
    warm_up, began = time.perf_counter() - began, time.perf_counter()
    images, boxes, updates = read(frames), [box], []
    tracker.init(next(images), first)
    for image in images:
        before = time.perf_counter()
        found, estimate = tracker.update(image)
        updates.append(time.perf_counter() - before)
        boxes.append(list(estimate) if found else boxes[-1])
    seconds = time.perf_counter() - began
    return {"boxes": boxes, "updates": updates, "seconds": seconds, "warm_up": warm_up}


if __name__ == "__main__":
    from peak_memory import peak_mb  # beside this file, which is run as a script

    runs = [run(sys.argv[1], **job) for job in json.load(sys.stdin)]
    json.dump({"runs": runs, "peak_mb": peak_mb()}, sys.stdout)
