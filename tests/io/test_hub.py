import hashlib

import huggingface_hub
import pytest

from trackjax.errors import InputError
from trackjax.io.weights import hub


@pytest.mark.parametrize("cached", [True, False])
def test_a_pinned_model_is_taken_at_its_revision_and_checked(tmp_path, monkeypatch, cached):
    def find(model, file, revision):
        return str(tmp_path / revision)

    monkeypatch.setitem(hub.PINNED, "a/b", ("abc", hashlib.sha256(b"right").hexdigest()))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", None if cached else find)
    if cached:
        monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", find)
    (tmp_path / "abc").write_bytes(b"right")
    assert hub.fetch("a/b", "") == tmp_path / "abc"
    (tmp_path / "abc").write_bytes(b"wrong")
    with pytest.raises(InputError, match=r"abc is not the model\.safetensors of a/b"):
        hub.fetch("a/b", "")
