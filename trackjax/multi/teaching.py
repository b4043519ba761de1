"""Learning a detector from studied videos, under the user's hints and marks."""

import dataclasses
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from trackjax.errors import InputError
from trackjax.interface import Options
from trackjax.io.frames import FrameSource, resize
from trackjax.multi.detector import footage, lanes
from trackjax.multi.detector.completion import complete
from trackjax.multi.detector.files import DETECTOR, Learned, encode_detector
from trackjax.multi.detector.material import SPRITES
from trackjax.multi.detector.network import Weights
from trackjax.multi.detector.scale import limit_scale, round_scale, working_scale
from trackjax.multi.examples import boxes, cues, resting
from trackjax.multi.examples.choice import balance
from trackjax.multi.examples.classifier import load_classifier
from trackjax.multi.examples.discovery import Discovery, discover, with_given
from trackjax.multi.examples.marks import Mark
from trackjax.multi.examples.picture import examples_sheet, sheets_png
from trackjax.multi.hints import Hints, read_hints
from trackjax.multi.scene.background import Background
from trackjax.multi.settings import Hparams, Spec
from trackjax.multi.study import Study, look_ahead, with_frames

_FINE_TUNING = 1 / 4
"""The share of the steps that marks get, when they adapt a detector that was given."""


class Prepared(NamedTuple):
    """One video, ready to be learned from."""

    footage: footage.Footage
    scale: float
    sheet: np.ndarray
    """A picture of its examples."""
    boxes: list[list[float]]
    """Each example's frame, x, y, width and height, in source pixels."""
    empty: Background
    """Its `empty_scene`."""


def prepare(
    spec: Spec, study: Study, source: FrameSource, hints: Hints, seed: int, scale: float | None
) -> Prepared | None:
    """None if there are no examples. The examples choose the `scale`, unless it is given."""
    study = with_frames(study, source, sorted(set(hints.marks.frame.tolist())))
    if hints.detector:
        scale = scale or limit_scale(float(hints.detector.weights.scale), source)
        if len(hints.marks.frame):  # those and the blobs are enough to adapt one
            spec = dataclasses.replace(spec, crops=0)
    found = gather_examples(spec, study, hints, seed)
    if not (examples := found.examples):
        return None
    upright = not spec.divisions and footage.stand_upright(examples)
    if not scale:
        wanted = working_scale(study.background, balance(examples, SPRITES), upright)
        scale = round_scale(study.scale * wanted, source)
    zoom = scale / study.scale
    samples = np.stack([resize(sample, zoom) for sample in study.background.samples])
    if upright and not (hints.object_size or len(hints.boxes) or hints.marks.wanted.any()):
        examples = complete(study.background, examples, samples, zoom)
        found = found._replace(examples=examples)
    looks = cues.rescale(cues.describe(study.background, examples), 1 / study.scale)
    empty = empty_scene(spec, study, hints, looks)
    bare = resting.without_examples(empty, examples)
    places = []
    for sample, corner, mask in examples:
        frame, *shift = study.origins[sample]
        box = np.r_[np.add(corner, shift), mask.shape[::-1]] / study.scale
        places.append((int(frame), *box.round(1).tolist()))
    return Prepared(
        footage.gather(bare, found, samples, looks, scale, zoom, upright, seed),
        scale,
        examples_sheet(study.background, examples),
        list(map(list, dict.fromkeys(places))),
        empty,
    )


def learn(
    spec: Spec, weights: Weights, wanted: list[lanes.Lane], given: Learned | None = None
) -> list[Learned]:
    """A detector for each lane, from these `weights`, or a `given` one that is adapted to it."""
    if given:
        steps, skips = int(_FINE_TUNING * spec.steps), given.provenance.get("skips", spec.skips)
        spec, weights = dataclasses.replace(spec, steps=steps, skips=skips), given.weights
    trained = zip(lanes.train(spec, weights, wanted), wanted, strict=True)
    return [lanes.describe(spec, each, lane.footage, lane.seed) for each, lane in trained]


def files_of(learned: Learned, videos: list[Prepared]) -> dict[str, bytes]:
    """A run's files of a detector, and of the examples that it was learned from."""
    picture = sheets_png([video.sheet for video in videos])
    return {DETECTOR: encode_detector(learned), "examples.png": picture}


def learn_once(
    spec: Spec, hparams: Hparams, weights: Weights, sources: Iterable[FrameSource], options: Options
) -> dict[str, bytes]:
    """The files of one detector for several videos. The first with examples sets its scale."""
    if options.causal or {"detector", "detections"} & options.own.keys():
        raise InputError(
            "--one_detector learns from every video, so it takes no --detector, --detections "
            "or --causal"
        )
    videos = list[Prepared]()
    hinted = [(source, read_hints(source, options)) for source in sources]
    scale = options.scale
    # Where some videos have objects marked, those alone say what an object is.
    marked = [pair for pair in hinted if len(pair[1].marks.frame)]
    taught = any(hints.marks.wanted.any() for _, hints in marked)
    for source, hints in marked if taught else hinted:
        study = look_ahead(spec, source, options.frames)
        if video := prepare(spec, study, source, hints, options.seed, scale):
            videos.append(video)
            scale = video.scale
    if not videos:
        raise InputError("no examples to learn from were found; track one video, to see why")
    lane = lanes.Lane(hparams, footage.pool([video.footage for video in videos]), options.seed)
    return files_of(learn(spec, weights, [lane])[0], videos)


def gather_examples(spec: Spec, study: Study, hints: Hints, seed: int) -> Discovery:
    """Those that are found, and those in the user's boxes. Marked frames must be in the study."""
    background, scale = study.background, study.scale
    allowed = hints.regions_at(background.image.shape[:2]) > 0
    length = hints.object_size and hints.object_size * scale
    found = discover(spec, background, seed, allowed, length, _marks(study, hints))
    given = [boxes.box_example(background, study.first, box * scale) for box in hints.boxes]
    return found._replace(examples=with_given(found.examples, given))


def _marks(study: Study, hints: Hints) -> list[Mark]:
    marks = []
    for frame, (x, y, width, height), wanted in zip(*hints.marks, strict=True):
        sample = int(np.flatnonzero(study.origins[:, 0] == frame)[-1])
        box = np.array([[x, y], [x + width, y + height]]) * study.scale - study.origins[sample, 1:]
        box = box.clip(0, study.background.image.shape[1::-1]).ravel()
        marks.append(Mark(sample, box, bool(wanted), f"the mark at {x:g},{y:g} in frame {frame}"))
    return marks


def empty_scene(spec: Spec, study: Study, hints: Hints, looks: cues.Looks) -> Background:
    """The background without the objects in the user's boxes, or resting ones of those `looks`."""
    classifier, looks = load_classifier(spec.classifier), cues.rescale(looks, study.scale)
    background = resting.without_resting(classifier, study.background, looks)
    return boxes.without_marked(background, hints.boxes * study.scale, study.first)
