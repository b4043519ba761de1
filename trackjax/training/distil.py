"""Making a VGG-M from a hub network and unlabelled video."""

from collections.abc import Iterable
from pathlib import Path

import jax
import numpy as np
from jaxtyping import UInt8
from tqdm import tqdm

from trackjax.errors import InputError
from trackjax.gated.vggm import CROP_SIZE, GatedVggM
from trackjax.io.atomic import refuse_existing
from trackjax.io.backbone import load_backbone
from trackjax.io.frames import open_frames
from trackjax.io.sequences import Sequence
from trackjax.io.training_videos import cut_patch, select_sequences
from trackjax.io.vggm import save_vggm
from trackjax.training.distillation import distil

TEACHER = "timm/resnet18.tv_in1k"
MOST_CROPS = 16_384
_FRAMES_PER_VIDEO = 32


def distil_to_file(
    data: Path,
    out: Path,
    *,
    crops: int = 3072,
    exclude: Iterable[str] = (),
    keep_otb: bool = False,
    teacher: Path | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> dict[str, float]:
    """Writes the weights, and returns the share of the teacher's variance each layer explains."""
    if not 1 <= crops <= MOST_CROPS:
        raise InputError(f"the number of crops must be from 1 to {MOST_CROPS}, not {crops}")
    refuse_existing(out, overwrite=overwrite)
    sequences = select_sequences(data, exclude, keep_otb).kept
    teacher_params = load_backbone(teacher, TEACHER)
    images = _draw_crops(sequences, crops, np.random.default_rng(seed % 2**32))
    explained, params = {}, {}
    layers = distil(teacher_params, images, jax.random.key(seed % 2**32))
    for name, share, taught in tqdm(layers, "teaching", unit="layer", disable=None, leave=False):
        explained[name], params = round(share, 3), taught
    provenance = {
        "made_by": "distil",
        "teacher": teacher.name if teacher else TEACHER,
        "sequences": [sequence.name for sequence in sequences],
        "crops": crops,
        "seed": seed,
        "variance_explained": explained,
    }
    save_vggm(out, GatedVggM(), params, provenance)
    return explained


def _draw_crops(
    sequences: list[Sequence], count: int, random: np.random.Generator
) -> UInt8[np.ndarray, "count 96 96 3"]:
    crops = []
    for sequence, share in zip(
        sequences, np.array_split(range(count), len(sequences)), strict=True
    ):
        assert sequence.frames is not None
        frames = open_frames(sequence.frames).sample(min(_FRAMES_PER_VIDEO, len(share)))
        crops += [_random_crop(frames[i % len(frames)].image, random) for i in share]
    return np.stack(crops)


def _random_crop(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A few scenes must stand for all, so orientation, colour and contrast are shuffled too."""
    frame = np.array(image.shape[1::-1])
    size = frame.min() * np.exp(random.uniform(-2.3, -0.3) + random.uniform(-0.3, 0.3, 2))
    centre = size / 2 + random.random(2) * (frame - size)
    crop = np.rot90(
        cut_patch(image, np.r_[centre, size], CROP_SIZE), random.choice([0, 0, 1, 2, 3])
    )
    crop = crop[:, :: random.choice([1, -1])].astype(float)
    if random.random() < 0.5:
        crop = crop[..., random.permutation(3)]
    grey = crop.mean(-1, keepdims=True)
    crop = grey + (crop - grey) * random.uniform(0, 2)
    crop = crop.mean() * random.uniform(0.7, 1.2) + (crop - crop.mean()) * random.uniform(0.7, 1.8)
    return crop.clip(0, 255).astype(np.uint8)
