"""Pre-training the gated VGG-M on a data set: streamed, data-parallel and resumable."""

import contextlib
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
import pandas as pd
from numpy.random import default_rng
from tqdm import tqdm

from trackjax import settings
from trackjax.errors import InputError
from trackjax.gated import pretraining
from trackjax.gated.pretraining import PATCH_CONTEXT, PATCH_SIZE, Recipe
from trackjax.gated.vggm import Params
from trackjax.interface import LEAN
from trackjax.io.frames import open_frames
from trackjax.io.runs.run_folder import RunFolder, remove_work
from trackjax.io.sequences import Inputs, Sequence
from trackjax.io.training_videos import Patches, read_annotations, select_sequences, store_patches
from trackjax.io.weights.tensors import destination_of, digest, load_tensors
from trackjax.io.weights.vggm import KIND, load_vggm, read_matconvnet, save_vggm
from trackjax.runner import hosts
from trackjax.training.targets import draw_targets
from trackjax.viz.training_curve import training_plot

_VALIDATION_TARGETS = 16
_train_step = jax.jit(pretraining.train_step, static_argnums=0, compiler_options=LEAN)
_validate = jax.jit(pretraining.validate, static_argnums=0, compiler_options=LEAN)


def pretrain(
    data: Inputs,
    out: Path,
    *,
    weights: Path | None = None,
    changes: Mapping[str, Any] | None = None,
    exclude: Iterable[str] = (),
    keep_otb: bool = False,
    seed: int = 0,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Writes the weights, and the loss curve beside them as CSV and PNG. Returns their provenance.

    `weights` is the start: one of our files, MatConvNet's .mat, or the shipped ones if None.
    """
    (recipe,) = settings.override(changes or {}, Recipe())
    table, picture = (f"{out.stem}.loss.{kind}" for kind in ("csv", "png"))
    hosts.join()
    selection = select_sequences(data, exclude, keep_otb)
    train, held_out = _split(selection.kept, recipe.validation_videos, seed % 2**32)
    if weights and weights.suffix.lower() == ".mat":
        params = read_matconvnet(weights, recipe.network, jax.random.key(seed % 2**32))
    else:
        params = load_vggm(weights, recipe.network)
    identity = {
        "made_by": "pretrain",
        "settings": settings.as_dict(recipe),
        "seed": seed,
        "start": digest(jax.tree.leaves(params)),
        "trained_on": {sequence.name: _fingerprint(sequence) for sequence in train},
        "validated_on": {sequence.name: _fingerprint(sequence) for sequence in held_out},
        "excluded": selection.excluded,
    }
    work = out.absolute().with_name(f"{out.name}.training")
    if not overwrite and (made := hosts.on_first(lambda: _finished(out, work, identity))):
        return made
    destination = destination_of(out, KIND, [weights])
    folder = RunFolder(work, identity | {"command": "pretrain"}, [], overwrite)

    def read_videos() -> list[Patches]:
        sizes = recipe.frames_per_video, PATCH_SIZE, PATCH_CONTEXT
        shown = tqdm(train + held_out, "reading", disable=None, leave=False)
        return [store_patches(folder.work / f"{i}.patches", v, *sizes) for i, v in enumerate(shown)]

    def begin() -> None:
        destination.require_free([out.name], overwrite)
        destination.require_free([table, picture], overwrite or work.exists())  # they come first
        claimed.enter_context(folder)
        read_videos()

    def finish() -> None:
        with destination.drafting(overwrite=True) as drafts:
            curve.to_csv(drafts / table, index=False, float_format="%.4f")
            training_plot(curve).savefig(drafts / picture)
        with destination.drafting(overwrite) as drafts:
            save_vggm(drafts / out.name, recipe.network, params, provenance)
        claimed.close()  # Windows and NFS cannot remove a folder that holds an open file
        remove_work(work)

    with contextlib.ExitStack() as claimed:
        hosts.on_first(begin)
        videos = read_videos()
        parts = videos[: len(train)], videos[len(train) :]
        params, curve = _train(recipe, params, *parts, seed % 2**32, folder)
        provenance = identity | {
            "loss": round(curve["loss"].tail(recipe.checkpoint_steps).mean(), 4),
            "validation": round(curve["validation"].iloc[-1], 4) if held_out else None,
        }
        hosts.on_first(finish)
    return provenance


def _finished(out: Path, work: Path, identity: dict[str, Any]) -> dict[str, Any] | None:
    """The provenance of `out` if this very run made it."""
    with contextlib.suppress(InputError):
        made = load_tensors(out, KIND)[1]
        if all(made.get(name) == value for name, value in identity.items()):
            remove_work(work)
            return made
    return None


def _split(
    sequences: list[Sequence], count: int, seed: int
) -> tuple[list[Sequence], list[Sequence]]:
    if count >= len(sequences):
        raise InputError(
            f"leaving out {count} of {len(sequences)} videos leaves none to learn from; "
            "lower it with --set=validation_videos=N"
        )
    shuffled = [sequences[i] for i in default_rng(seed).permutation(len(sequences))]
    return shuffled[count:], shuffled[:count]


def _fingerprint(sequence: Sequence) -> str:
    assert sequence.frames is not None
    boxes = read_annotations(sequence).to_numpy(float)
    return digest([boxes, open_frames(sequence.frames).fingerprint()])[:16]


def _train(
    recipe: Recipe,
    params: Params,
    videos: list[Patches],
    held_out: list[Patches],
    seed: int,
    folder: RunFolder,
) -> tuple[Params, pd.DataFrame]:
    mesh = hosts.all_devices()
    targets = -(-recipe.batch_frames // (2 * mesh.size)) * mesh.size
    training = pretraining.start_training(recipe, params)
    training = jax.tree.map(lambda leaf: hosts.place(leaf, mesh, split=False), training)
    losses, scores = np.full((2, recipe.steps), np.nan)
    options = ocp.CheckpointManagerOptions(max_to_keep=1, enable_async_checkpointing=False)
    with ocp.CheckpointManager(folder.work / "checkpoints", options=options) as checkpoints:
        if done := checkpoints.latest_step() or 0:
            like = ocp.args.StandardRestore([training, losses, scores])
            try:
                training, losses, scores = checkpoints.restore(done, args=like)
            except Exception as error:  # Orbax passes on whatever its storage raises
                if not folder.overwrite:
                    raise InputError(
                        f"{checkpoints.directory} is damaged; pass --overwrite to start again"
                    ) from error
                checkpoints.delete(done)
                done = 0
        steps = range(done, recipe.steps)
        for step in tqdm(steps, "training", recipe.steps, initial=done, disable=None, leave=False):
            # A step's draws depend on its number alone, so a resumed run repeats an unbroken one.
            drawn = draw_targets(videos, targets, recipe.made_up, default_rng([seed, 0, step]))
            batch = [hosts.place(part, mesh, split=True) for part in drawn]
            key = jax.random.fold_in(jax.random.key(seed), step)
            training, losses[step] = _train_step(recipe, training, key, *batch)
            if not np.isfinite(losses[step]):
                raise InputError(f"training diverged at step {step + 1}; lower rate or conv_rate")
            if (step + 1) % recipe.checkpoint_steps == 0 or step + 1 == recipe.steps:
                if held_out:
                    views, _ = draw_targets(
                        held_out, _VALIDATION_TARGETS, 0, default_rng([seed, 1])
                    )
                    key = jax.random.key(seed)
                    scores[step] = _validate(recipe, training.params, key, views)
                hosts.on_first(lambda: folder.checkpoint([], {}))  # Orbax holds the state
                _save(checkpoints, step + 1, [training, losses, scores])
    curve = {"step": np.arange(recipe.steps) + 1, "loss": losses, "validation": scores}
    return hosts.fetch(training.params), pd.DataFrame(curve)


def _save(checkpoints: ocp.CheckpointManager, step: int, arrays: Any) -> None:
    def try_the_space() -> None:
        # On a full disk, Orbax prints hundreds of lines from its threads.
        with tempfile.TemporaryFile(dir=checkpoints.directory) as file:
            file.writelines(bytes(leaf.nbytes) for leaf in jax.tree.leaves(arrays))

    hosts.on_first(try_the_space)
    checkpoints.save(step, args=ocp.args.StandardSave(arrays))
