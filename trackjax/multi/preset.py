"""The default `track`, as the runner sees it. Its host stages are imported when they are called."""

from pathlib import Path
from typing import Any

from trackjax import settings
from trackjax.errors import Unworkable
from trackjax.interface import LEAN, Calibration, Linked, Tracker
from trackjax.multi import step
from trackjax.multi.link.settings import Linking
from trackjax.multi.observe import observe
from trackjax.multi.settings import MOST_SLOTS, SURVEYED, Hparams, Spec


def _concrete(spec: Spec) -> Spec:
    """What "auto" means without a calibration."""
    return settings.resolve(spec, slots=16, cell=3, moving_camera=False)


def _init(spec: Spec, hparams: Any, weights: Any, key: Any, frame: Any, start: Any) -> step.State:
    return step.init(_concrete(spec), hparams, weights, key, frame) if start is None else start


def _observe(spec: Spec, hparams: Any, weights: Any, view: Any, frame: Any) -> Any:
    scene, view = view
    view, evidence = observe(_concrete(spec), hparams, weights, scene, view, frame)
    return (scene, view), evidence


def _update(spec: Spec, hparams: Any, weights: Any, state: step.State, evidence: Any) -> Any:
    population, output = step.update(
        _concrete(spec), hparams, state.scene, state.population, evidence
    )
    return state._replace(population=population), output


def _enlarge(state: step.State) -> step.State:
    if len(state.population.subtrackers.serial) >= MOST_SLOTS:
        raise Unworkable(
            f"the scene needs more than the limit of {MOST_SLOTS} subtrackers; "
            "narrow it with --mask, or give --object_size if specks are being tracked"
        )
    return step.enlarge(state)


def _load_bank(spec: Spec, given: Any) -> Any:
    from trackjax.io.banks import choose_bank

    return choose_bank(given or "crbm8")


def _check(source: Any, options: Any) -> Any:
    from trackjax.multi.calibrate.stage import read_hints

    return read_hints(source, options)


def _calibrate(*arguments: Any) -> Calibration:
    from trackjax.multi.calibrate.stage import calibrate

    return calibrate(DEFAULT, *arguments)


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
    _load_bank,
    options={"object_size": float, "objects": int, "mask": Path, "boxes": list},
    check=_check,
    calibrate=_calibrate,
    calibrated_by=(*settings.with_stages(Spec()), *SURVEYED),
    linking=Linking(),
    link=_link,
    files=("crossings.csv",),
    compiler_options=LEAN,
)
