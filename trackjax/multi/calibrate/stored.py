"""Surveying a file once: the plan is kept in the cache until the file or the settings change."""

import dataclasses
import io
import json
from collections.abc import Callable
from typing import Any

import cv2
import jax
import numpy as np
import pandas as pd

from trackjax.io.frames import FrameSource
from trackjax.multi.background import Background
from trackjax.multi.calibrate.plan import Plan
from trackjax.multi.scene import Scene, Sizes
from trackjax.multi.settings import Spec
from trackjax.runner import cache

_ADJUSTED = ("slots", "cell", "moving_camera")


def remember_plan(source: FrameSource, spec: Spec, key: Any, survey: Callable[[], Plan]) -> Plan:
    """`survey()`, which must depend only on the source, `spec` and `key`."""
    if not (cache.is_enabled() and source.files):
        return survey()
    stamps = [(path.absolute(), (s := path.stat()).st_size, s.st_mtime_ns) for path in source.files]
    given = [getattr(spec, name) for name in _ADJUSTED]
    key = stamps, source.fingerprint(), source.fps, given, key, cv2.__version__
    with np.load(io.BytesIO(cache.remember(key, lambda: _pack(survey())))) as stored:
        scale, blur, adjusted = json.loads(stored["plain"].item())
        leaves = (jax.device_put(stored[name]) for name in stored.files if name.startswith("arr_"))
        sizes = Sizes(*(next(leaves) for _ in Sizes._fields))
        scene = Scene(sizes, *(next(leaves) for _ in Scene._fields[1:]))
        spec = dataclasses.replace(spec, **adjusted)
        return Plan(scale, blur, spec, scene, Background(*leaves), pd.DataFrame(stored["blobs"]))


def _pack(plan: Plan) -> bytes:
    adjusted = {name: getattr(plan.spec, name) for name in _ADJUSTED}
    plain = json.dumps([plan.scale, plan.blur, adjusted], default=np.generic.item)
    arrays = jax.tree.leaves((plan.scene, plan.background))
    blobs = plan.blobs.astype(float).to_records(index=False)
    np.savez(file := io.BytesIO(), *arrays, plain=plain, blobs=blobs)
    return file.getvalue()
