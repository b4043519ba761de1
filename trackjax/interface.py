"""What a tracker is, to the runner, the sweeps and `trackjax.tracker`.

Data flows one way. `calibrate` studies a sample of the video, on the host. `init` and `step` are
pure, and are scanned over the frames. `link` turns the scan's rows into tracks, on the host.
"""

from __future__ import annotations

import dataclasses
import importlib.util
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

import jax
import numpy as np

from trackjax.branching import stored, when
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
_LEAN = {"xla_cpu_use_fusion_emitters": False, "xla_disable_hlo_passes": "cse_barrier_expander"}
LEAN = _LEAN if _CPU_ALONE and _HAS_SWITCH else None
"""Compiler options for a step of many small kernels, on which JAX 0.10's newer CPU emitters take
twice the time to compile, and run slower. They also keep the barriers of `branching.stored`. Where
JAX can use an accelerator, there are none."""


class Job(NamedTuple):
    """How a command differs from the other, to the runner."""

    weights_option: str
    """What it calls `Options.weights`."""
    given_targets: bool
    """Whether it starts from the user's boxes, and reports each of those in every frame."""
    measured: bool
    """Whether its objects are measured, summarised, plotted and archived for review."""


JOBS = {
    "track": Job("filters", given_targets=False, measured=True),
    "follow": Job("weights", given_targets=True, measured=False),
}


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
    live: bool = False
    """Whether only each frame's rows are wanted, and no account of the whole run."""
    one_detector: bool = False
    """Whether a data set's sequences share what is learned."""
    box_origin: float = 0.0
    """The coordinate of the image's corner in the box files that `follow` writes."""
    own: Mapping[str, Any] = field(default_factory=dict)
    """Those of `Runtime.options` that were given."""

    @property
    def job(self) -> Job:
        return JOBS[self.command]

    @classmethod
    def of(cls, command: str, **keywords: Any) -> Options:
        """From a command's flags or a call's keywords. Those that are None are not given."""
        names = {JOBS[command].weights_option: "weights", "box": "boxes"}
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


class Init(Protocol):
    """Gives a state of plain arrays. `start` is the calibration's, or None.

    `step` is then given the first frame too.
    """

    def __call__(
        self, spec: Any, hparams: Any, weights: Any, key: jax.Array, frame: Frame, start: Any, /
    ) -> Any: ...


class Observe(Protocol):
    """Does the work on the whole frame, and gives the next view and the frame's evidence.

    The view is the field `view` of the tracker's state, or None if it has no such field.
    """

    def __call__(
        self, spec: Any, hparams: Any, weights: Any, view: Any, frame: Frame, /
    ) -> tuple[Any, Any]: ...


@dataclass(frozen=True)
class KeyFrames:
    """An `Observe` whose view changes only after key frames, so that frames run in parallel."""

    look: Callable[[Any, Any, Any, Any, Frame], Any]
    """Maps (spec, hparams, weights, view, frame) to the evidence."""
    learn: Callable[[Any, Any, Any, Any, Any], Any]
    """Maps (spec, hparams, weights, view, a key frame's evidence) to the next view."""
    interval: int
    """A key frame's index is a multiple of this."""
    with_extras: Observe | None = None
    """Takes the place of both for frames that have `extras`."""

    def serves(self, frame: Frame) -> bool:
        return frame.extras is None or self.with_extras is None

    def __call__(self, spec: Any, hparams: Any, weights: Any, view: Any, frame: Frame) -> Any:
        given = spec, hparams, weights, view
        if self.with_extras and not self.serves(frame):
            return self.with_extras(*given, frame)
        evidence = stored(self.look(*given, frame))
        is_key = frame.index % self.interval == 0
        return when(is_key, lambda: self.learn(*given, evidence), view), evidence


class Update(Protocol):
    """Gives the next state and the frame's output. Without an `Observe`, the frame is the evidence.

    It sees None in the state's field `view`, since a run observes ahead on another thread.
    """

    def __call__(
        self, spec: Any, hparams: Any, weights: Any, state: Any, evidence: Any, /
    ) -> tuple[Any, Output]: ...


