"""Making each preset ready to run on a source."""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

from trackjax.cactus import paper
from trackjax.columns import BOX, SHIFT
from trackjax.errors import InputError, Unworkable
from trackjax.frame import Frame, make_frame
from trackjax.io.frames import FrameSource, SourceFrame, resize
from trackjax.multi import step as default
from trackjax.multi.calibrate.plan import Plan
from trackjax.multi.calibrate.sampling import survey_ahead, warm_up
from trackjax.multi.link.pieces import SIGNATURE
from trackjax.multi.observe import find_textures
from trackjax.multi.scene import pace
from trackjax.runner import cache
from trackjax.runner.scan import LEAN
from trackjax.runner.stream import Job, stream
from trackjax.runner.track.options import Options
from trackjax.runner.track.presets import MOST_SUBTRACKERS, Preset

_RUN_UP, _RUN_UP_BYTES = 3.0, 100 << 20
"""The seconds that are first tracked backwards, if their frames fit in this memory."""


@dataclasses.dataclass(frozen=True)
class Setup:
    job: Job
    frames: Iterator[SourceFrame]
    """The frames to run it on: those after its warm-up."""
    plan: Plan | None = None
    rate: float = 1.0
    """How many of the source's frames count as a second."""


class Findings(NamedTuple):
    """What was learned before tracking."""

    plan: Plan | None
    """None for a preset that needs no survey."""
    warm_up: int = 0


def set_up(preset: Preset, source: FrameSource, options: Options) -> Setup:
    """Surveys the source if the preset needs that, and makes the first state."""
    findings, frames = look_over(preset.spec, preset.hparams, source, options)
    job = run_up(make_job(preset, source, options, findings), source, options, findings)
    return Setup(job, frames, findings.plan, frame_rate(findings, options))


def look_over(
    spec: Any, hparams: Any, source: FrameSource, options: Options
) -> tuple[Findings, Iterator[SourceFrame]]:
    """The survey's findings, and the frames that are left to track."""
    frames = source.read(options.frames)
    if isinstance(spec, paper.Spec):
        return Findings(None), frames
    hints, skipped = options.hints(source), 0
    plan = None if options.causal else survey_ahead(source, options.frames, spec, hparams, hints)
    # A stream's survey sees only its start, where there may be nothing yet.
    if plan is None or (plan.blobs.empty and not source.rereadable):
        plan, skipped, frames = warm_up(frames, spec, hparams, hints)
    return Findings(plan, skipped), frames


def frame_rate(findings: Findings, options: Options) -> float:
    """How many of the source's frames count as a second."""
    return (options.frames.step or 1) / float(pace(findings.plan.scene)) if findings.plan else 1.0


def make_job(preset: Preset, source: FrameSource, options: Options, findings: Findings) -> Job:
    """The runner's job, before any run-up."""
    if (plan := findings.plan) is None:
        return _paper_job(preset, source, options.scale or 1.0)
    blank = plan.prepare(np.zeros((source.height, source.width, 3), np.uint8))
    zoom = _zoom(source, blank)
    preset = preset._replace(spec=plan.spec)
    state = cache.call(_default_init, *preset, None, make_frame(blank), plan.scene, plan.background)
    if (boxes := options.hints(source).boxes) is not None:
        while len(state.population.subtrackers.serial) <= len(boxes):
            state = _enlarge(state)
        state = default.plant(plan.spec, preset.hparams, state, boxes * zoom[:4])
    return Job(
        default.step,
        *preset,
        state,
        functools.partial(_tabulate_default, zoom),
        plan.prepare,
        halves=None if plan.spec.moving_camera else (_default_textures, _default_rest),
        is_full=lambda outputs: outputs.full.any(),
        enlarge=_enlarge,
        warm_up=findings.warm_up,
        compiler_options=LEAN,
    )


