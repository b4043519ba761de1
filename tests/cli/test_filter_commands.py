import json

import cv2
import numpy as np
import pytest

from trackjax.cli.main import main
from trackjax.filters.bank import join, split
from trackjax.io.banks import KIND, load_bank, save_bank
from trackjax.io.weights.tensors import load_tensors, save_tensors

TINY = ["--size=4", "--set=steps=20", "--set=count=3", "--set=patch_size=16"]
LEARN = ["learn-filters", "scene", "--out=out.safetensors", *TINY]
SELECT = ["select-filters", "small", "large", "--data=scene", "--out=out.safetensors"]
ONE = "--set=count=1"


def grating(size, axis):
    wave = np.tile(np.cos(np.pi / 4 * (np.arange(size) - (size - 1) / 2) + 1.5), (size, 1))
    return np.float32(wave if axis == "x" else wave.T)[..., None]


@pytest.fixture(autouse=True)
def scene(tmp_path, monkeypatch):
    """A box on faint noise, with stripes along x in frames 0 to 2 and along y in frames 3 and 4."""
    monkeypatch.chdir(tmp_path)
    for folder in ("scene/img1", "scene/gt", "blank"):
        (tmp_path / folder).mkdir(parents=True)
    for frame, axis in enumerate("xxxyy"):
        image = np.random.default_rng(frame).normal(128, 4, (96, 128, 1))
        image[28:68, 60:100] = 128 + 100 * grating(40, axis)
        cv2.imwrite(f"scene/img1/{frame + 1}.png", image.astype("u1"))
    cv2.imwrite("blank/1.png", np.full((96, 128), 200, "u1"))
    rows = [f"{frame},1,61,29,40,40,1,-1,-1,-1\n" for frame in range(1, 6)]
    (tmp_path / "scene/gt/gt.txt").write_text("".join([*rows, "1,2,900,900,9,9,1,-1,-1,-1\n"]))
    save_bank(tmp_path / "small", join([grating(8, "y"), 3 * grating(8, "x")]), {})
    save_bank(tmp_path / "large", join([np.ones((16, 16, 1)), np.zeros((16, 16, 1))]), {})
    colour = np.stack([grating(8, axis) * np.float32([1, 0.5, 0.2]) for axis in "yx"])
    np.savez("net.npz", weight=colour.transpose(0, 3, 1, 2))


def test_learning_writes_a_bank_that_the_seed_fixes(tmp_path, capsys):
    out, contents = tmp_path / "out.safetensors", []
    for seed in (1, 1, 2):
        command = [LEARN[0], str(tmp_path / "scene"), *LEARN[2:], "--frames=1:", "--overwrite"]
        assert main([*command, f"--seed={seed}"]) == 0
        contents.append((np.asarray(load_bank(out).filters).tobytes(), out.read_bytes()))
    assert contents[0] == contents[1]
    assert contents[0][0] != contents[2][0]
    tensors, provenance = load_tensors(out, KIND)
    assert tensors["filters"].shape == (3, 4, 4, 1)
    np.testing.assert_allclose(np.square(tensors["filters"]).sum((1, 2, 3)), 1, atol=1e-5)
    assert (provenance["sequences"], provenance["settings"]["steps"]) == (["scene"], 20)
    assert "/" not in json.dumps(provenance)
    assert cv2.imread("out.png").std() > 0
    assert "duplicates" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flags", "axis"), [(["--frames=:3"], "x"), (["--frames=-2:"], "y"), (["--frames=::2"], "x")]
)
def test_selection_keeps_the_filter_that_matches_the_object(flags, axis):
    assert main(["select-filters", "small", *SELECT[3:], ONE, *flags]) == 0
    expected = grating(8, axis) / np.linalg.norm(grating(8, axis))
    np.testing.assert_allclose(load_bank("out.safetensors").filters[0], expected, atol=1e-6)


