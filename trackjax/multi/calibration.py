"""The whole calibration: samples, background, examples and detector, under the user's hints."""

import dataclasses
import tempfile
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from trackjax import settings
from trackjax.interface import Calibration, Options
from trackjax.io.frames import FrameSource, resize
from trackjax.multi import teaching
from trackjax.multi.detector.blocks import canvas_of, round_up, to_canvas
from trackjax.multi.detector.budget import choose_blocks, count_urgent
from trackjax.multi.detector.files import DETECTOR, Learned, load_detector
from trackjax.multi.detector.footage import count_objects
from trackjax.multi.detector.network import OBJECT_SIZE, Weights
from trackjax.multi.detector.scale import limit_scale
from trackjax.multi.examples import cues
from trackjax.multi.examples.boxes import unmoved
from trackjax.multi.hints import Hints, read_hints
from trackjax.multi.scene import camera
from trackjax.multi.settings import MOST_SLOTS, Spec
from trackjax.multi.start import Start
from trackjax.multi.study import Study, look_ahead, watch

_BLOCKS_PER_OBJECT = 8
_CLEAR = 0.6
"""A stream is watched until its examples have this chance of being whole objects."""


def calibrate(
    spec: Spec,
    _: Any,
    weights: Weights,
    source: FrameSource,
    options: Options,
    kept: dict[str, bytes],
) -> Calibration:
    """Learns a detector, unless the user gave one or an interrupted run `kept` its own."""
    hints = read_hints(source, options)
    if hints.detector and options.causal:
        return _assemble(spec, hints.detector, None, source, options, hints)
    study = _study(spec, source, options, hints)
    files = dict(kept)
    notes = [f"the first {study.warm_up} frames were used to learn the scene"] * bool(study.warm_up)
    examples = {}
    if DETECTOR in kept:
        learned = _reload(kept[DETECTOR])
    elif hints.detector and not len(hints.marks.frame):
        learned = hints.detector
    elif video := teaching.prepare(spec, study, source, hints, options.seed, options.scale):
        learned, files = teaching.learn(spec, weights, [video], options.seed, hints.detector)
        examples = {"example_boxes": video.boxes}
    else:
        learned, notes = hints.detector or _idle(weights, source), [why_no_examples(study)]
    if study.warm_up:  # a marked object that has left its box is found by its looks
        stayed = unmoved(study.background, hints.boxes * study.scale)
        hints = hints._replace(boxes=hints.boxes[stayed])
    calibration = _assemble(spec, learned, study, source, options, hints)
    return dataclasses.replace(
        calibration,
        facts=calibration.facts | examples,
        warm_up=study.warm_up,
        remaining=None if source.rereadable else study.remaining,
        notes=notes,
        files=files,
    )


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
        background = teaching.empty_scene(spec, study, hints, learned.looks)
        image = cv2.resize(background.image, size, interpolation=cv2.INTER_AREA)
        objects = count_objects(background, scale / study.scale)
        needed = count_urgent(background, size, float(learned.weights.contrast))
        # A live camera that has been still so far may yet be knocked.
        moving = study.moving_camera or (options.causal and camera.has_landmarks(background.image))
        facts["contrast_ratio"] = round(background.contrast / float(learned.weights.contrast), 2)
        facts |= {"noise": round(background.noise, 2)}
    boxes = hints.boxes * np.tile(np.divide(size, (source.width, source.height)), 2)
    regions = hints.regions_at(size[::-1])
    spare = np.subtract(canvas_of(regions.shape), regions.shape)
    regions = np.pad(regions, [(0, spare[0]), (0, spare[1])], "edge")
    known = np.bool_(bool(study))
    start = Start(to_canvas(image), known, np.float32(boxes), regions, np.int32(size))
    objects *= smallness(learned.looks, scale)
    # Room for a crowd that grows, and more if its end has not been seen.
    slots = _room((4 if options.causal else 2.5) * objects)
    # Nothing is known of an unstudied video's crowd, so there is room for as many as would fit.
    room = slots if study else max(slots, _room(size[0] * size[1] / OBJECT_SIZE**2 / 2))
    spec = dataclasses.replace(spec, skips=about.get("skips", spec.skips))
    blocks = choose_blocks(needed, size)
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
