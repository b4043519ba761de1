"""Sweeping `learn-filters`."""

import functools
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from trackjax import settings
from trackjax.columns import POOLED
from trackjax.filters import crbm
from trackjax.filters.bank import FilterBank
from trackjax.io.checks import require_positive
from trackjax.io.footage.axes import Depth
from trackjax.io.sequences import Sequence
from trackjax.runner import hosts
from trackjax.runner.steps import TooLarge
from trackjax.sweeps.inputs import describe_inputs
from trackjax.sweeps.lanes import Lanes, stack
from trackjax.sweeps.subject import DIVERGED, Batch, Row, Trial
from trackjax.training import bank_jobs
from trackjax.training.learn_filters import CHUNK, choose_settings, describe_bank, gather_patches

BANK = "bank.safetensors"


class FilterSweep:
    def __init__(
        self,
        sequences: list[Sequence],
        size: int = 16,
        changes: Mapping[str, Any] | None = None,
        seed: int = 0,
        frames: slice = slice(None),
        scale: float | None = None,
        channel: int | None = None,
        z: Depth = None,
    ) -> None:
        require_positive(scale=scale)
        self.sequences, self.frames, self.channel, self.z = sequences, frames, channel, z
        self.fixed = {"size": size, "seed": seed, "scale": scale or 1.0, **(changes or {})}
        self.names, self.scored = [POOLED], False  # a bank learns from every sequence
        self.metrics = {"reconstruction_error": -1, "dead": -1, "duplicates": -1}
        self.defaults = settings.as_dict(*choose_settings(size, changes or {}))
        self.defaults |= {"seed": seed, "scale": float(scale or 1)}
        self._patches = functools.lru_cache(1)(self._gather)

    def identity(self) -> dict[str, Any]:
        return describe_inputs(self.sequences, self.frames, self.channel, self.z)

    def load(self, values: Mapping[str, Any]) -> Trial:
        changes = self.fixed | dict(values)
        seed, scale = changes.pop("seed"), changes.pop("scale")
        settings.check_limits({"seed": seed}, {"seed": (0, 2**32 - 1)})
        require_positive(scale=scale)
        return Trial(*choose_settings(crbm.Spec.size, changes), None, seed, scale)

    def flags(self, values: Mapping[str, Any]) -> dict[str, Any]:
        chosen = {name: values.get(name, self.fixed[name]) for name in ("size", "scale")}
        return chosen | {"channel": self.channel, "z": self.z}

    def run(self, name: str, batch: Batch) -> Callable[[], list[Row]]:
        spec, scale = batch.trials[0].spec, batch.trials[0].scale
        seeds = sorted({trial.seed for trial in batch.trials})
        needed = 4 * spec.patch_count * spec.patch_size**2 * (len(seeds) > 1) * batch.width
        if needed / jax.device_count() > batch.most_bytes:
            raise TooLarge(f"the patches need {needed / 1e9:.1f} GB")
        patches = {seed: self._patches(spec, scale, seed) for seed in seeds}
        most = max(map(len, patches.values()))  # blank frames leave some seeds fewer
        footage = {
            seed: (np.pad(cut, [(0, most - len(cut)), (0, 0), (0, 0)]), len(cut))
            for seed, cut in patches.items()
        }
        arguments = []
        for trial in batch.trials:
            first_key, key = jax.random.split(jax.random.key(trial.seed))
            data = jax.random.key_data(key), *footage[trial.seed]
            arguments.append((trial.hparams, data, crbm.init(spec, trial.hparams, first_key)))
        lanes, hparams, data, state = stack(_step, spec, arguments, None, batch.width)
        for remaining in range(spec.steps, 0, -CHUNK):
            state, errors = _train(lanes, spec, min(remaining, CHUNK), hparams, data, state)
            errors = hosts.fetch(errors)
            batch.tick()
        filters = hosts.fetch(state.model.filters)
        filters = np.broadcast_to(filters, (lanes.width, *filters.shape[-3:]))
        results = zip(batch.trials, batch.folders, filters, errors.mean(0).tolist(), strict=False)
        return lambda: [self._write(*result) for result in results]

    def _gather(self, spec: crbm.Spec, scale: float, seed: int) -> np.ndarray:
        return gather_patches(spec, self.sequences, self.frames, scale, seed, self.channel, self.z)

    def _write(self, trial: Trial, folder: Path, filters: np.ndarray, error: float) -> Row:
        if not (math.isfinite(error) and np.isfinite(filters).all()):
            return DIVERGED
        bank = FilterBank(jax.numpy.asarray(filters[..., None]))
        record = describe_bank(trial.spec, trial.hparams, trial.seed, self.sequences, bank, error)
        bank_jobs.write_outputs(folder / BANK, bank, self.frames, trial.scale or 1.0, record)
        return {"status": "ok"} | {name: record["figures"][name] for name in self.metrics}


def _step(spec: crbm.Spec, hparams: crbm.Hparams, data: Any, state: crbm.State, _: Any) -> Any:
    key, patches, count = data
    state, info = crbm.learn(spec, hparams, jax.random.wrap_key_data(key), state, patches, count)
    return state, info.error


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _train(lanes: Lanes, spec: crbm.Spec, steps: int, hparams: Any, data: Any, state: Any) -> Any:
    return jax.lax.scan(lambda now, _: lanes(spec, hparams, data, now, None), state, length=steps)
