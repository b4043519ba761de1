"""Runs the docs' commands and examples, on a small synthetic scene under each data set's name."""

import doctest
import importlib
import inspect
import os
import pkgutil
import re
import shlex
import shutil
import subprocess
import sys
import types
from pathlib import Path

import motmetrics
import numpy as np
import pandas as pd
import pytest
import tifffile
from absl import flags

import trackjax
from tests import docs_results
from tests.reference.toolkits import trackeval_scores
from tests.reference.vggm import write_matconvnet
from trackjax.cli.main import main
from trackjax.columns import BOX
from trackjax.gated.vggm import GatedVggM
from trackjax.io.frames import open_frames
from trackjax.io.runs.encoding import write_video
from trackjax.io.scenes import swarm_scene, write_scene
from trackjax.io.weights.vggm import load_vggm
from trackjax.metrics.scoring import score
from trackjax.viz.overlay import corners_of

SCENE = docs_results.OBJECTS, docs_results.FRAMES, docs_results.SIDE
ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
GUIDES = [ROOT / f"docs/guides/{name}.md" for name in docs_results.GUIDES]
"""Each block of these needs the files of the one before."""
SMALL_VGGM = [f"--set={name}=8" for name in ("candidates", "stored_positives", "stored_negatives")]
SMALL_VGGM += [f"--set={name}=4" for name in ("frame_negatives", "mined_negatives")]
SMALL_VGGM += [
    f"--set={name}=1" for name in ("batch_positives", "batch_negatives", "first_updates")
]
# Flags that are added to the commands that match, so that each takes seconds.
SHORTER = {
    r"learn-filters": ["--set=steps=100", "--set=sample_frames=2"],
    r"select-filters": ["--set=sample_frames=1"],
    r"sweep follow": ["--frames=:3"],
    r"sweep track": ["--frames=:20"],
    r"--random": ["--random=2"],
    r"trackjax follow .*--preset=paper": [*SMALL_VGGM, "--frames=:2"],
    r"--preset=precise": ["--frames=:3"],
    r"distil": ["--crops=64"],
    r"demo": ["--set=steps=0", "--frames=:40"],
    r"pretrain_detector": ["--steps=2"],
    r"pretrain ": ["--set=steps=1", "--set=validation_videos=1", "--set=batch_frames=1"],
    r"filter_study": ["--steps=10", "--seeds=1", "--frames=:3"],
    r"learn_to_track": ["--steps=2", "--seeds=1", "--frames=:3", "--held_out=flies-3"],
    r"--train_scale": ["--train_scale=1"],
    r"gate_study": ["--steps=1", "--seeds=1", "--length=2", "--lambdas=0.1", *SMALL_VGGM],
    r"--sequences=": ["--sequences=DragonBaby"],
    r"follow_ablation": ["--seeds=0", "--variants=default"],
    r"follow_objects": ["--least_frames=2", "--presets=default"],
    r"train_extent": ["--groups=2", "--steps=30"],
    r"track_study": ["--trials=blobs"],
    r"detector_ablation": ["--trial=no adaptation"],
    r"accelerator\.py": ["--small", "--frames=10", "--settings=2"],
    r"/benchmark": ["--cases=sweep,track_paper,crbm"],
}
SLOW = r"experiments/|distil|pretrain|sweep |--preset=paper|precise"
SLOW_EXAMPLES = r"track_live|jax\.grad|segment_image|save_weights|import detector|variant"
# These install something or start a cluster. The named file does the same, or uses stand-ins.
ELSEWHERE = {
    r"pip (un)?install|-m venv|trackjax\.requirements": "check_install.sh",
    r"^\./launch\.sh (test|setup|--slurm|--tpu)|pytest": "test_launch.py",
}
PEERS = os.environ.get("PEER_PYTHON", "")
"""The Python of the peers' environment, without which they are left out of benchmarks."""


def blocks(language, slow="^$"):
    def marks(code):
        return [pytest.mark.xdist_group("docs"), *[pytest.mark.slow] * bool(re.search(slow, code))]

    return [
        pytest.param(code, id=f"{page.stem}-{number}", marks=marks(code))
        for page in PAGES
        if page not in GUIDES
        for number, code in enumerate(
            re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)
        )
        if language != "sh" or commands(code)
    ]


