import itertools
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
from trackjax.io.sequences import find_sequences
from trackjax.io.training_videos import select_sequences, store_patches
from trackjax.io.weights import backbone
from trackjax.io.weights.backbone import load_backbone
from trackjax.io.weights.tensors import load_tensors
from trackjax.io.weights.vggm import load_vggm
from trackjax.networks.convolution import convolve
from trackjax.training import distil, distillation, targets
from trackjax.training import pretrain as pretrain_module
from trackjax.training.pretrain import pretrain

TINY = {"steps": 4, "checkpoint_steps": 2, "batch_frames": 4, "positives": 1, "negatives": 1}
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
    assert files == [".trackjax-written", "w.loss.csv", "w.loss.png", "w.safetensors"]


def test_resumed_training_equals_unbroken_training(data, unbroken, tmp_path, monkeypatch):
    calls, train_step = [], pretrain_module._train_step

    def interrupt_the_fourth(*arguments):
        calls.append(None)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return train_step(*arguments)

    monkeypatch.setattr(pretrain_module, "_train_step", interrupt_the_fourth)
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


@pytest.fixture
def crowd(tmp_path):
    """A red and a green square that cross a black frame, and a third box that is not scored."""
    for part in ("gt", "img1"):
        (tmp_path / "crowd" / part).mkdir(parents=True)
    rows = ["1,3,1,1,8,8,0"]
    for frame in range(1, 7):
        image = np.zeros((90, 90, 3), np.uint8)
        image[10:20, 5 * frame : 5 * frame + 10, 2] = image[70:80, 60 - frame : 70 - frame, 1] = 255
        cv2.imwrite(str(tmp_path / f"crowd/img1/{frame:06}.png"), image)
        rows += [f"{frame},1,{5 * frame + 1},11,10,10,1", f"{frame},2,{61 - frame},71,10,10,1"]
    (tmp_path / "crowd/gt/gt.txt").write_text("\n".join(rows))
    return find_sequences(tmp_path / "crowd")[0]


def test_every_identity_is_a_target_in_the_middle_of_its_patches(crowd, tmp_path):
    video = store_patches(tmp_path / "patches", crowd, 6, 50, 5)
    assert [len(indices) for indices in video.objects] == [3, 3]
    for channel, indices in enumerate(video.objects):
        for index in indices:
            assert (video[index][20:30, 20:30, channel] == 255).all()
            assert video[index][15:35, 15:35].sum() == 255 * 100
    assert video[video.scenery[-1]].shape == (50, 50, 3)


def test_boxes_beyond_the_last_frame_are_refused(crowd, tmp_path):
    crowd.truth.write_text("7,1,5,5,10,10,1")
    with pytest.raises(InputError, match="boxes in frame 7 of 6"):
        store_patches(tmp_path / "patches", crowd, 6, 50, 5)


def test_a_cut_out_fills_its_box_in_both_views(monkeypatch):
    scenes = itertools.cycle([np.full((320, 320, 3), level, np.uint8) for level in (255, 0)])
    monkeypatch.setattr(targets, "_scenery", lambda *_: next(scenes))
    first, second = (view[..., 0] > 0 for view in targets._pasted([], np.random.default_rng(0)))
    assert (first != second).any()
    for mask in (first, second):
        np.testing.assert_allclose(cv2.boundingRect(np.uint8(mask)), [128, 128, 64, 64], atol=3)


def test_a_layer_fitted_on_one_view_finds_its_own_target_in_the_other():
    random, positive = np.random.default_rng(0), np.arange(4) < 1
    features = random.normal(size=(3, 2, 4, 512))
    features[:, :, 0] += 2 * random.normal(size=(3, 1, 512))
    scores, _ = pretraining._cross_scores(features, positive)
    assert scores.argmax(1).tolist() == [[0, 4, 8]] * 2
    features[:, 1] = np.roll(features[:, 1], 1, 0)
    assert pretraining._cross_scores(features, positive)[0][0].argmax(0).tolist() == [4, 8, 0]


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
    assert main(["distil", str(data), f"--out={out}", "--crops=64", "--epochs=0", weights]) == 0
    assert "conv5 explains" in capsys.readouterr().out
    crops = distil._draw_crops(find_sequences(data), 8, np.random.default_rng(99))
    params = load_vggm(out, network)
    conv1 = network.apply({"params": params}, "conv1", np.float32(crops), method="layer")
    taught = convolve(conv1, params["conv2"]["kernel"], 2, 1).reshape(-1, 256)
    wanted = distillation._consult(teacher, crops)["conv2"].reshape(-1, 256)
    assert np.diag(np.corrcoef(taught.T, wanted.T), 256).mean() > 0.3


@pytest.mark.slow
def test_descent_brings_a_student_nearer_to_the_teacher(data):
    teacher, params = load_backbone(), load_vggm(None, GatedVggM())
    shapes = {name: params[name]["kernel"].shape for name in distillation._TARGETS}
    student = distillation.Student(
        params,
        gains={name: np.ones(shape[3]) for name, shape in shapes.items()},
        whitening={name: 0.1 * np.eye(shape[2]) for name, shape in shapes.items()},
    )
    crops = distil._draw_crops(find_sequences(data), 2, np.random.default_rng(0))
    taught = distillation.descend(teacher, student, crops, 4, [np.arange(2)] * 4)
    before, after = (distillation.explained(teacher, each, crops) for each in (student, taught))
    assert after["conv2"] > before["conv2"] and after["conv5"] > before["conv5"]
