import huggingface_hub
import jax.numpy as jnp
import numpy as np
import pytest
from safetensors.numpy import save_file

from trackjax.errors import InputError
from trackjax.io.weights.first_layers import read_candidates

WEIGHTS = np.random.default_rng(0).integers(-9, 9, (96, 3, 7, 7)).astype("f4")
FILTERS = WEIGHTS.transpose(0, 2, 3, 1)
SHAPES = [(8, 1, 3, 3), (8, 96, 3, 3), (8, 8, 3, 3), (3, 3, 8, 8), (8, 8, 1, 1)]
DEEPER = {f"layer{index}": np.ones(shape, "f4") for index, shape in enumerate(SHAPES)}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A hub that has one model, and the list of what was asked of it."""
    asked = []

    def download(model, file, revision):
        asked.append(model)
        if model != "owner/model.in1k":
            raise ConnectionError
        save_file({"stem": WEIGHTS}, tmp_path / file)
        return str(tmp_path / file)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.chdir(tmp_path)
    return asked


def test_overfeats_layout(tmp_path):
    np.concatenate([WEIGHTS.ravel(), np.full(500, 7, "f4")]).tofile(tmp_path / "net_weight_1")
    np.testing.assert_array_equal(read_candidates(tmp_path / "net_weight_1").filters, FILTERS)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, jnp.bfloat16])
def test_the_first_layer_is_found_among_others(tmp_path, dtype):
    save_file({**DEEPER, "z.stem": WEIGHTS.astype(dtype)}, tmp_path / "net.safetensors")
    np.testing.assert_array_equal(read_candidates(tmp_path / "net.safetensors").filters, FILTERS)


@pytest.mark.parametrize("filters", [FILTERS, FILTERS[:, :3, :3], FILTERS[..., :1]])
@pytest.mark.parametrize("order", [(0, 3, 1, 2), (1, 2, 3, 0)], ids=["pytorch", "keras"])
def test_npz_in_either_layout(tmp_path, filters, order):
    np.savez(tmp_path / "net.npz", kernel=filters.transpose(order), bias=np.ones(96))
    np.testing.assert_array_equal(read_candidates(tmp_path / "net.npz").filters, filters)


def test_a_real_first_layer(shared_data):
    path = shared_data / "formats/weights/squeezenet1_0_conv1.npz"
    filters = np.asarray(read_candidates(path).filters)
    np.testing.assert_array_equal(filters[5, :, :, 2], np.load(path)["weight"][5, 2])


def test_a_hub_name(hub):
    np.testing.assert_array_equal(read_candidates("owner/model.in1k").filters, FILTERS)
    with pytest.raises(InputError, match=r"cannot download model\.safetensors"):
        read_candidates("owner/other")


@pytest.mark.parametrize("name", ["banks/mine.safetensors", "./mine", "a/net_weight_1", "a/b/c"])
def test_a_mistyped_path_is_not_sent_to_the_hub(hub, name):
    with pytest.raises(InputError, match="no such file"):
        read_candidates(name)
    assert hub == []


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"left": WEIGHTS, "right": WEIGHTS}, "left, right"),
        ({"bias": np.ones(3)}, "no array of square filters"),
        ({"weight": WEIGHTS * np.nan}, "NaN"),
        ({"weight": np.array([{}])}, "npz of numbers"),
    ],
)
def test_an_unusable_npz_names_the_cause(tmp_path, arrays, cause):
    np.savez(tmp_path / "net.npz", **arrays)
    with pytest.raises(InputError, match=cause):
        read_candidates(tmp_path / "net.npz")


@pytest.mark.parametrize("name", ["net_weight_1", "net.npz", "net.safetensors"])
@pytest.mark.parametrize("repeats", [0, 1, 10_000])
def test_a_failed_download_is_refused(tmp_path, name, repeats):
    (tmp_path / name).write_text("<html>Not Found</html>" * repeats)
    with pytest.raises(InputError, match=name):
        read_candidates(tmp_path / name)
