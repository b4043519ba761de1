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
from trackjax.filters.bank import MAX_SIZE, FilterBank
from trackjax.filters.health import find_dead, find_duplicates
from trackjax.filters.patches import draw_patches
from trackjax.filters.whitening import preprocess
from trackjax.io.frames import resize
from trackjax.io.sequences import Sequence, find_sequences
from trackjax.runs import bank_jobs
from trackjax.runs.checks import open_sequence

_CHUNK = 100
_MAX_PATCH_PIXELS = 2**27
_LIMITS: dict[str, tuple[float, float]] = {
    "size": (2, MAX_SIZE),
    "count": (1, 256),
    "pooling": (1, 8),
    "sample_frames": (1, 1024),
    "steps": (1, 10**7),
    **dict.fromkeys(["first_sigma", "sigma", "input_variance", "first_weight"], (0.0001, 100)),
    **dict.fromkeys(["learning_rate", "gradient_limit", "sparsity_gain", "off_centre"], (0, 100)),
    **dict.fromkeys(["final_rate", "weight_decay", "sparsity", "warm_up", "annealing"], (0, 1)),
    **dict.fromkeys(["first_momentum", "momentum"], (0, 0.999)),
}


def learn_filters(
    inputs: Iterable[str | Path],
    out: Path,
    size: int = 16,
    *,
    changes: Mapping[str, Any] | None = None,
    seed: int = 0,
    frames: slice = slice(None),
    scale: float = 1.0,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Trains a CRBM, writes its bank and a picture, and returns figures on how well it went."""
    spec, hparams = choose_settings(size, changes or {})
    settings.check_limits({"seed": seed}, {"seed": (0, 2**32 - 1)})
    inputs = list(inputs)
    bank_jobs.check_outputs(out, inputs, overwrite)
    found = [sequence for path in inputs for sequence in find_sequences(path)]
    if not found:
        raise InputError("give a video, images or a folder of sequences to learn from")
    sequences, frames_each = bank_jobs.share_frames(found, spec.sample_frames)
    patches = _gather_patches(spec, sequences, frames_each, frames, scale, seed)
    model, error = _train(spec, hparams, seed, jnp.asarray(patches))

    bank = FilterBank(model.filters[..., None])
    figures = {
        "filters": spec.count,
        "size": spec.size,
        "dead": int(find_dead(bank).sum()),
        "duplicates": int(find_duplicates(bank).sum()),
        "reconstruction_error": round(error, 4),
    }
    record = {
        "command": "learn-filters",
        "sequences": [sequence.name for sequence in sequences],
        "settings": settings.as_dict(spec, hparams),
        "seed": seed,
        "figures": figures,
    }
    bank_jobs.write_outputs(out, bank, frames, scale, record)
    return figures


def choose_settings(size: int, changes: Mapping[str, Any]) -> tuple[crbm.Spec, crbm.Hparams]:
    """The defaults for a filter size, with `changes` made and checked."""
    size = settings.override(changes, crbm.Spec(size=size), crbm.Hparams())[0].size
    settings.check_limits({"size": size}, {"size": _LIMITS["size"]})
    spec, hparams = settings.override(changes, *crbm.settings_for(size))
    limits = {
        **_LIMITS,
        "patch_size": (spec.size + spec.pooling - 1, 180),
        "patch_count": (1, _MAX_PATCH_PIXELS // max(spec.patch_size, 1) ** 2),
    }
    settings.check_limits(settings.as_dict(spec, hparams), limits)
    return spec, hparams


def _gather_patches(
    spec: crbm.Spec,
    sequences: list[Sequence],
    frames_each: int,
    frames: slice,
    scale: float,
    seed: int,
) -> np.ndarray:
    random, patches = np.random.default_rng(seed), []
    for sequence in tqdm(sequences, "reading", unit="sequence", disable=None, leave=False):
        source = open_sequence(sequence)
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
        for remaining in range(spec.steps, 0, -_CHUNK):
            state, info = crbm.train(spec, hparams, key, state, patches, min(remaining, _CHUNK))
            error = float(info.error.mean())
            if not math.isfinite(error):
                raise InputError("training diverged; lower learning_rate or gradient_limit")
            bar.update(len(info.error))
    return state.model, error
