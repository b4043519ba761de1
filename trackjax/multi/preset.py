"""The default `track`, as the runner sees it. Its host stages are imported when they are called."""

from pathlib import Path
from typing import Any, NamedTuple

import jax.numpy as jnp

from trackjax import settings
from trackjax.errors import Unworkable
from trackjax.frame import Frame
from trackjax.interface import LEAN, Calibration, Linked, Tracker
from trackjax.multi import life_cycle, update
from trackjax.multi.detector.network import Weights
from trackjax.multi.evidence.observe import View, first_view, observe
from trackjax.multi.evidence.record import Evidence
from trackjax.multi.life_cycle import Population
from trackjax.multi.link.settings import Linking
from trackjax.multi.settings import CALIBRATED_BY, MOST_SLOTS, Hparams, Spec
from trackjax.multi.start import Start
from trackjax.output import Output


class State(NamedTuple):
    view: View
    population: Population


def _concrete(spec: Spec) -> Spec:
    """What "auto" means without a calibration."""
    return settings.resolve(spec, slots=32, detections=32, moving_camera=False)


def _init(
    spec: Spec, hparams: Hparams, weights: Weights, key: Any, frame: Frame, start: Start | None
) -> State:
    """Without a calibration, the first frame is the background."""
    start = start or Start(frame.image, False, jnp.zeros((0, 4)), jnp.ones((1, 1), int))
    population = update.init(_concrete(spec), hparams, start.boxes, start.regions)
    return State(first_view(start.background, start.known), population)


def _observe(
    spec: Spec, hparams: Hparams, weights: Weights, view: View, frame: Frame
) -> tuple[View, Evidence]:
    return observe(_concrete(spec), hparams, weights, view, frame.image)


def _update(
    spec: Spec, hparams: Hparams, weights: Weights, state: State, evidence: Evidence
) -> tuple[State, Output]:
    population, own = update.update(_concrete(spec), hparams, state.population, evidence)
    info = ["region", "centroid", "area", "shared", "clearance", "seeded", "descriptor", "usable"]
    return state._replace(population=population), Output(
        own.box,
        own.confidence,
        own.valid,
        own.identity,
        own.tracklet,
        own.parent,
        own.mask,
        own.labels,
        jnp.column_stack([jnp.eye(2), own.shift]),
        own.full,
        {name: getattr(own, name) for name in info},
    )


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
    from trackjax.multi.calibrate.hints import read_hints

    return read_hints(source, options)


def _calibrate(*arguments: Any) -> Calibration:
    from trackjax.multi.calibrate.stage import calibrate

    return calibrate(*arguments)


def _link(*arguments: Any) -> Linked:
    from trackjax.multi.link.stage import link

    return link(*arguments)


DEFAULT = Tracker(
    "track",
    "default",
    Spec(),
    Hparams(),
    _init,
    _update,
    _observe,
    _enlarge,
    _load_weights,
    options={"object_size": float, "objects": int, "mask": Path, "boxes": list, "detector": Path},
    check=_check,
    calibrate=_calibrate,
    calibrated_by=CALIBRATED_BY,
    linking=Linking(),
    link=_link,
    files=("crossings.csv", "detector.safetensors", "examples.png"),
    compiler_options=LEAN,
)