def commands(code):
    lines = (shlex.split(line, comments=True) for line in code.replace("\\\n", "").splitlines())
    return [words for words in lines if not re.search("|".join(ELSEWHERE), " ".join(words))]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder, scene = tmp_path_factory.mktemp("docs"), swarm_scene(*SCENE)
    write_scene(scene, first := folder / "MOT15/train/PETS09-S2L1")
    for name in [
        "MOT15/train/TUD-Campus",
        *(f"MOT4/{n}" for n in (first.name, "flies-2", "flies-3")),
    ]:
        shutil.copytree(first, folder / name)
    boxes = scene.truth().query("id == 1").eval("x = cx - 7\ny = cy - 7").assign(w=16, h=16)
    videos = [f"{data_set}/{name}" for data_set in ("VOT", "TRAIN") for name in "abc"]
    for name in ["OTB100/DragonBaby", "OTB9/DragonBaby", "MORE25/a", "DAVIS8/a", *videos]:
        shutil.copytree(first, folder / name, ignore=shutil.ignore_patterns("gt", "*.ini"))
        np.savetxt(folder / name / "groundtruth_rect.txt", boxes[list("xywh")], "%g", ",")
    detections = scene.truth().eval("x = cx - width / 2\ny = cy - height / 2")
    detections[["frame", "x", "y", "width", "height"]].to_csv(folder / "boxes.csv", index=False)
    points = scene.truth().query("frame in (1, 3, 5)").eval("x = cx + 1\ny = cy")
    points[["frame", "x", "y"]].to_csv(folder / "points.csv", index=False)
    (folder / "published/MDNet").mkdir(parents=True)
    shutil.copy(folder / name / "groundtruth_rect.txt", folder / "published/MDNet/DragonBaby.txt")
    shutil.copytree(folder / "VOT", folder / "more-videos")
    (folder / "MOT13").symlink_to("MOT4")
    (folder / "MORE7").symlink_to("MOT4")
    (folder / "SOT34").symlink_to("OTB9")
    shutil.copytree(first, folder / "MOVING/ETH-Sunnyday")
    shutil.copy(first / "video.mp4", folder)
    (folder / "videos").mkdir()
    for name in ("trial1", "trial2"):
        shutil.copy(first / "video.mp4", folder / f"videos/{name}.mp4")
    write_stand_ins(folder)
    return folder


def write_stand_ins(folder):
    """Files in the layouts of OverFeat, SqueezeNet's first layer, MatConvNet and Neovision2."""
    filters = np.random.default_rng(0).normal(0, 0.1, (96, 3, 7, 7)).astype("<f4")
    filters.tofile(folder / "net_weight_1")
    np.savez(folder / "squeezenet.npz", weight=filters)
    write_matconvnet(folder / "imagenet-vgg-m.mat", load_vggm(None, GatedVggM()), old=False)
    scene = swarm_scene(3, 10, 256)  # large enough for a patch at a quarter of its size
    truth = scene.truth()
    corners = [corners_of(*box).ravel() for box in truth[BOX].to_numpy()]
    table = pd.DataFrame(corners, columns=[f"BoundingBox_{a}{n}" for n in "1234" for a in "XY"])
    table.insert(0, "Frame", truth["frame"].to_numpy())
    table["ObjectType"] = np.where(truth["id"] == 1, "Car", "Person")
    (folder / "Tower").mkdir()
    for name in (f"Tower/Neovision2-Training-Tower-{number:03}" for number in (1, 10, 11)):
        table.to_csv(folder / f"{name}.csv", index=False)
        write_video(folder / f"{name}.mp4", scene.frames(), scene.fps)


