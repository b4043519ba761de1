"""The whole calibration: samples, background, examples and detector, under the user's hints."""

import dataclasses
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from trackjax import settings
from trackjax.errors import InputError
from trackjax.interface import Calibration, Options
from trackjax.io.frames import FrameSource, resize
from trackjax.multi.calibrate import camera, examples, learning, resting
from trackjax.multi.calibrate.budget import choose_blocks, count_urgent
from trackjax.multi.calibrate.hints import Hints, read_hints
from trackjax.multi.calibrate.material import Example
from trackjax.multi.calibrate.picture import examples_png, examples_sheet, sheets_png
from trackjax.multi.calibrate.study import MOST_PIXELS, Study, look_ahead, watch, why_no_examples
from trackjax.multi.detector.files import DETECTOR, Learned, encode_detector, load_detector
from trackjax.multi.detector.network import OBJECT_SIZE, Weights
from trackjax.multi.settings import MOST_SLOTS, Spec
from trackjax.multi.start import Start

_ENLARGED_PIXELS = 300_000
"""Small objects are enlarged, by at most two, until the frame has this many pixels."""
_BLOCKS_PER_OBJECT = 8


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
    study = None if options.causal else look_ahead(spec, source, options.frames, hints)
    # A stream's samples are of its start alone, where there may be nothing yet.
    if study is None or not (study.blobs or source.rereadable):
        study = watch(spec, source, options.frames, hints)
    files = dict(kept)
    notes = [f"the first {study.warm_up} frames were used to learn the scene"] * bool(study.warm_up)
    if DETECTOR in kept or hints.detector:
        learned = hints.detector or _reload(kept[DETECTOR])
    elif found := gather_examples(spec, study, hints, options.seed):
        scale = options.scale or choose_scale(study, found, source)
        scene = study.background
        learned = learning.learn(spec, weights, scene, found, study.scale, scale, options.seed)
        files = {DETECTOR: encode_detector(learned), "examples.png": examples_png(scene, found)}
    else:
        learned, notes = _idle(weights, source), [why_no_examples(study)]
    if study.warm_up:  # a marked object that has left its box is found by its looks
        stayed = resting.unmoved(study.background, hints.boxes * study.scale)
        hints = hints._replace(boxes=hints.boxes[stayed])
    return dataclasses.replace(
        _assemble(spec, learned, study, source, options, hints),
        warm_up=study.warm_up,
        remaining=None if source.rereadable else study.remaining,
        notes=notes,
        files=files,
    )


def learn_once(
    spec: Spec, weights: Weights, sources: Iterable[FrameSource], options: Options
) -> dict[str, bytes]:
    """The files of one detector for several videos. The first with examples sets its scale."""
    if options.causal or {"detector", "detections"} & options.own.keys():
        raise InputError(
            "--one_detector learns from every video, so it takes no --detector, --detections "
            "or --causal"
        )
    videos, sheets, scale = [], [], options.scale or 0.0
    for source in sources:
        hints = read_hints(source, options)
        study = look_ahead(spec, source, options.frames, hints)
        if found := gather_examples(spec, study, hints, options.seed):
            scale = scale or choose_scale(study, found, source)
            videos.append(
                learning.gather(study.background, found, study.scale, scale, options.seed)
            )
            sheets.append(examples_sheet(study.background, found))
    if not videos:
        raise InputError("no examples to learn from were found; track one video, to see why")
    learned = learning.train(spec, weights, learning.pool(videos), scale, options.seed)
    return {DETECTOR: encode_detector(learned), "examples.png": sheets_png(sheets)}


def gather_examples(spec: Spec, study: Study, hints: Hints, seed: int) -> list[Example]:
    """Those that the user marked, repeated to make a third of all, and those that are found."""
    length = hints.object_size and hints.object_size * study.scale
    found = examples.find_examples(spec, study.background, study.blobs, length, seed)
    found = hints.within(found, study.background.image.shape)
    marked = examples.marked_examples(study.background, hints.boxes * study.scale, study.first)
    return marked * (len(found) // (2 * len(marked) + 1) + 1) + found


def choose_scale(study: Study, found: list[Example], source: FrameSource) -> float:
    """Working pixels in a source pixel, in steps, so that similar videos share a program."""
    scale, pixels = study.scale * learning.working_scale(found), source.width * source.height
    most = min(np.clip(np.sqrt(_ENLARGED_PIXELS / pixels), 1, 2), np.sqrt(MOST_PIXELS / pixels))
    return float(np.float32(min(2 ** (round(4 * np.log2(scale)) / 4), most)))


def _assemble(
    spec: Spec,
    learned: Learned,
    study: Study | None,
    source: FrameSource,
    options: Options,
    hints: Hints,
) -> Calibration:
    """Without a study, the first frame is the background: the detector sees objects in it too."""
    scale, about = options.scale or float(learned.weights.scale), learned.provenance
    image = resize(np.zeros((source.height, source.width, 3), np.uint8), scale)
    size = image.shape[1::-1]
    facts = {name: about.get(name) for name in ("examples", "object_size", "upright")}
    objects, moving = about.get("crowd", 0), bool(about.get("landmarks"))
    needed = np.array([_BLOCKS_PER_OBJECT * objects])
    if study:
        background = resting.without_look_alikes(study.background, learned.looks, study.scale)
        image = cv2.resize(background.image, size, interpolation=cv2.INTER_AREA)
        objects = learning.count_objects(background, scale / study.scale)
        needed = count_urgent(background, size, float(learned.weights.contrast))
        # A live camera that has been still so far may yet be knocked.
        moving = study.moving_camera or (options.causal and camera.has_landmarks(background.image))
        facts |= {"plain_ground": background.plain, "noise": round(background.noise, 2)}
    boxes = hints.boxes * np.tile(np.divide(size, (source.width, source.height)), 2)
    start = Start(image, np.bool_(bool(study)), np.float32(boxes), hints.regions_at(size[::-1]))
    objects *= smallness(learned.looks, scale)
    # Room for a crowd that grows, and more if its end has not been seen.
    room = min(32 * int(np.ceil((4 if options.causal else 2.5) * objects / 32 + 0.1)), MOST_SLOTS)
    spec = dataclasses.replace(spec, skips=about.get("skips", spec.skips))
    blocks = choose_blocks(needed, size)
    spec = settings.resolve(spec, detections=room, slots=room, blocks=blocks, moving_camera=moving)
    facts |= {"scale": round(scale, 4), "contrast": round(float(learned.weights.contrast), 1)}
    return Calibration(spec, learned.weights, start, scale, facts=facts)


def smallness(looks: resting.Looks, scale: float) -> float:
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
