import dataclasses
import os
import shutil
import tempfile
from pathlib import Path

import cv2
import jax
import numpy as np
import pytest
from hypothesis import settings

import trackjax
from trackjax.interface import LEAN
from trackjax.presets import TRACKERS

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.register_profile("long", deadline=None, max_examples=1000, database=None)
settings.load_profile("seeded")

QUICK_COMPILE = "--xla_backend_optimization_level=1"
QUICK_COMPILE += " --xla_cpu_use_fusion_emitters=false" if LEAN else ""
SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


def pytest_configure(config):
    """Compiling takes most of the time, so processes share a fresh cache and optimise less."""
    if not hasattr(config, "workerinput"):
        os.environ["TRACKJAX_CACHE"] = folder = tempfile.mkdtemp()
        config.add_cleanup(lambda: shutil.rmtree(folder))
        os.environ.setdefault("XLA_FLAGS", QUICK_COMPILE)
    trackjax.enable_cache()


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real recordings beside the checkout."""
    if not SHARED_DATA.is_dir():
        pytest.skip("needs the real recordings in ../shared/data")
    return SHARED_DATA


@pytest.fixture
def full_precision():
    """Products in float32, as an oracle's tolerance assumes. Accelerators round them by default."""
    with jax.default_matmul_precision("highest"):
        yield


@pytest.fixture
def quick_learning(monkeypatch):
    """Makes the default `track` keep its pre-trained detector, and take blobs for examples."""
    default = TRACKERS["track", "default"]
    spec = dataclasses.replace(default.spec, outlines="blobs", steps=0)
    monkeypatch.setitem(TRACKERS, ("track", "default"), dataclasses.replace(default, spec=spec))


@pytest.fixture
def camera(monkeypatch, tmp_path):
    """A stand-in for camera 0, which gives `images` in BGR and then stops."""

    class Camera:
        images, stamps, released = [np.full((8, 8, 3), (1, 2, 3), np.uint8)] * 4, [0] * 4, False

        def __init__(self, number):
            self.number, self.taken = number, 0

        def isOpened(self):
            return self.number == 0

        def get(self, what):
            return 10 if what == cv2.CAP_PROP_FPS else self.stamps[self.taken - 1]

        def read(self):
            self.taken += 1
            image = self.images[self.taken - 1] if self.taken <= len(self.images) else None
            return image is not None, image

        def release(self):
            Camera.released = True

    monkeypatch.setattr(cv2, "VideoCapture", Camera)
    monkeypatch.chdir(tmp_path)
    return Camera
