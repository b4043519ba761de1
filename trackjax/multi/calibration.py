"""The whole calibration: samples, background, examples and detector, under the user's hints."""

import dataclasses
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from trackjax import settings
from trackjax.errors import Unworkable
from trackjax.interface import Calibration, Options
from trackjax.io.frames import FrameSource, resize
from trackjax.multi import teaching
from trackjax.multi.detector.blocks import round_up, to_canvas
from trackjax.multi.detector.budget import choose_blocks, count_urgent
from trackjax.multi.detector.files import DETECTOR, Learned, load_detector, require_fit
from trackjax.multi.detector.footage import count_objects
from trackjax.multi.detector.lanes import Lane, describe
from trackjax.multi.detector.learning import TrainingSet
from trackjax.multi.detector.network import OBJECT_SIZE, Weights
from trackjax.multi.detector.scale import limit_scale
from trackjax.multi.examples import cues
from trackjax.multi.examples.boxes import unmoved
from trackjax.multi.hints import Hints, read_hints
from trackjax.multi.scene import camera
from trackjax.multi.settings import MOST_BLOCKS, MOST_SLOTS, Hparams, Spec, with_options
from trackjax.multi.start import Start
from trackjax.multi.study import Study, look_ahead, watch

_BLOCKS_PER_OBJECT = 8
_CLEAR = 0.6
"""A stream is watched until its examples have this chance of being whole objects."""


class _Plan(NamedTuple):
    """What a calibration has left to do."""

    given: Learned | None
    """The user's detector, or the one that an interrupted run kept."""
    studies: bool
    seeks_examples: bool
    trains: bool


def calibrate(
    spec: Spec,
    wanted: list[tuple[Hparams, int]],
    weights: Weights,
    source: FrameSource,
    options: Options,
    kept: Mapping[str, bytes],
) -> list[Calibration]:
    """A calibration for each of the `wanted` settings and seeds, which share all that they can.

    It learns a detector, unless the user gave one or an interrupted run `kept` its own.
    """
    hints = read_hints(source, options)
    plan = _plan(spec, hints, kept, options.causal)
    if plan.given and not plan.studies:
        return [_assemble(spec, plan.given, None, None, source, options, hints)] * len(wanted)
    studies = _studies(spec, source, options, hints, [seed for _, seed in wanted])
    videos = {}
    for seed, study in (studies if plan.seeks_examples else {}).items():
        if video := teaching.prepare(spec, study, source, hints, seed, options.scale):
            videos[seed] = video
    lanes = [Lane(each, videos[seed].footage, seed) for each, seed in wanted if seed in videos]
    taught = iter(_teach(spec, weights, lanes, plan))

    def finish(seed: int) -> Calibration:
        study, video, notes = studies[seed], videos.get(seed), []
        if study.warm_up:
            notes = [f"the first {study.warm_up} frames were used to learn the scene"]
        learned = next(taught) if video else plan.given
        if plan.trains and not video:
            notes = [why_no_examples(study)]
        if not learned and spec.network is not None:
            raise Unworkable(why_no_examples(study))
        learned = learned or _idle(weights, source)
        found = _assemble(spec, learned, study, video, source, options, _staying(hints, study))
        return dataclasses.replace(
            found,
            facts=found.facts | ({"example_boxes": video.boxes} if video else {}),
            warm_up=study.warm_up,
            remaining=None if source.rereadable else study.remaining,
            notes=notes,
            files=teaching.files_of(learned, [video]) if video else dict(kept),
        )

    return [finish(seed) for _, seed in wanted]


def gather(spec: Spec, source: FrameSource, options: Options) -> TrainingSet:
    """What `calibrate` would learn a detector from."""
    hints, spec = read_hints(source, options), with_options(spec, options.own)
    study = _study(spec, source, options, hints)
    if video := teaching.prepare(spec, study, source, hints, options.seed, options.scale):
        return video.footage.data
    raise Unworkable(why_no_examples(study))


def _plan(spec: Spec, hints: Hints, kept: Mapping[str, bytes], causal: bool) -> _Plan:
    """Marks adapt a user's detector, and bare weights need the facts of the video's examples."""
    own = hints.detector
    given = _reload(kept[DETECTOR]) if DETECTOR in kept else own
    if given:
        require_fit(spec, given.weights)
    if causal and own and not own.bare:
        return _Plan(given, studies=False, seeks_examples=False, trains=False)
    if DETECTOR in kept:
        return _Plan(given, studies=True, seeks_examples=False, trains=False)
    if own and not len(hints.marks.frame):
        return _Plan(given, studies=True, seeks_examples=own.bare, trains=False)
    return _Plan(given, studies=True, seeks_examples=True, trains=True)


def _teach(spec: Spec, weights: Weights, lanes: list[Lane], plan: _Plan) -> list[Learned]:
    """Weights that are not to be trained only get the examples' facts."""
    if plan.given and not plan.trains:
        scaled = [plan.given.weights._replace(scale=lane.footage.data.scale) for lane in lanes]
        pairs = zip(scaled, lanes, strict=True)
        return [describe(spec, each, lane.footage, lane.seed) for each, lane in pairs]
    return teaching.learn(spec, weights, lanes, plan.given) if lanes else []


def _staying(hints: Hints, study: Study) -> Hints:
    """A marked object that has left its box during a warm-up is found by its looks."""
    if not study.warm_up:
        return hints
    return hints._replace(boxes=hints.boxes[unmoved(study.background, hints.boxes * study.scale)])