class LoadWeights(Protocol):
    """Gives the weights. `given` is the user's `filters` or `weights`, or None."""

    def __call__(self, spec: Any, given: Any, /) -> Any: ...


class Calibrate(Protocol):
    """Studies the video on the host. `kept` is an interrupted run's `Calibration.files`."""

    def __call__(
        self,
        spec: Any,
        hparams: Any,
        weights: Any,
        source: FrameSource,
        options: Options,
        kept: Mapping[str, bytes],
        /,
    ) -> Calibration: ...


@dataclass(frozen=True)
class InLanes:
    """A `Calibrate` that can serve several settings and seeds at once, as a sweep then asks."""

    together: Callable[..., list[Calibration]]
    """Takes a list of (hparams, seed) in place of `hparams`, and gives a calibration for each."""

    def __call__(
        self,
        spec: Any,
        hparams: Any,
        weights: Any,
        source: FrameSource,
        options: Options,
        kept: Mapping[str, bytes],
    ) -> Calibration:
        return self.together(spec, [(hparams, options.seed)], weights, source, options, kept)[0]


class Link(Protocol):
    """Turns blocks of raw rows, as `runner.rows.tabulate` gives them, into final ones.

    It may read the blocks many times. In a causal run it gives a block for each, as that comes.
    """

    def __call__(
        self,
        raw: Iterable[pd.DataFrame],
        linking: Any,
        calibration: Calibration,
        options: Options,
        /,
    ) -> Linked: ...


@dataclass(frozen=True)
class Runtime:
    """What the commands and sweeps need to know of a tracker. The pure form needs none of it."""

    options: Mapping[str, type] = field(default_factory=dict)
    """The tracker's own options, and their types."""
    check: Callable[[FrameSource, Options], object] = lambda source, options: None
    """Refuses bad options, before any work is done."""
    calibrated_by: tuple[str, ...] = ()
    """The settings that `calibrate` reads. It sees the others at their defaults, so that a sweep
    of those can share one calibration."""
    looks_ahead: bool = False
    """Whether `calibrate` reads later frames unless a run is causal. `link` is taken to."""
    learn_once: Callable[..., dict[str, bytes]] | None = None
    """Takes (spec, hparams, weights, sources, options), and gives the files that each source's
    `calibrate` is then given, as an interrupted run's are."""
    files: tuple[str, ...] = ()
    """The names of the files that `calibrate` and `link` may give."""
    metric: str | None = None
    """What ranks its settings in a sweep, if not the command's usual score."""
    compiler_options: dict[str, Any] | None = None
    at_once: int = 1
    """How many of a data set's sequences may run together, where one cannot keep the cores busy."""
    lanes: int = 1
    """How many an accelerator may run as lanes of one program. It is for a tracker with no
    `observe`, whose weights are the same for every video."""


@dataclass(frozen=True, eq=False)
class Tracker:
    """A preset of a command: its settings and its stages. Only the first six fields are needed."""

    command: str
    """The job: "track" or "follow"."""
    name: str
    spec: Hashable
    """Static settings: a frozen dataclass, whose class tells this tracker from others."""
    hparams: tuple[Any, ...]
    """Traced settings: a NamedTuple of numbers."""
    init: Init
    update: Update
    observe: Observe | None = None
    enlarge: Callable[[Any], Any] | None = None
    """Gives the state with more slots, for when `Output.full` is true."""
    load_weights: LoadWeights = lambda spec, given: ()
    calibrate: Calibrate | None = None
    link: Link | None = None
    linking: Hashable = ()
    """The settings of `link`: a frozen dataclass."""
    runtime: Runtime = field(default_factory=Runtime)

    def functions(self) -> list[Any]:
        """Every function that it holds, by which a run knows whether its code has changed."""
        fields = [*vars(self).values(), *vars(self.runtime).values()]
        return list(filter(callable, fields))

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
    identity = rows["id"].to_numpy()
    order = np.lexsort((identity, rows["frame"].to_numpy()))
    return rows.take(order[identity[order] > 0])
