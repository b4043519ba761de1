"""Making a VGG-M from a hub network and unlabelled video."""

from collections.abc import Iterable
from pathlib import Path

import jax
import numpy as np
from jaxtyping import UInt8
from tqdm import tqdm

from trackjax.errors import InputError
from trackjax.gated.vggm import CROP_SIZE, GatedVggM
from trackjax.io.frames import open_frames
from trackjax.io.sequences import Inputs, Sequence
from trackjax.io.training_videos import cut_patch, detail, random_box, select_sequences
from trackjax.io.weights.backbone import load_backbone
from trackjax.io.weights.tensors import destination_of
from trackjax.io.weights.vggm import KIND, save_vggm
from trackjax.training import distillation

TEACHER = "timm/resnet18.tv_in1k"
MOST_CROPS = 16_384
_FRAMES_PER_VIDEO = 32
_TEST_CROPS = 256


def distil_to_file(
    data: Inputs,
    out: Path,
    *,
    crops: int = 8192,
    epochs: int = 2,
    exclude: Iterable[str] = (),
    keep_otb: bool = False,
    teacher: Path | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> dict[str, float]:
    """Writes the weights, and returns the share of the teacher's variance given on new crops."""
    if not 1 <= crops <= MOST_CROPS:
        raise InputError(f"the number of crops must be from 1 to {MOST_CROPS}, not {crops}")
    if epochs < 0:
        raise InputError(f"the number of epochs must be 0 or more, not {epochs}")
    destination = destination_of(out, KIND, [teacher])
    destination.require_free([out.name], overwrite)
    sequences = select_sequences(data, exclude, keep_otb).kept
    teacher_params = load_backbone(teacher, TEACHER)
    random = np.random.default_rng(seed % 2**32)
    images = _draw_crops(sequences, crops + min(crops, _TEST_CROPS), random)
    images, unseen = images[:crops], images[crops:]
    student = distillation.fit(teacher_params, images, jax.random.key(seed % 2**32))
    at_first = distillation.explained(teacher_params, student, unseen)
    size = min(distillation.BATCH, crops)
    order = random.permuted(np.tile(np.arange(crops), (epochs, 1)), axis=1).ravel()
    batches = order[: len(order) // size * size].reshape(-1, size)
    shown = tqdm(batches, "teaching", disable=None, leave=False)
    student = distillation.descend(teacher_params, student, images, len(batches), shown)
    explained = distillation.explained(teacher_params, student, unseen)
    provenance = {
        "made_by": "distil",
        "teacher": teacher.name if teacher else TEACHER,
        "sequences": [sequence.name for sequence in sequences],
        "crops": crops,
        "epochs": epochs,
        "seed": seed,
        "variance_explained_by_least_squares": at_first,
        "variance_explained": explained,
    }
    with destination.drafting(overwrite) as drafts:
        save_vggm(drafts / out.name, GatedVggM(), student.params, provenance)
    return explained


def _draw_crops(
    sequences: list[Sequence], count: int, random: np.random.Generator
) -> UInt8[np.ndarray, "count 96 96 3"]:
    """Twice as many are cut, and those with more detail are likelier to be kept."""
    crops = []
    shares = np.array_split(range(2 * count), len(sequences))
    for sequence, share in zip(sequences, shares, strict=True):
        assert sequence.frames is not None
        frames = open_frames(sequence.frames).sample(min(_FRAMES_PER_VIDEO, len(share)))
        images = (frames[i % len(frames)].image for i in share)
        crops += [cut_patch(image, random_box(image, random), CROP_SIZE) for image in images]
    odds = np.array([detail(crop) for crop in crops]) + 0.01
    kept = random.choice(len(crops), count, replace=False, p=odds / odds.sum())
    return np.stack([_vary(crops[i], random) for i in random.permutation(kept)])


def _vary(crop: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A few scenes must stand for all, so orientation, colour and contrast are shuffled."""
    crop = np.rot90(crop, random.choice([0, 0, 1, 2, 3]))
    crop = crop[:, :: random.choice([1, -1])].astype(np.float32)
    if random.random() < 0.5:
        crop = crop[..., random.permutation(3)]
    grey = crop.mean(-1, keepdims=True)
    crop = grey + (crop - grey) * random.uniform(0, 2)
    crop = crop.mean() * random.uniform(0.7, 1.2) + (crop - crop.mean()) * random.uniform(0.7, 1.8)
    return crop.clip(0, 255).astype(np.uint8)
