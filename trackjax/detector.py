"""The detector that the default `track` learns, for those who train it or replace its network.

>>> import jax
>>> from trackjax import detector, tracker
>>> spec, hparams, weights = tracker.load_preset("default", {"outlines": "blobs", "steps": 2})
>>> data = detector.gather(spec, "video.mp4")
>>> learned = detector.learn(spec, hparams, weights, data, jax.random.key(0))
>>> learned.params.keys() == weights.params.keys()
True
"""

from typing import Any

from trackjax.interface import Options
from trackjax.io.frames import Source
from trackjax.multi import calibration
from trackjax.multi.detector.learning import TrainingSet, learn
from trackjax.multi.detector.network import Maps, Weights, to_maps
from trackjax.multi.settings import Spec
from trackjax.runner.setup import open_source

__all__ = ["Maps", "TrainingSet", "Weights", "gather", "learn", "to_maps"]


def gather(spec: Spec, source: Source, **options: Any) -> TrainingSet:
    """Finds a video's examples, on the host, and packs them for `learn`.

    Args:
        spec: Says how many frames are sampled, and what outlines the examples.
        source: A path, an array of frames or an iterable of them.
        options: Keywords of `trackjax.track`, such as `seed`, `frames` or `marks`.
    """
    return calibration.gather(spec, *open_source(source, Options.of("track", **options)))