def _studies(
    spec: Spec, source: FrameSource, options: Options, hints: Hints, seeds: list[int]
) -> dict[int, Study]:
    """Only a causal run's study depends on the seed, which may end its warm-up sooner."""
    if not options.causal:
        return dict.fromkeys(seeds, _study(spec, source, options, hints))
    seeded = {seed: dataclasses.replace(options, seed=seed) for seed in seeds}
    return {seed: _study(spec, source, each, hints) for seed, each in seeded.items()}


def _study(spec: Spec, source: FrameSource, options: Options, hints: Hints) -> Study:
    def is_clear(study: Study) -> bool:
        quick = dataclasses.replace(spec, outlines="blobs")
        return teaching.gather_examples(quick, study, hints, options.seed).chance > _CLEAR

    if not options.causal:
        study = look_ahead(spec, source, options.frames)
        # A stream's samples are of its start alone, where there may be nothing yet.
        if source.rereadable or study.lively:
            return study
    return watch(spec, source, options.frames, bool(len(hints.boxes)), is_clear)


def why_no_examples(study: Study) -> str:
    changed = study.background.foreground.max((1, 2))
    return (
        f"no examples were found to learn from: {changed.sum()} of {len(changed)} sampled frames "
        "differ from the background, and no outline is like a whole object. Mark one in "
        "`trackjax review`, or with --box"
    )


def _assemble(
    spec: Spec,
    learned: Learned,
    study: Study | None,
    video: teaching.Prepared | None,
    source: FrameSource,
    options: Options,
    hints: Hints,
) -> Calibration:
    """Without a study, the first frame is the background: the detector sees objects in it too."""
    scale = options.scale or limit_scale(float(learned.weights.scale), source)
    about = learned.provenance
    image = resize(np.zeros((source.height, source.width, 3), np.uint8), scale)
    size = image.shape[1::-1]
    facts = {
        name: about.get(name)
        for name in ("examples", "object_size", "upright", "example_chance", "box_growth")
    }
    if len(learned.looks):
        sizes = learned.looks[:, :2].mean(1) + np.log(4 * learned.weights.scale / scale)
        facts["example_size"] = round(float(np.exp(np.median(sizes))), 1)
        facts["example_spread"] = round(float(sizes.std()), 3)
    objects, moving = about.get("crowd", 0), bool(about.get("landmarks"))
    needed = np.array([_BLOCKS_PER_OBJECT * objects])
    if study:
        if video and not (study.warm_up or len(hints.marks.frame)):
            background = video.empty
        else:  # that one has the marked frames among its samples, or lacks boxes that were left
            background = teaching.empty_scene(spec, study, hints, learned.looks)
        image = cv2.resize(background.image, size, interpolation=cv2.INTER_AREA)
        objects = count_objects(background, scale / study.scale)
        needed = count_urgent(background, size, float(learned.weights.contrast))
        # A live camera that has been still so far may yet be knocked.
        moving = study.moving_camera or (options.causal and camera.has_landmarks(background.image))
        facts["contrast_ratio"] = round(background.contrast / float(learned.weights.contrast), 2)
        facts |= {"noise": round(background.noise, 2)}
    boxes = hints.boxes * np.tile(np.divide(size, (source.width, source.height)), 2)
    start = Start.on_canvas(image, bool(study), boxes, hints.regions_at(size[::-1]))
    objects *= smallness(learned.looks, scale)
    # Room for a crowd that grows, and more if its end has not been seen.
    slots = _room((4 if options.causal else 2.5) * objects)
    # Nothing is known of an unstudied video's crowd, so there is room for as many as would fit.
    room = slots if study else max(slots, _room(size[0] * size[1] / OBJECT_SIZE**2 / 2))
    spec = dataclasses.replace(spec, skips=about.get("skips", spec.skips))
    # A user's network runs on whole frames, so nothing would be saved.
    blocks = choose_blocks(needed, size) if spec.network is None else MOST_BLOCKS
    spec = settings.resolve(spec, upright=bool(about.get("upright")))
    spec = settings.resolve(spec, detections=room, slots=slots, blocks=blocks, moving_camera=moving)
    facts |= {"scale": round(scale, 4), "contrast": round(float(learned.weights.contrast), 1)}
    return Calibration(spec, learned.weights, start, scale, to_canvas, facts=facts)


def _room(objects: float) -> int:
    return min(round_up(32 * int(objects / 32 + 1.1), 4), MOST_SLOTS)


def smallness(looks: cues.Looks, scale: float) -> float:
    """How many times more objects a foreground holds, if they could not be enlarged enough."""
    if not len(looks):
        return 1.0
    area = np.median(4 * np.pi * np.exp(looks[:, :2].sum(1)) * looks[:, 2]) * scale**2
    return max(float(OBJECT_SIZE**2 / 2 / area), 1.0)


def _idle(weights: Weights, source: FrameSource) -> Learned:
    """A detector that finds nothing, at a size that costs nothing."""
    heads = {name: 0 * leaf for name, leaf in weights.params["heads"].items()}
    scale = np.float32(min(64 / max(source.width, source.height), 1))
    blind = Weights(weights.params | {"heads": heads}, np.float32(255), scale)
    return Learned(blind, np.zeros((0, 6)), {})


def _reload(data: bytes) -> Learned:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, DETECTOR).write_bytes(data)
        return load_detector(Path(folder, DETECTOR))
