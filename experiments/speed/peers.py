"""The paper presets and the CRBM beside their peers. Speeds leave out compilation."""

import functools
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import jax
import numpy as np

import trackjax
from experiments.peak_memory import peak_mb
from experiments.speed.measuring import Inputs, Rows, calibrated, seconds
from tests.reference import cactus as cactus_reference
from tests.reference import crbm as crbm_reference
from trackjax.filters import crbm
from trackjax.gated.settings import Spec
from trackjax.io.annotations import read_target_boxes
from trackjax.io.checks import open_sequence
from trackjax.io.runs.encoding import write_video
from trackjax.io.weights.vggm import SHIPPED, load_vggm
from trackjax.runner.stream import as_arrays, scan
from trackjax.training.learn_filters import gather_patches

_EXPERIMENTS = Path(__file__).parents[1]
_ROUNDS = 3
"""The two take turns this many times, so that a noisy machine slows both."""


def track_paper(inputs: Inputs) -> Rows:
    """At 960x540 with 112 SEFs. Both decode the same H.264 file."""
    preset = trackjax.tracker.load_preset("paper")
    with tempfile.TemporaryDirectory() as folder:
        write_video(path := Path(folder) / "video.mp4", inputs.paper_frames(220), 25)
        run = calibrated("track", path, preset="paper")
        source, chunks = run.source, functools.partial(scan, run.setup, run.calibration, run.source)
        first = next(chunks())

        def ours() -> None:
            for chunk in chunks():
                jax.block_until_ready(chunk.state)

        def theirs() -> None:
            state, filters = cactus_reference.from_state(first.state), np.asarray(preset[2].filters)
            for frame in source.read(slice(15)):
                state, _ = cactus_reference.step(*preset[:2], filters, state, frame.image)

        rates = [
            ((source.length or 0) / seconds(ours), 15 / seconds(theirs)) for _ in range(_ROUNDS)
        ]
    return _pair(rates, "NumPy/OpenCV reference", first.compile_seconds)


def follow_paper(inputs: Inputs) -> Rows:
    """Ours tracks, with its updates. PyTorch only cuts and scores as many crops a frame."""
    if not (sequence := inputs.target):
        return []
    follower, box = trackjax.Follower("paper"), read_target_boxes(sequence)[0]
    images = (frame.image[..., ::-1] for frame in open_sequence(sequence).read())
    first = seconds(follower.init, next(images), box)
    count = 2 * Spec.update_interval
    rate = count / seconds(lambda: [follower.update(next(images)) for _ in range(count)])
    rows = [{"tracker": "trackjax", "frames_per_second": rate, "first_frame_seconds": first}]
    rows[0]["peak_mb"] = peak_mb()
    if inputs.peer_python:
        theirs = _peer(inputs, "vggm_peer.py", SHIPPED, sequence.frames, *box)
        crop = np.random.default_rng(0).uniform(0, 255, (1, 96, 96, 3)).astype(np.float32)
        network = Spec().network
        expected = network.run(load_vggm(None, network), crop).fc8[0]
        np.testing.assert_allclose(
            theirs.pop("logits"), expected, 0.01, 0.01, err_msg="other networks"
        )
        rows.append({"tracker": "PyTorch"} | theirs)
    return _with_ratio(rows)


def crbm_steps(inputs: Inputs) -> Rows:
    """Here a frame is one step of training 24 filters of 16 px."""
    spec, hparams = crbm.settings_for(16)
    patches = gather_patches(spec, [inputs.scene], slice(10), 1.0, 0)
    key, on_device = jax.random.key(0), jax.device_put(patches)
    state = crbm.init(spec, hparams, key)

    def ours() -> Any:
        return crbm.train(spec, as_arrays(hparams), key, state, on_device, 500)

    def theirs() -> None:
        plain, random = crbm_reference.from_state(state), np.random.default_rng(0)
        for patch in patches[:50]:
            plain = crbm_reference.step(spec, hparams, plain, patch, random.random)

    compiling = seconds(ours) - seconds(ours)
    rates = [(500 / seconds(ours), 50 / seconds(theirs)) for _ in range(_ROUNDS)]
    return _pair(rates, "NumPy/SciPy reference", compiling)


def _peer(inputs: Inputs, script: str, *arguments: Any) -> dict[str, Any]:
    command = [str(inputs.peer_python), str(_EXPERIMENTS / script), *map(str, arguments)]
    return json.loads(subprocess.check_output(command))


def _pair(rates: list[tuple[float, float]], reference: str, compiling: float) -> Rows:
    ours, theirs = np.median(rates, 0)
    rest = {"compile_seconds": compiling, "peak_mb": peak_mb()}
    return _with_ratio(
        [
            {"tracker": "trackjax", "frames_per_second": ours, **rest},
            {"tracker": reference, "frames_per_second": theirs},
        ]
    )


def _with_ratio(rows: Rows) -> Rows:
    """Each speed as a multiple of the peer's, which is in the last row if it ran."""
    if rows[-1]["tracker"].startswith("trackjax"):
        return rows
    return [
        row | {"ratio": row["frames_per_second"] / rows[-1]["frames_per_second"]} for row in rows
    ]
