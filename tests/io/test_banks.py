import json

import numpy as np
import pytest

from trackjax.errors import InputError
from trackjax.filters.health import find_duplicates
from trackjax.io.banks import KIND, SHIPPED, load_bank
from trackjax.io.weights.tensors import ASSETS, load_tensors, save_tensors


@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_banks_were_learned_and_name_no_folder(name):
    size = int(name.removeprefix("crbm"))
    assert load_bank(name).filters.shape == (24, size, size, 1)
    provenance = load_tensors(ASSETS / f"{name}.safetensors", KIND)[1]
    assert provenance["command"] == "learn-filters"
    assert provenance["figures"]["dead"] == 0
    assert "/" not in json.dumps(provenance)


def test_the_default_bank_is_distinct_edges_of_all_orientations():
    bank = load_bank("crbm16")
    assert find_duplicates(bank).sum() <= 2
    dy, dx = np.gradient(np.asarray(bank.filters)[..., 0], axis=(1, 2))
    # The doubled angle of the gradients: its mean has length 1 for a straight edge, 0 for noise.
    direction = ((dx + 1j * dy) ** 2).sum((1, 2)) / (dx**2 + dy**2).sum((1, 2))
    edges = direction[abs(direction) > 0.5]
    assert len(edges) >= 18
    assert set(np.round(np.angle(edges) / (np.pi / 2)) % 4) == {0, 1, 2, 3}


def test_an_unknown_name_lists_the_shipped_ones():
    with pytest.raises(InputError, match="crbm4, crbm8"):
        load_bank("crbm12")


@pytest.mark.parametrize(
    ("tensors", "cause"),
    [
        ({"other": np.ones(3)}, "shape"),
        ({"filters": np.ones((2, 4, 5, 1))}, "shape"),
        ({"filters": np.ones((2, 4, 4, 2))}, "shape"),
        ({"filters": np.ones((1, 65, 65, 1))}, "limit"),
        ({"filters": np.zeros((2, 4, 4, 1))}, "all zero"),
    ],
)
def test_a_file_that_is_no_bank_is_refused(tmp_path, tensors, cause):
    save_tensors(tmp_path / "bank", KIND, tensors, {})
    with pytest.raises(InputError, match=cause):
        load_bank(tmp_path / "bank")
