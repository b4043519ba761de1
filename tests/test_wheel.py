"""The wheel, installed away from the checkout. check_install.sh does so with nothing shared."""

import ast
import importlib.metadata
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from trackjax.io.weights.tensors import ASSETS
from trackjax.requirements import without_opencv

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    shutil.copytree(ROOT / "trackjax", folder / "source/trackjax")
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder / "source")
    pip, alone = [sys.executable, "-m", "pip", "--quiet"], ["--no-deps", "--no-index"]
    build = ["wheel", *alone, "--no-build-isolation", "./source"]
    subprocess.run([*pip, *build], cwd=folder, check=True)
    subprocess.run(
        [*pip, "install", *alone, "--target=site", *folder.glob("*.whl")], cwd=folder, check=True
    )
    return folder / "site"


@pytest.mark.xdist_group("wheel")
def test_it_holds_the_whole_package_and_nothing_else(installed):
    def files(folder):
        found = folder.rglob("*")
        return {p.relative_to(folder) for p in found if p.is_file() and p.suffix != ".pyc"}

    assert files(installed / "trackjax") == files(ROOT / "trackjax") > {Path("py.typed")}
    assert len(list((installed / "trackjax/assets").iterdir())) == len(list(ASSETS.iterdir())) == 9
    assert {path.name.split("-")[0] for path in installed.iterdir()} == {"trackjax", "bin"}


@pytest.mark.xdist_group("wheel")
def test_its_commands_run_from_another_folder(installed, tmp_path):
    def run(*arguments):
        environment = os.environ | {"PYTHONPATH": str(installed)}
        return subprocess.check_output(arguments, cwd=tmp_path, env=environment, text=True)

    assert run(sys.executable, "-c", "import trackjax; print(trackjax)").count(str(installed))
    script, stored = installed / "bin/trackjax", ROOT / "tests/stored/v1"
    assert "SYNTHETIC" in run(script, "demo", "--set=steps=0")
    given = "out/demo/synthetic-street-0", "--detector=out/demo/detector.safetensors"
    assert "tracks in 200 frames" in run(script, "track", *given, "--out=all")
    run(script, "follow", stored / "target", "--out=one")
    truth = np.loadtxt(stored / "target/groundtruth_rect.txt", delimiter=",")
    boxes = np.loadtxt(tmp_path / "one/boxes.txt", delimiter=",")
    # The truth is a fixed square round an animal that turns, so only its centre is exact.
    np.testing.assert_allclose(*(one[:, :2] + one[:, 2:] / 2 for one in (boxes, truth)), atol=1.5)


def test_every_import_is_a_declared_dependency():
    nodes = [
        n for p in (ROOT / "trackjax").rglob("*.py") for n in ast.walk(ast.parse(p.read_bytes()))
    ]
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [a.name for node in nodes if isinstance(node, ast.Import) for a in node.names]
    foreign = {name.split(".")[0] for name in modules} - sys.stdlib_module_names
    declared = {canonicalize_name(Requirement(line).name) for line in without_opencv()}
    owners = importlib.metadata.packages_distributions()
    undeclared = {
        m for m in foreign if declared.isdisjoint(map(canonicalize_name, owners.get(m, [])))
    }
    # The code that imports each says what it needs.
    optional = {"trax", "bioio", "nd2", "ctc_metrics", "geff", "zarr"}
    assert undeclared == {"trackjax", "cv2", *optional}


def test_nothing_in_the_list_for_opencv_users_brings_an_opencv():
    pending, seen = list(map(Requirement, without_opencv())), set()
    while pending:
        needed = pending.pop()
        if needed.name not in seen and (not needed.marker or needed.marker.evaluate({"extra": ""})):
            seen.add(needed.name)
            pending += map(Requirement, importlib.metadata.requires(needed.name) or [])
    assert "jaxlib" in seen and not [name for name in seen if "opencv" in name]
