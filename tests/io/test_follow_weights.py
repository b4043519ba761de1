import huggingface_hub
import jax
import numpy as np
import pytest
import safetensors.numpy

from tests.reference.vggm import write_matconvnet
from trackjax.errors import InputError
from trackjax.gated.vggm import MEAN_COLOUR, GatedVggM
from trackjax.io.training_videos import select_sequences
from trackjax.io.weights import backbone
from trackjax.io.weights.tensors import ASSETS, load_tensors
from trackjax.io.weights.vggm import SHIPPED, load_vggm, read_matconvnet

NETWORK, KEY = GatedVggM(), jax.random.key(0)
CONVS = [f"conv{number}" for number in range(1, 6)]


@pytest.mark.parametrize("old", [True, False], ids=["filters and biases", "weights"])
def test_matconvnet_layouts_are_read_with_their_own_mean(tmp_path, old):
    params = load_vggm(None, NETWORK)
    write_matconvnet(tmp_path / "m.mat", params, old)
    read = read_matconvnet(tmp_path / "m.mat", NETWORK, KEY)
    for name in CONVS:
        np.testing.assert_array_equal(read[name]["kernel"], params[name]["kernel"])
    np.testing.assert_array_equal(read["conv5"]["bias"], params["conv5"]["bias"])
    window, kernel = np.random.default_rng(0).uniform(0, 255, (7, 7, 3)), read["conv1"]["kernel"]
    ours = np.tensordot(window - MEAN_COLOUR, kernel, 3) + read["conv1"]["bias"]
    theirs = np.tensordot(window - [120, 110, 100], kernel, 3) + params["conv1"]["bias"]
    np.testing.assert_allclose(ours, theirs, atol=1e-3)


@pytest.mark.parametrize(
    "load",
    [
        lambda path: load_vggm(path, NETWORK),
        lambda path: read_matconvnet(path, NETWORK, KEY),
        backbone.load_backbone,
    ],
    ids=["vggm", "matconvnet", "backbone"],
)
def test_damaged_foreign_and_missing_files_are_named(tmp_path, load):
    (tmp_path / "cut").write_bytes(SHIPPED.read_bytes()[:100_000])
    (tmp_path / "empty").touch()
    safetensors.numpy.save_file({"conv1.weight": np.ones(3)}, tmp_path / "foreign")
    for name in ("cut", "empty", "foreign", "missing"):
        with pytest.raises(InputError, match=f"{name}( is damaged|: no such file)"):
            load(tmp_path / name)


def test_another_gate_than_the_files_starts_at_zero():
    assert load_vggm(None, NETWORK)["gate"]["kernel"].any()
    other = load_vggm(None, GatedVggM("conv4", 1))["gate"]["kernel"]
    np.testing.assert_array_equal(other, np.zeros((1, 1, 512, 512)))
    assert "gate" not in load_vggm(None, GatedVggM("none"))


def test_a_failed_download_names_the_file_and_the_flag(monkeypatch):
    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    with pytest.raises(InputError, match=r"model\.safetensors .*resnet18.* --weights"):
        backbone.load_backbone()


def test_shipped_weights_are_small_and_never_saw_otb(shared_data):
    assert sum(path.stat().st_size for path in ASSETS.iterdir()) <= 25e6
    _, made = load_tensors(SHIPPED, "gated VGG-M")
    folders = "sot/train", "mot", "mot-more", "mot-moving"
    allowed = select_sequences([shared_data / folder for folder in folders])
    assert allowed.excluded == ["car1"]
    assert {*made["trained_on"], *made["validated_on"]} == {video.name for video in allowed.kept}
