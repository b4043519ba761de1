"""What a tracker is, to the runner, the sweeps and `trackjax.tracker`.

Data flows one way. `calibrate` studies a sample of the video, on the host. `init` and `step` are
pure, and are scanned over the frames. `link` turns the scan's rows into tracks, on the host.
"""

from __future__ import annotations

import dataclasses
import importlib.util
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import jax
import numpy as np

from trackjax.frame import Frame
from trackjax.output import Output
from trackjax.units import resolve_units

if TYPE_CHECKING:  # the pure form needs neither
    import pandas as pd

    from trackjax.io.frames import FrameSource, SourceFrame

Step = Callable[[Any, Any, Any, Any, Any], tuple[Any, Any]]
"""Maps (spec, hparams, weights, state, input) to the next state and a result."""
_CPU_ALONE = not any(map(importlib.util.find_spec, ["jax_plugins", "libtpu"]))
_HAS_SWITCH = jax.__version_info__ < (0, 11)
LEAN = {"xla_cpu_use_fusion_emitters": False} if _CPU_ALONE and _HAS_SWITCH else None
"""Compiler options for a step of many small kernels, on which JAX 0.10's newer CPU emitters take
twice the time to compile, and run slower. Where JAX can use an accelerator, there are none."""
WEIGHTS_OPTION = {"track": "filters", "follow": "weights"}
"""What each command calls `Options.weights`."""


@dataclass(frozen=True)
class Options:
    """What a user asked of a run. Lengths are in source pixels."""

    command: str = "track"
    preset: str = "default"
    changes: Mapping[str, Any] | None = None
    """Settings by name, as `--set` gives them."""
    weights: Any = None
    """What `Tracker.load_weights` is given."""
    frames: slice = field(default_factory=lambda: slice(None))
    scale: float | None = None
    fps: float | None = None
    pixels_per_mm: float | None = None
    pixel_aspect: float = 1.0
    """A pixel's width over its height, which the source gives. `pixels_per_mm` counts heights."""
    microns: bool = False
    """Whether lengths are also given in microns, as the user or the source stated the scale."""
    zones: Any = None
    """An image of the zones in which time and entries are counted, or its path."""
    zone_names: Mapping[Any, str] | None = None
    """This and the next four are `analysis.rules.Rules`."""
    bin_seconds: float | None = None
    immobile_speed: str | None = None
    immobile_seconds: float | None = None
    contact_gap: str | None = None
    channel: int | None = None
    z: int | Literal["max"] | None = None
    """The plane of a stack's depth, or its brightest projection."""
    seed: int = 0
    causal: bool = False
    """Whether each frame's rows must depend on no later frame."""
    one_detector: bool = False
    """Whether a data set's sequences share what is learned."""
    box_origin: float = 0.0
    """The coordinate of the image's corner in the box files that `follow` writes."""
    own: Mapping[str, Any] = field(default_factory=dict)
    """Those of `Tracker.options` that were given."""

    @classmethod
    def of(cls, command: str, **keywords: Any) -> Options:
        """From a command's flags or a call's keywords. Those that are None are not given."""
        names = {WEIGHTS_OPTION[command]: "weights", "box": "boxes"}
        given = resolve_units({names.get(n, n): value for n, value in keywords.items()})
        common = {f.name: given.pop(f.name) for f in dataclasses.fields(cls) if f.name in given}
        return cls(command, **common, own={n: v for n, v in given.items() if v is not False})


@dataclass(frozen=True)
class Calibration:
    """What was learned of a video before tracking it."""

    spec: Any = None
    """With every "auto" resolved. A tracker leaves this None if it changed nothing."""
    weights: Any = None
    """Likewise."""
    start: Any = None
    """A pytree of arrays for `init`, such as a background or the first boxes."""
    scale: float = 1.0
    """Working pixels in a source pixel."""
    prepare: Callable[[np.ndarray], np.ndarray] = np.asarray
    """Follows the resizing. It may filter an image, and pad it at the right and the bottom."""
    extras: Callable[[int], Any] | None = None
    """Gives `Frame.extras` from a frame's number in the source."""
    source_labels: Callable[[int], np.ndarray] | None = None
    """Gives a frame's label image at the source's size, in place of `Output.labels`. The final
    rows then need a column `label`, with each object's value in it."""
    source_scores: Callable[[int], np.ndarray] | None = None
    """Gives the user's own scores of a frame's detections, in the order of the rows' `label`."""
    outlined: bool = True
    """False if the label images only stand in for boxes, so that their shapes mean nothing."""
    warm_up: int = 0
    """How many frames at the start go untracked."""
    remaining: Iterator[SourceFrame] | None = None
    """The frames after those, if the source can be read only once and `calibrate` began to."""
    facts: dict[str, Any] = field(default_factory=dict)
    """For run.json."""
    notes: list[str] = field(default_factory=list)
    """What the user must be told."""
    files: dict[str, bytes] = field(default_factory=dict)
    """For the run's folder, by name. A resumed run's `calibrate` gets them back."""