@pytest.fixture
def folder(data, quick_learning, tmp_path, monkeypatch):
    for path in data.iterdir():
        (tmp_path / path.name).symlink_to(path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def run(words, *extra):
    words = [*words, "demo"] if words == ["./launch.sh"] else words
    line = " ".join(words)
    words = [word.replace("peers/bin/python", PEERS) for word in words]
    if not PEERS:
        words = [word for word in words if not word.startswith("--peer")]
    words = [word for word in words if not word.startswith("--peer_models")]
    added = [flag for pattern, more in SHORTER.items() if re.search(pattern, line) for flag in more]
    program, *arguments = *words, *added, *extra
    if arguments[0].startswith("experiments/"):
        environment = os.environ | {"PYTHONPATH": str(ROOT)}
        subprocess.run(
            [sys.executable, ROOT / arguments[0], *arguments[1:]], env=environment, check=True
        )
    else:
        assert program in ("trackjax", "./launch.sh")
        assert main(arguments) == 0, line
    outs = [word.removeprefix("--out=") for word in arguments if word.startswith("--out=")]
    if arguments[0] == "demo":
        outs.append("out/demo")
    if outs and "--only_check_args" not in extra:
        docs_results.check_output(arguments[0], Path(outs[0]))


@pytest.mark.parametrize("code", blocks("sh"))
def test_commands(code, folder):
    for words in commands(code):
        if not re.search(SLOW, code):
            run(words)
        elif words[1].startswith("experiments/"):
            run(words, "--only_check_args")
        elif "--flagfile" not in str(words):  # which the command before it would have written
            check_flags(words[1:])


def check_flags(arguments):
    values = flags.FlagValues()
    importlib.import_module(f"trackjax.cli.{arguments[0]}").define_flags(values)
    assert values(arguments)[1:] or values.again  # an input, or a run that names one


@pytest.mark.slow
@pytest.mark.parametrize("code", [each for each in blocks("sh") if re.search(SLOW, each.values[0])])
def test_slow_commands(code, folder):
    for words in commands(code):
        run(words)


@pytest.mark.filterwarnings("ignore:the first")
@pytest.mark.parametrize("code", blocks("python", slow=SLOW_EXAMPLES))
def test_examples(code, folder, request, capsys):
    images = [frame.image for frame in open_frames("video.mp4").read()]
    given = {"frames": images, "images": images, "box": docs_results.BOX, "trackjax": trackjax}
    given |= {"image": images[0], "frame": images[0], "next_frame": images[1]}
    if "run/" in code:
        run(["trackjax", "track", "video.mp4", "--out=run"])
    exec(code, given)
    left = types.SimpleNamespace(**given, printed=capsys.readouterr().out)
    assert docs_results.EXAMPLES[request.node.callspec.id](left)


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.stem)
def test_the_guides_flags(page):
    for code in re.findall(r"```sh\n(.*?)```", page.read_text(), re.S):
        for words in commands(code):
            check_flags(words[1:])


@pytest.mark.slow
@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.stem)
def test_guides(page, folder):
    shutil.copy("video.mp4", "colony.mp4")
    stack = np.stack([frame.image[..., :2] for frame in open_frames("video.mp4").read()])
    tifffile.imwrite("cells.tif", np.moveaxis(stack, -1, 1), imagej=True, metadata={"axes": "TCYX"})
    Path("corrections.csv").write_text("frame,id,other_id,action\n50,1,99,split\n")
    true = swarm_scene(*SCENE).truth().query("frame == 30")
    clicks = true.assign(x=true["cx"], y=true["cy"], label="object")
    clicks[["frame", "x", "y", "label"]].to_csv("marks.csv", index=False)
    for language, code in re.findall(r"```(sh|python)\n(.*?)```", page.read_text(), re.S):
        for words in commands(code) if language == "sh" else ():
            run(words)
        if language == "python":
            exec(code, {})
    assert docs_results.GUIDES[page.stem]()


@pytest.mark.xdist_group("docs")
def test_a_run_loads_unchanged_in_trackeval_and_motmetrics(folder):
    sequence = folder / "MOT4/flies-2"
    run(["trackjax", "track", str(sequence), "--out=run"])
    pair = folder / "run/tracks.txt", sequence / "gt/gt.txt", 110
    theirs, ours = trackeval_scores(folder, {"a": pair}, "MOT15")["a"], score("run", sequence)
    assert theirs["hota"] == pytest.approx(ours["hota"]) and ours["hota"] > 0.5
    rows, boxes = pd.read_csv("run/tracks.csv"), motmetrics.io.loadtxt(str(pair[0]))
    assert boxes.index.tolist() == list(zip(rows["frame"] + 1, rows["id"], strict=True))
    np.testing.assert_allclose(boxes["X"] + boxes["Width"] / 2, rows["cx"], atol=0.02)


@pytest.mark.xdist_group("docs")
@pytest.mark.parametrize(
    "name", ["Follower", "detector", "follow", "score", "sweep", "track", "track_live", "tracker"]
)
def test_docstring_examples(name, folder):
    (folder / "PETS09-S2L1").symlink_to("MOT4/PETS09-S2L1")
    given = {"trackjax": trackjax, "np": np}
    test = doctest.DocTestParser().get_doctest(getattr(trackjax, name).__doc__, given, name, "", 0)
    failed, tried = doctest.DocTestRunner().run(test)
    assert tried and not failed


def test_the_reference_gives_every_top_level_name_and_true_arguments():
    listed = re.findall(
        r"^\| `(trackjax\.[\w.]+)` \| ?(?:`(.*?)`)?",
        (ROOT / "docs/reference/api.md").read_text(),
        re.M,
    )
    assert {f"trackjax.{name}" for name in trackjax.__all__} < dict(listed).keys()
    for name, arguments in listed:
        found = pkgutil.resolve_name(name)
        if arguments:
            real = [
                p for p in inspect.signature(found).parameters if p not in ("options", "parent")
            ]
            assert real[: arguments.count(",") + 1] == arguments.split(", ")
