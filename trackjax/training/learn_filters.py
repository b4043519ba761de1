"""Training a bank of filters on unlabelled footage."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from tqdm import tqdm

from trackjax import settings
from trackjax.errors import InputError
from trackjax.filters import crbm
from trackjax.filters.bank import FilterBank
from trackjax.filters.health import find_dead, find_duplicates
from trackjax.filters.patches import draw_patches
from trackjax.filters.whitening import preprocess
from trackjax.io.checks import open_sequence
from trackjax.io.footage.axes import Depth
from trackjax.io.frames import resize
from trackjax.io.sequences import Sequence, gather_sequences
from trackjax.training import bank_jobs

CHUNK = 100
"""Steps in one compiled call. The reported error is the mean over the last of these."""
_MAX_PATCH_PIXELS = 2**27


def learn_filters(
    inputs: Iterable[str | Path],
    out: Path,
    size: int = 16,
    *,
    changes: Mapping[str, Any] | None = None,
    seed: int = 0,
    frames: slice = slice(None),
    scale: float = 1.0,
    channel: int | None = None,
    z: Depth = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Trains a CRBM, writes its bank and a picture, and returns figures on how well it went."""
    spec, hparams = choose_settings(size, changes or {})
    settings.check_limits({"seed": seed}, {"seed": (0, 2**32 - 1)})
    inputs = list(inputs)
    bank_jobs.check_outputs(out, inputs, overwrite)
    found = gather_sequences(inputs)
    if not found:
        raise InputError("give a video, images or a folder of sequences to learn from")
    patches = gather_patches(spec, found, frames, scale, seed, channel, z)
    model, error = _train(spec, hparams, seed, jnp.asarray(patches))
    bank = FilterBank(model.filters[..., None])
    record = describe_bank(spec, hparams, seed, found, bank, error)
    bank_jobs.write_outputs(out, bank, frames, scale, record)
    return record["figures"]


def describe_bank(
    spec: crbm.Spec,
    hparams: crbm.Hparams,
    seed: int,
    found: list[Sequence],
    bank: FilterBank,
    error: float,
) -> dict[str, Any]:
    """How a bank was made, with `figures` on how well that went."""
    sequences, _ = bank_jobs.share_frames(found, spec.sample_frames)
    figures = {
        "filters": spec.count,
        "size": spec.size,
        "dead": int(find_dead(bank).sum()),
        "duplicates": int(find_duplicates(bank).sum()),
        "reconstruction_error": round(error, 4),
    }
    return {
        "command": "learn-filters",
        "sequences": [sequence.name for sequence in sequences],
        "settings": settings.as_dict(spec, hparams),
        "seed": seed,
        "figures": figures,
    }


def choose_settings(size: int, changes: Mapping[str, Any]) -> tuple[crbm.Spec, crbm.Hparams]:
    """The defaults for a filter size, with `changes` made and checked."""
    size = settings.override(changes, crbm.Spec(size=size), crbm.Hparams())[0].size
    spec, hparams = settings.override(changes, *crbm.settings_for(size))
    limits = {
        "patch_size": (spec.size + spec.pooling - 1, 180),
        "patch_count": (1, _MAX_PATCH_PIXELS // max(spec.patch_size, 1) ** 2),
    }
    settings.check_limits(settings.as_dict(spec, hparams), limits)
    return spec, hparams


def gather_patches(
    spec: crbm.Spec,
    found: list[Sequence],
    frames: slice,
    scale: float,
    seed: int,
    channel: int | None = None,
    z: Depth = None,
) -> np.ndarray:
    """The patches to learn from, cut from frames that are shared among the sequences."""
    sequences, frames_each = bank_jobs.share_frames(found, spec.sample_frames)
    random, patches = np.random.default_rng(seed), []
    for sequence in tqdm(sequences, "reading", unit="sequence", disable=None, leave=False):
        source = open_sequence(sequence, channel=channel, z=z)
        samples = source.sample(frames_each, frames, lambda image: resize(image, scale))
        height, width = samples[0].image.shape[:2]
        if min(height, width) < spec.patch_size:
            raise InputError(
                f"{sequence.name} is {width}x{height} at scale {scale:g}, smaller than a patch of "
                f"{spec.patch_size} px; raise --scale or lower the setting patch_size"
            )
        count = math.ceil(spec.patch_count / (len(sequences) * len(samples)))
        for sample in samples:
            image = np.asarray(preprocess(sample.image))[..., 0]
            patches.append(draw_patches(random, image, count, spec.patch_size))
    if not any(map(len, patches)):
        raise InputError("the frames are blank, so there is nothing to learn from")
    return np.concatenate(patches)


def _train(
    spec: crbm.Spec, hparams: crbm.Hparams, seed: int, patches: jax.Array
) -> tuple[crbm.Model, float]:
    """The trained model, and its reconstruction error over the last chunk of steps."""
    init_key, key = jax.random.split(jax.random.key(seed))
    state = crbm.init(spec, hparams, init_key)
    with tqdm(desc="training", total=spec.steps, unit="step", disable=None, leave=False) as bar:
        for remaining in range(spec.steps, 0, -CHUNK):
            state, info = crbm.train(spec, hparams, key, state, patches, min(remaining, CHUNK))
            error = float(info.error.mean())
            if not math.isfinite(error):
                raise InputError("training diverged; lower learning_rate or gradient_limit")
            bar.update(len(info.error))
    return state.model, error
