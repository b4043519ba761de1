"""A synthetic scene, its truth, and its files."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from jaxtyping import Float

from trackjax.io.atomic import replacing
from trackjax.io.runs.encoding import write_video
from trackjax.io.runs.results import append_mot

Poses = Float[np.ndarray, "objects 3"]
"""Each object's x, y and heading, in radians from +x towards +y."""


@dataclass(frozen=True)
class Scene:
    """Objects that move before a fixed camera. Its pictures and truth come from the same poses."""

    name: str
    width: int
    height: int
    fps: float
    length: int
    labels: list[str]
    """Each object's kind. Its identity is its place in this list, from 1."""
    sizes: Float[np.ndarray, "objects 2"]
    """Each object's extent along its heading and across it, in pixels."""
    motion: Callable[[], Iterator[Poses]]
    """Starts the poses again from frame 0."""
    paint: Callable[[int, Poses], np.ndarray]
    """A frame's clean float32 picture, grey or RGB, from its index and poses."""
    noise: float
    """The sensor noise's standard deviation, in grey levels."""
    seed: int

    def frames(self) -> Iterator[np.ndarray]:
        """RGB uint8 images, rendered one at a time. Every call gives the same ones."""
        random = np.random.default_rng([self.seed, 1])
        # Fresh noise would cost more than the picture, so frames take it from one long strip.
        # Signs from another place keep one frame's noise from being a shifted copy of another's.
        spare = 2**20
        strip = self.noise * random.standard_normal(3 * self.height * self.width + spare, "float32")
        signs = np.sign(strip[::-1])
        for index, poses in enumerate(itertools.islice(self.motion(), self.length)):
            clean = self.paint(index, poses)
            sizes, turns = (each[random.integers(spare) :][: clean.size] for each in (strip, signs))
            noise = (sizes * turns).reshape(clean.shape)
            image = cv2.add(clean, noise, dtype=cv2.CV_8U)
            yield image if image.ndim == 3 else cv2.cvtColor(image, cv2.COLOR_GRAY2RGB)

    def truth(self) -> pd.DataFrame:
        """An oriented box for each object in each frame in which its centre is in the picture."""
        shape = np.dtype((float, (len(self.labels), 3)))
        x, y, heading = np.fromiter(self.motion(), shape, self.length).transpose(2, 0, 1)
        inside = (x >= 0) & (x < self.width) & (y >= 0) & (y < self.height)
        frame, which = np.nonzero(inside)
        turns, angle = np.divmod(np.degrees(heading[inside]) + 45, 90)
        across = turns.astype(int) % 2
        return pd.DataFrame(
            {
                "frame": frame,
                "id": which + 1,
                "cx": x[inside],
                "cy": y[inside],
                "width": self.sizes[which, across],
                "height": self.sizes[which, 1 - across],
                "angle_deg": angle - 45,
                "label": np.array(self.labels, object)[which],
            }
        )


def write_scene(scene: Scene, folder: Path) -> None:
    """Writes a MOTChallenge sequence: `video.mp4`, `gt/gt.txt` and `seqinfo.ini`.

    Boxes are made upright in the same way as a run's `tracks.txt`.
    """
    write_video(folder / "video.mp4", scene.frames(), scene.fps, crf=16)
    with replacing(folder / "gt" / "gt.txt") as draft:
        append_mot(draft, scene.truth().assign(confidence=1))
    with replacing(folder / "seqinfo.ini") as draft:
        draft.write_text(
            f"[Sequence]\nname=synthetic-{scene.name}\nframeRate={scene.fps:g}\n"
            f"seqLength={scene.length}\nimWidth={scene.width}\nimHeight={scene.height}\n"
        )


def mottle(random: np.random.Generator, height: int, width: int, grain: float) -> np.ndarray:
    """A smooth float32 texture of deviation 1, with blotches about `grain` pixels across."""
    coarse = random.standard_normal((int(height / grain) + 2, int(width / grain) + 2), "float32")
    texture = cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)
    return (texture - texture.mean()) / texture.std()