def test_boxes_follow_the_scale(tmp_path):
    save_bank(tmp_path / "pixel", join([np.ones((1, 1, 3))]), {})
    for frame in range(1, 6):
        image = np.zeros((96, 128), "u1")
        image[28:68, 60:100] = 255
        cv2.imwrite(f"scene/img1/{frame}.png", image)
    assert main(["select-filters", "pixel", *SELECT[3:], ONE, "--scale=0.5"]) == 0
    assert load_tensors(tmp_path / "out.safetensors", KIND)[1]["kept"][0]["score"] > 0.999


def test_selection_mixes_sizes_and_drops_dead_or_repeated_filters(capsys):
    assert main([*SELECT, "small", "--set=count=4"]) == 1
    assert "cannot keep 4 of 3" in capsys.readouterr().err
    assert main([*SELECT, "--set=count=3"]) == 0
    assert sorted(map(len, split(load_bank("out.safetensors")))) == [8, 8, 16]
    assert len(capsys.readouterr().out.splitlines()) == 4


@pytest.mark.parametrize(("grey", "channels"), [("false", 3), ("true", 1)])
def test_selection_from_a_network_on_one_targets_boxes(tmp_path, grey, channels):
    (tmp_path / "scene/gt/gt.txt").unlink()
    (tmp_path / "scene/groundtruth_rect.txt").write_text("61,29,40,40\n" * 3 + "0,0,0,0\n" * 2)
    assert main(["select-filters", "net.npz", *SELECT[3:], ONE, f"--set=grey={grey}"]) == 0
    tensors, provenance = load_tensors(tmp_path / "out.safetensors", KIND)
    assert tensors["filters"].shape == (1, 8, 8, channels)
    assert (provenance["kept"][0]["filter"], provenance["objects"]) == (1, 3)


def test_a_bank_is_not_replaced_unasked(tmp_path, capsys):
    save_tensors(tmp_path / "out.safetensors", KIND, {}, {})
    assert main(LEARN) == 1
    assert "pass --overwrite" in capsys.readouterr().err


@pytest.mark.parametrize("command", [LEARN, [*SELECT, ONE]])
@pytest.mark.parametrize("name", ["out.safetensors", "out.png"])
def test_someone_elses_file_is_never_replaced(tmp_path, capsys, command, name):
    (tmp_path / name).write_text("mine")
    assert main(command) == main([*command, "--overwrite"]) == 1
    assert capsys.readouterr().err.count(f"{name} already exists") == 2
    assert [path.read_text() for path in tmp_path.glob("out.*")] == ["mine"]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (LEARN[:2], "--out is required"),
        ([LEARN[0], *LEARN[2:]], "give a video"),
        ([*LEARN, "missing.mp4"], "does not exist"),
        ([LEARN[0], "blank", *LEARN[2:]], "blank"),
        ([*LEARN, "--size=0"], "size must be from 2 to 64"),
        ([*LEARN, "--set=step=3"], "near ones: steps"),
        ([*LEARN, "--set=sigma=0"], "sigma must be"),
        ([*LEARN, "--set=patch_size=4"], "patch_size must be from 5"),
        ([*LEARN, "--seed=-1"], "seed must be"),
        ([*LEARN, "--scale=0.1"], "smaller than a patch"),
        ([*LEARN, "--scale=0"], "scale must be"),
        ([*LEARN, "--frames=9:"], "select nothing"),
        ([*LEARN, "--out=out.png"], "picture's name"),
        ([*LEARN, "blank/1.png", "--out=blank/1.bank", "--overwrite"], "is an input"),
        ([SELECT[0], *SELECT[3:]], "at least one bank"),
        ([*SELECT, "--data=blank"], "no annotated sequence"),
        ([*SELECT, "net.npz"], "grey=true"),
        ([*SELECT, ONE, "--frames=9:"], "no box"),
        ([*SELECT, ONE, "--frames=::0"], "step"),
        ([*SELECT, "--set=bins=1"], "bins must be"),
    ],
)
def test_a_mistake_gives_one_line_and_no_output(tmp_path, capsys, command, cause):
    assert main(command) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not list(tmp_path.glob("*out*"))