def run_up(job: Job, source: FrameSource, options: Options, findings: Findings) -> Job:
    """Tracks the opening backwards, so that objects which start in a huddle are told apart."""
    plan = findings.plan
    if plan is None or not source.rereadable or options.causal or options.boxes is not None:
        return job
    count = min(int(_RUN_UP / pace(plan.scene)), _RUN_UP_BYTES // plan.background.image.size)
    backwards: list[SourceFrame] = []
    with contextlib.suppress(InputError):  # the run itself reports a damaged frame, in its turn
        for frame in itertools.islice(source.read(options.frames), count):
            backwards.insert(0, SourceFrame(job.prepare(frame.image), frame.index, -frame.time))
    last, compiling = job.state, 0.0
    for chunk in stream(dataclasses.replace(job, prepare=np.asarray), backwards):
        last, compiling = chunk.state, compiling + chunk.compile_seconds
    state = job.lift(_turn_round)(job.state, last)
    return dataclasses.replace(job, state=state, compile_seconds=compiling)


@jax.jit
def _turn_round(first: default.State, last: default.State) -> default.State:
    return first._replace(population=default.turn_round(last.population))


_default_init = jax.jit(default.init, static_argnums=0)
_paper_init = jax.jit(paper.init, static_argnums=0)


def _paper_job(preset: Preset, source: FrameSource, scale: float) -> Job:
    prepare = functools.partial(resize, scale=scale)
    blank = prepare(np.zeros((source.height, source.width, 3), np.uint8))
    zoom = _zoom(source, blank)

    def tabulate(outputs: paper.Output) -> pd.DataFrame:
        frame, slot = np.indices(outputs.confidence.shape).reshape(2, -1)
        boxes = pd.DataFrame(outputs.box.reshape(-1, 5) / zoom, columns=BOX)
        return boxes.assign(frame=frame, id=slot + 1, confidence=outputs.confidence.ravel())

    state = cache.call(_paper_init, *preset, None, make_frame(blank))
    return Job(paper.step, *preset, state, tabulate, prepare, (_paper_observe, _paper_update))


def _default_textures(spec: Any, hparams: Any, weights: Any, state: Any, frame: Frame) -> Any:
    return state, (frame.image, find_textures(spec, weights, frame.image))


def _default_rest(spec: Any, hparams: Any, weights: Any, state: Any, frame: Frame) -> Any:
    image, textures = frame.image
    return default.step(spec, hparams, weights, state, frame._replace(image=image), textures)


def _paper_observe(spec: Any, hparams: Any, weights: Any, state: Any, frame: Frame) -> Any:
    return state, paper.observe(spec, hparams, weights, frame)


def _paper_update(spec: Any, hparams: Any, weights: Any, state: Any, frame: Frame) -> Any:
    return paper.update(spec, hparams, state, frame.image)


def _zoom(source: FrameSource, working: np.ndarray) -> np.ndarray:
    """Working pixels in a source pixel, for each part of a box."""
    x, y = working.shape[1] / source.width, working.shape[0] / source.height
    return np.array([x, y, x, y, 1])


def _tabulate_default(zoom: np.ndarray, outputs: default.Output) -> pd.DataFrame:
    """One row for each frame, with serial 0, and one for each subtracker seen in it."""
    frame, slot = np.nonzero(np.pad(outputs.seen, [(0, 0), (1, 0)], constant_values=True))
    seen = (frame, slot - 1)
    columns = {
        "frame": frame,
        "id": outputs.identity[seen] * (slot > 0),
        "serial": outputs.serial[seen] * (slot > 0),
        **dict(zip(BOX, (outputs.box[seen] / zoom).T, strict=True)),
        "confidence": outputs.confidence[seen],
        **dict(zip(SIGNATURE, outputs.signature[seen].reshape(len(frame), -1).T, strict=True)),
        **dict(zip(SHIFT, (outputs.shift[frame] / zoom[:2]).T, strict=True)),
        "understood": outputs.understood[frame],
    }
    return pd.DataFrame(columns)


def _enlarge(state: default.State) -> default.State:
    if len(state.population.subtrackers.serial) >= MOST_SUBTRACKERS:
        raise Unworkable(
            f"the scene needs more than the limit of {MOST_SUBTRACKERS} subtrackers; "
            "narrow it with --mask, or give --object_size if specks are being tracked"
        )
    return default.enlarge(state)
