import os
import sys

import numpy as np
import pytest

from trackjax.errors import InputError
from trackjax.io.weights.tensors import destination_of, load_tensors, save_tensors

TENSORS = {"b": np.arange(6, dtype=np.float32).reshape(2, 3).T, "a": np.int32(7)}


def test_no_damaged_byte_changes_what_is_loaded_in_silence(tmp_path):
    save_tensors(path := tmp_path / "file", "detector", TENSORS, {"edge": 0.5, "size": (1, 2)})
    whole, refused = path.read_bytes(), 0
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        try:
            loaded = load_tensors(path, "detector")
        except InputError:
            refused += 1
        else:
            np.testing.assert_equal(loaded, (TENSORS, {"edge": 0.5, "size": [1, 2]}))
    assert len(whole) - 20 < refused < len(whole)  # without its name, the checksum is not there


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_name_may_be_in_latin_1(tmp_path):
    save_tensors(path := tmp_path / os.fsdecode(b"caf\xe9"), "detector", TENSORS, {})
    np.testing.assert_equal(load_tensors(path, "detector")[0], TENSORS)


def test_only_a_file_of_the_same_kind_that_is_no_input_may_be_replaced(tmp_path):
    save_tensors(path := tmp_path / "file", "weights", TENSORS, {})
    destination_of(path, "weights", []).require_free(["file"], overwrite=True)
    with pytest.raises(InputError, match="no record of writing it"):
        destination_of(path, "filter bank", []).require_free(["file"], overwrite=True)
    with pytest.raises(InputError, match="is an input"):
        destination_of(path, "weights", [path]).require_free(["file"], overwrite=True)
