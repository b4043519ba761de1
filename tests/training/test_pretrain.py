import shutil
import sys
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest

from tests.processes import run_as_two_processes
from trackjax.cli.main import main
from trackjax.errors import InputError
from trackjax.gated import pretraining
from trackjax.gated.vggm import GatedVggM
from trackjax.io import backbone
from trackjax.io.backbone import load_backbone
from trackjax.io.sequences import find_sequences
from trackjax.io.tensors import load_tensors
from trackjax.io.training_videos import select_sequences
from trackjax.io.vggm import load_vggm
from trackjax.networks.convolution import convolve
from trackjax.training import distil, distillation
from trackjax.training import pretrain as pretrain_module
from trackjax.training.pretrain import pretrain

TINY = {"steps": 4, "checkpoint_steps": 2, "batch_frames": 2, "positives": 1, "negatives": 1}
TINY["validation_videos"] = 1


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    for name in ("one", "two", "three", "woman"):
        (folder / name).mkdir()
        (folder / name / "groundtruth.txt").write_text(
            "20,20,16,12\nnan,nan,nan,nan\n22,20,16,12\n"
        )
        for index in (1, 2, 3):
            image = cv2.resize(random.integers(0, 256, (12, 16, 3), np.uint8), (64, 48))
            cv2.imwrite(str(folder / name / f"{index:08}.png"), image)
    return folder


@pytest.fixture(scope="module")
def unbroken(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken") / "w.safetensors"
    pretrain(data, out, changes=TINY)
    return out


def test_every_layer_learns_and_the_run_is_recorded(unbroken):
    before, after = (load_vggm(path, GatedVggM()) for path in (None, unbroken))
    assert all((before[name]["kernel"] != after[name]["kernel"]).any() for name in before)
    _, made = load_tensors(unbroken, "gated VGG-M")
    assert made["excluded"] == ["woman"]
    assert sorted([*made["trained_on"], *made["validated_on"]]) == ["one", "three", "two"]
    curve = pd.read_csv(unbroken.with_name("w.loss.csv"))
    assert curve["validation"].notna().tolist() == [False, True, False, True]
    files = sorted(path.name for path in unbroken.parent.iterdir())
    assert files == ["w.loss.csv", "w.loss.png", "w.safetensors"]


def test_resumed_training_equals_unbroken_training(data, unbroken, tmp_path, monkeypatch):
    calls, train_step = [], pretraining.train_step

    def interrupt_the_fourth(*arguments):
        calls.append(None)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return train_step(*arguments)

    monkeypatch.setattr(pretraining, "train_step", interrupt_the_fourth)
    out = tmp_path / "w.safetensors"
    with pytest.raises(KeyboardInterrupt):
        pretrain(data, out, changes=TINY)
    assert not out.exists()
    with pytest.raises(InputError, match="unfinished run that differs in settings"):
        pretrain(data, out, changes=TINY | {"rate": 0.1})
    pretrain(data, out, changes=TINY)
    assert len(calls) == 6
    assert out.read_bytes() == unbroken.read_bytes()


def test_a_damaged_checkpoint_is_named_and_no_file_stays_open(
    data, unbroken, tmp_path, monkeypatch
):
    def stop_after_a_checkpoint(*arguments):
        save(*arguments)
        assert [path.name for path in open_files(tmp_path)] == [".trackjax-lock"]
        raise KeyboardInterrupt

    def remove(folder, **options):
        assert open_files(folder) == []
        rmtree(folder, **options)

    out, save, rmtree = tmp_path / "w.safetensors", pretrain_module._save, shutil.rmtree
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(pretrain_module, "_save", stop_after_a_checkpoint)
        pretrain(data, out, changes=TINY)
    for path in filter(Path.is_file, tmp_path.glob("*/.trackjax-work/checkpoints/**/*")):
        path.write_bytes(path.read_bytes()[:9])
    with pytest.raises(InputError, match="checkpoints is damaged; pass --overwrite"):
        pretrain(data, out, changes=TINY)
    monkeypatch.setattr(shutil, "rmtree", remove)
    pretrain(data, out, changes=TINY, overwrite=True)
    assert out.read_bytes() == unbroken.read_bytes()


def open_files(folder):
    return [
        path for path in map(Path.resolve, Path("/dev/fd").iterdir()) if path.is_relative_to(folder)
    ]


def test_otb_s_footage_is_learned_from_only_if_asked(data, shared_data):
    assert select_sequences(data, ["one"]).excluded == ["one", "woman"]
    assert select_sequences(data, keep_otb=True).excluded == []
    with pytest.raises(InputError, match="needs --keep_otb"):
        select_sequences(shared_data / "sot/dev")


@pytest.mark.slow
def test_two_processes_learn_what_one_does(data, unbroken, tmp_path):
    flags = [f"--set={name}={value}" for name, value in TINY.items()]
    command = ["pretrain", data, f"--out={tmp_path}/w.safetensors", *flags]
    run_as_two_processes([[sys.executable, "-m", "trackjax", *command]] * 2)
    one, two = (pd.read_csv(folder / "w.loss.csv") for folder in (unbroken.parent, tmp_path))
    np.testing.assert_allclose(two["loss"], one["loss"], atol=0.01)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--exclude=tow", "cannot exclude tow"),
        ("--set=validation_videos=4", "leaves none to learn from"),
        ("--set=steps=0", "steps must be from 1"),
        ("--set=gate_size=2", "gate_size must be one of 1, 3, 5"),
    ],
)
def test_mistakes_give_one_line(data, tmp_path, capsys, flag, message):
    assert main(["pretrain", str(data), f"--out={tmp_path}/w", flag]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(tmp_path.iterdir())


def test_distilled_layers_imitate_the_teacher_on_new_crops(data, tmp_path, capsys):
    out, network, teacher = tmp_path / "taught.safetensors", GatedVggM(), load_backbone()
    weights = f"--weights={backbone.fetch_backbone()}"
    assert main(["distil", str(data), f"--out={out}", "--crops=64", weights]) == 0
    assert "conv5 explains" in capsys.readouterr().out
    crops = distil._draw_crops(find_sequences(data), 8, np.random.default_rng(99))
    params = load_vggm(out, network)
    conv1 = network.apply({"params": params}, "conv1", np.float32(crops), method="layer")
    taught = convolve(conv1, params["conv2"]["kernel"], 2, 1).reshape(-1, 256)
    wanted = distillation._consult(teacher, crops)["conv2"].reshape(-1, 256)
    assert np.diag(np.corrcoef(taught.T, wanted.T), 256).mean() > 0.3
