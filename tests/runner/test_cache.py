import os
import types

import pytest

from trackjax.errors import InputNote
from trackjax.runner import cache


@pytest.fixture
def config(monkeypatch):
    """JAX's settings, apart from those of this process."""
    values = {"jax_enable_compilation_cache": True, "jax_compilation_cache_dir": None}
    config = types.SimpleNamespace(values=values, update=values.__setitem__)
    monkeypatch.setattr(cache, "jax", types.SimpleNamespace(config=config))
    return values


@pytest.mark.parametrize("mode", [0o755, 0o1777])
def test_a_private_cache_is_used_and_loses_its_old_entries(tmp_path, config, mode):
    tmp_path.chmod(mode)
    (folder := tmp_path / "trackjax-compiled").mkdir(0o700)
    (folder / "autotune").mkdir()
    for name, time in [("old", 0), ("autotune", 1)]:
        (folder / name).touch()
        os.utime(folder / name, (time, time))
    cache.enable_cache(tmp_path)
    assert config["jax_compilation_cache_dir"] == str(folder)
    assert [path.name for path in folder.iterdir()] == ["autotune"]


@pytest.mark.parametrize(("above", "own"), [(0o755, 0o777), (0o755, 0o770), (0o777, 0o700)])
def test_a_cache_that_others_can_write_to_is_not_used(tmp_path, config, above, own):
    (folder := tmp_path / "trackjax-compiled").mkdir()
    folder.chmod(own)
    tmp_path.chmod(above)
    with pytest.warns(InputNote, match="others can write to"):
        cache.enable_cache(tmp_path)
    assert config["jax_compilation_cache_dir"] is None