@dataclass(frozen=True)
class Linked:
    """The final rows. The other fields are read after the last, so they may be filled meanwhile."""

    rows: Iterable[pd.DataFrame]
    """Blocks sorted by frame and id, with the raw rows' columns up to `shift_y`. Users also get
    any of `io.results.OPTIONAL`."""
    facts: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    files: dict[str, bytes | pd.DataFrame] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Tracker:
    """A preset of a command. Only the first six fields are needed."""

    command: str
    """The job: "track" or "follow"."""
    name: str
    spec: Any
    """Static settings: a frozen dataclass, whose class tells this tracker from others."""
    hparams: Any
    """Traced settings: a NamedTuple of numbers."""
    init: Callable[[Any, Any, Any, jax.Array, Frame, Any], Any]
    """Maps (spec, hparams, weights, key, first frame, `Calibration.start` or None) to a state of
    plain arrays. `step` is then given that frame too."""
    update: Step
    """Takes what `observe` gave, or else the frame, and gives an `Output`."""
    observe: Step | None = None
    """The work on the whole frame, which a run does ahead on another thread. Its state is the
    field `view` of the tracker's, if there is one, and `update` sees None there."""
    enlarge: Callable[[Any], Any] | None = None
    """The state with more slots, for when `Output.full` is true."""
    load_weights: Callable[[Any, Any], Any] = lambda spec, given: ()
    """Maps (spec, the user's `--filters` or `--weights`, or None) to the weights."""
    options: Mapping[str, type] = field(default_factory=dict)
    """The tracker's own options, and their types."""
    check: Callable[[FrameSource, Options], Any] = lambda source, options: None
    """Refuses bad options, before any work is done."""
    calibrate: Callable[..., Calibration] | None = None
    """Takes (spec, hparams, weights, source, options, an interrupted run's `Calibration.files`)."""
    learn_once: Callable[..., dict[str, bytes]] | None = None
    """Takes (spec, weights, sources, options), and gives the files that each source's `calibrate`
    is then given, as an interrupted run's are."""
    calibrated_by: tuple[str, ...] = ()
    """The settings that `calibrate` reads. It sees the others at their defaults, so that a sweep
    of those can share one calibration."""
    linking: Any = ()
    """The settings of `link`: a frozen dataclass."""
    link: Callable[[Iterable[pd.DataFrame], Any, Calibration, Options], Linked] | None = None
    """Takes (blocks of `runner.rows.tabulate`'s rows, linking, calibration, options). It may read
    the blocks many times, unless the run is causal: then it gives a block for each, as it comes."""
    files: tuple[str, ...] = ()
    """The names of the files that `calibrate` and `link` may give."""
    metric: str | None = None
    """What ranks its settings in a sweep, if not the command's usual score."""
    compiler_options: dict[str, Any] | None = None
    at_once: int = 1
    """How many of a data set's sequences may run together, where one cannot keep the cores busy."""
    looks_ahead: bool = False
    """Whether `calibrate` reads later frames unless a run is causal. `link` is taken to."""

    def step(
        self, spec: Any, hparams: Any, weights: Any, state: Any, frame: Frame
    ) -> tuple[Any, Output]:
        """`observe`, then `update`."""
        if self.observe is None:
            return self.update(spec, hparams, weights, state, frame)
        view, evidence = self.observe(spec, hparams, weights, getattr(state, "view", None), frame)
        state, output = self.update(spec, hparams, weights, with_view(state, None), evidence)
        return with_view(state, view), output


def with_view(state: Any, view: Any) -> Any:
    """The state with another `view`, if it has one."""
    return state._replace(view=view) if hasattr(state, "view") else state


def confirmed(rows: pd.DataFrame) -> pd.DataFrame:
    """The raw rows of confirmed objects, which are the final rows when nothing is linked."""
    return rows[rows["id"] > 0].sort_values(["frame", "id"])
