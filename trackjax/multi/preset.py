"""The default `track`, as the runner sees it. Its host stages are imported when they are called."""

from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from trackjax import settings
from trackjax.errors import Unworkable
from trackjax.frame import Frame
from trackjax.interface import LEAN, Calibration, InLanes, KeyFrames, Linked, Runtime, Tracker
from trackjax.multi import update
from trackjax.multi.detector.network import Weights
from trackjax.multi.evidence import camera, flow, given, observe, packed, registration
from trackjax.multi.evidence.record import Evidence
from trackjax.multi.evidence.view import KEY_INTERVAL, View, first_view, learn
from trackjax.multi.link.settings import Linking
from trackjax.multi.settings import (
    CALIBRATED_BY,
    MOST_BLOCKS,
    MOST_SLOTS,
    Hparams,
    Spec,
    with_options,
)
from trackjax.multi.start import Start
from trackjax.multi.subtrackers import life_cycle
from trackjax.multi.subtrackers.life_cycle import Population
from trackjax.output import Output


class State(NamedTuple):
    view: View | flow.Thumbnail
    """The latter if the frames come with a user's detections, as `Frame.extras`."""
    population: Population
    pose: camera.Pose
    """The camera's, in the last usable frame."""


def _concrete(spec: Spec) -> Spec:
    """What "auto" means without a calibration."""
    return settings.resolve(
        spec, slots=32, detections=32, blocks=MOST_BLOCKS, moving_camera=False, upright=False
    )


def _init(
    spec: Spec, hparams: Hparams, weights: Weights, key: Any, frame: Frame, start: Start | None
) -> State:
    """Without a calibration, the first frame is the background, unless it is blank."""
    if start is None:
        flat = observe.is_flat(packed.pack(frame.image), jnp.array(frame.image.shape[1::-1]))
        start = Start(frame.image, ~flat, jnp.zeros((0, 4)), jnp.ones((1, 1), int))
    background, known, boxes, regions, size = jax.tree.map(jnp.asarray, start)
    population = update.init(_concrete(spec), hparams, boxes, regions)
    if frame.extras is not None:
        return State(given.first_view(frame.image), population, jnp.zeros(3))
    return State(first_view(background, known, size), population, jnp.zeros(3))


def _look(spec: Spec, hparams: Hparams, weights: Weights, view: View, frame: Frame) -> Evidence:
    return observe.look(_concrete(spec), hparams, weights, view, frame)


def _learn(spec: Spec, hparams: Hparams, weights: Weights, view: View, evidence: Evidence) -> View:
    return learn(_concrete(spec), hparams, view, evidence)


def _observe_given(
    spec: Spec, hparams: Hparams, weights: Weights, view: flow.Thumbnail, frame: Frame
) -> tuple[flow.Thumbnail, Evidence]:
    return given.observe(_concrete(spec).moving_camera, view, frame.image, frame.extras)


def _update(
    spec: Spec, hparams: Hparams, weights: Weights, state: State, evidence: Evidence
) -> tuple[State, Output]:
    if evidence.alignment is not None:
        pose = jnp.where(evidence.usable, evidence.alignment.pose, state.pose)
        move = camera.between(state.pose, pose)
        motion = registration.as_matrix(move, tuple(evidence.alignment.canvas))
        state, evidence = state._replace(pose=pose), evidence._replace(motion=motion)
    population, output = update.update(_concrete(spec), hparams, state.population, evidence)
    return state._replace(population=population), output


def _enlarge(state: State) -> State:
    if len(state.population.subtrackers.tracklet) >= MOST_SLOTS:
        raise Unworkable(
            f"the scene needs more than the limit of {MOST_SLOTS} subtrackers; "
            "narrow it with --mask, or give --object_size if specks are being tracked"
        )
    return state._replace(population=life_cycle.enlarge(state.population))


def _load_weights(spec: Spec, filters: Any) -> Weights:
    from trackjax.multi.detector.files import starting_weights

    return starting_weights(spec, filters)


def _check(source: Any, options: Any) -> Any:
    from trackjax.multi.hints import read_hints

    return read_hints(source, options)


def _calibrate(
    spec: Spec, lanes: list[Any], weights: Weights, source: Any, options: Any, kept: Any
) -> list[Calibration]:
    from trackjax.multi import calibration, given

    spec = with_options(spec, options.own)
    if "detections" in options.own:
        return [given.calibrate(spec, source, options)] * len(lanes)
    return calibration.calibrate(spec, lanes, weights, source, options, kept)


def _learn_once(
    spec: Spec, hparams: Hparams, weights: Weights, sources: Any, options: Any
) -> dict[str, bytes]:
    from trackjax.multi.teaching import learn_once

    return learn_once(with_options(spec, options.own), hparams, weights, sources, options)


def _link(*arguments: Any) -> Linked:
    from trackjax.multi.link.stage import link

    return link(*arguments)


_OPTIONS = {
    "object_size": float,
    "objects": int,
    "mask": Path,
    "boxes": list,
    "marks": Path,
    "detector": Path,
    "detections": Path,
    "regions": Path,
    "objects_per_region": int,
    "divide": bool,
}
_OPTIONS_FOR_XLA = LEAN and LEAN | {
    "xla_disable_hlo_passes": "cse_barrier_expander,cpu-parallel-task-assigner",
    "xla_cpu_multi_thread_eigen": False,
    "xla_cpu_enable_concurrency_optimized_scheduler": False,
    "xla_cpu_experimental_ynn_fusion_type": "",
    "xla_cpu_prefer_vector_width": 512,
}
"""The frames keep the cores busy, so a kernel that was shared among them would only wait."""
_FILES = ("crossings.csv", "lineage.csv", "lineage.png", "detector.safetensors", "examples.png")

DEFAULT = Tracker(
    "track",
    "default",
    Spec(),
    Hparams(),
    init=_init,
    update=_update,
    observe=KeyFrames(_look, _learn, KEY_INTERVAL, _observe_given),
    enlarge=_enlarge,
    load_weights=_load_weights,
    calibrate=InLanes(_calibrate),
    link=_link,
    linking=Linking(),
    runtime=Runtime(
        options=_OPTIONS,
        check=_check,
        calibrated_by=CALIBRATED_BY,
        learn_once=_learn_once,
        files=_FILES,
        compiler_options=_OPTIONS_FOR_XLA,
    ),
)
