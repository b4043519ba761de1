"""Programs that are found on disk by their source."""

import dataclasses
import subprocess
import sys
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from jaxlib import xla_client

from trackjax import provenance
from trackjax.multi.settings import Spec
from trackjax.runner import programs

PROGRAM = """import pathlib, sys, jax, numpy as np
from trackjax import provenance
from trackjax.runner import programs
def step(spec, matrix):
    print("traced")
    return jax.numpy.linalg.solve(matrix, matrix.sum(1))
provenance.users_code = lambda stages: None
programs.keep_in(pathlib.Path(sys.argv[1]))
call = jax.jit(lambda step, spec, *given: step(spec, *given), static_argnums=(0, 1))
matrix = np.float32([[2, 1], [1, 3]])
print(programs.build(call, step, (), (matrix,), None)(matrix).round(3))"""


def test_a_later_process_runs_the_program_without_tracing_it_unless_it_is_damaged(tmp_path):
    def run():
        return subprocess.check_output([sys.executable, "-c", PROGRAM, tmp_path], text=True)

    assert (run(), run()) == ("traced\n[1. 1.]\n", "[1. 1.]\n")
    (stored,) = tmp_path.iterdir()
    stored.write_bytes(stored.read_bytes()[:-99])
    assert (run(), run()) == ("traced\n[1. 1.]\n", "[1. 1.]\n")


@pytest.mark.skipif(jax.device_count() > 1, reason="programs are kept only for one device")
def test_other_settings_shapes_or_source_get_another_program_and_a_users_code_none(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(programs, "_folder", tmp_path)
    call = jax.jit(lambda _, spec, values: spec.rounds * values, static_argnums=(0, 1))

    def run(spec, count, step=provenance.describe):
        programs._surroundings.cache_clear()
        values = np.ones(count, np.float32)
        result = programs.build(call, step, spec, (values,), None)(values)
        return result.sum(), len(list(tmp_path.iterdir()))

    other = dataclasses.replace(Spec(), rounds=5)
    assert [run(Spec(), 1), run(Spec(), 1), run(other, 1)] == [(4, 1), (4, 1), (5, 2)]
    assert [run(other, 2), run(other, 3, lambda: None)] == [(10, 3), (15, 3)]
    monkeypatch.setattr(provenance, "CODE", "edited")
    assert run(other, 2) == (10, 4)


def test_another_processor_gets_another_program(monkeypatch):
    def surroundings():
        programs._surroundings.cache_clear()
        return programs._surroundings()

    here = surroundings()
    assert surroundings() == here
    other = SimpleNamespace(fingerprint=lambda: 1)
    monkeypatch.setattr(xla_client, "get_topology_for_devices", lambda devices: other)
    assert surroundings() != here
    programs._surroundings.cache_clear()
