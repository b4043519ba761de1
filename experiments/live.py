"""Tracks a camera's frames as they come, with either tracker. A video file can stand in for it.

./launch.sh experiments/live.py 0                                 # everything, on the first camera
./launch.sh experiments/live.py video.mp4 --box=120,80,40,90      # one target
"""

from collections.abc import Iterator

import cv2
import numpy as np
from absl import app, flags

import trackjax

BOX = flags.DEFINE_list("box", None, "X,Y,W,H of one target to follow.")
DETECTOR = flags.DEFINE_string("detector", None, "An earlier run's, so that tracks start at once.")


def main(argv: list[str]) -> None:
    if len(argv) != 2:
        raise app.UsageError("give a camera's number, or a video")
    camera = cv2.VideoCapture(int(argv[1])) if argv[1].isdigit() else cv2.VideoCapture(argv[1])
    if not camera.isOpened():
        raise app.UsageError(f"cannot open {argv[1]}")

    def frames() -> Iterator[np.ndarray]:
        while (frame := camera.read()[1]) is not None:
            yield frame

    trackjax.enable_cache()
    if BOX.value:
        follower = trackjax.Follower()  # takes BGR, as OpenCV gives it
        follower.init(next(frames()), BOX.value)
        for frame in frames():
            found, box = follower.update(frame)
            print(box if found else "lost", flush=True)
    else:
        rgb = (cv2.cvtColor(frame, cv2.COLOR_BGR2RGB) for frame in frames())
        fps = camera.get(cv2.CAP_PROP_FPS) or None
        for rows in trackjax.track_live(rgb, fps=fps, detector=DETECTOR.value):
            lines = rows[["frame", "id", "cx", "cy"]].to_csv(header=False, index=False)
            print(lines, end="", flush=True)


if __name__ == "__main__":
    app.run(main)
