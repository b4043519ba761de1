"""launch.sh, run against a stand-in for Python that logs what it is asked and installs nothing."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

STAND_IN = f"""#!/bin/sh
case "$*" in
    *version_info* | *fcntl*) exec "{sys.executable}" "$@" ;;
    *--version) exit ;;
esac
echo "$(basename "$0") $*" >>"$LOG"
case "$*" in
    "-m venv"*)
        mkdir -p "$4/bin"
        for tool in python trackjax ruff mypy lint-imports pytest; do cp "$0" "$4/bin/$tool"; done
        ;;
    *"pip install"*) sleep "${{PIP_SECONDS:-0}}"; exit "${{PIP_STATUS:-0}}" ;;
    *jax.devices*) exit 1 ;;
    *) pwd -P ;;
esac
"""


class Checkout:
    def __init__(self, folder):
        self.folder, self.root = folder, folder / "a checkout"
        (self.root / "experiments").mkdir(parents=True)
        (self.root / "experiments" / "study.py").touch()
        (self.root / "pyproject.toml").write_text("first")
        shutil.copy(Path(__file__).parents[1] / "launch.sh", self.root)
        (folder / "python").write_text(STAND_IN)
        (folder / "python").chmod(0o755)

    def start(self, *arguments, **variables):
        environment = {
            "PATH": os.environ["PATH"],
            "PYTHON": str(self.folder / "python"),
            "LOG": str(self.folder / "log"),
            "JAX_PLATFORMS": "cpu",
        }
        return subprocess.Popen(
            [self.root / "launch.sh", *arguments],
            cwd=self.folder,
            env=environment | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, *arguments, **variables):
        process = self.start(*arguments, **variables)
        self.output, self.errors = process.communicate()
        return process.returncode

    def calls(self, word=""):
        return [line for line in (self.folder / "log").read_text().splitlines() if word in line]


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path.resolve())


def test_commands_run_in_the_callers_folder(checkout):
    assert checkout.run() == 0
    assert checkout.output == f"{checkout.folder}\n"
    assert checkout.run("track", "a.mp4") == checkout.run("experiments/study.py", "--n=1") == 0
    study = f"python -P {checkout.root}/experiments/study.py --n=1"
    assert checkout.calls()[-3:] == ["trackjax demo", "trackjax track a.mp4", study]
    assert not checkout.calls("fetch_backbone")


def test_set_up_is_redone_only_after_a_failure_a_change_or_a_move(checkout):
    assert checkout.run(PIP_STATUS="1") == 1 and not checkout.calls("trackjax demo")
    assert checkout.run() == checkout.run() == 0 and len(checkout.calls("pip install")) == 2
    (checkout.root / "pyproject.toml").write_text("second")
    assert checkout.run() == 0 and len(checkout.calls("pip install")) == 3
    checkout.root = checkout.root.rename(checkout.folder / "moved")
    assert checkout.run() == 0 and len(checkout.calls("-m venv")) == 2


def test_jobs_that_start_together_install_once(checkout):
    jobs = [checkout.start(PIP_SECONDS="0.3") for _ in range(3)]
    assert [job.communicate()[0] for job in jobs] == [f"{checkout.folder}\n"] * 3
    assert len(checkout.calls("pip install")) == 1


def test_a_gpu_job_needs_no_network_after_setup_and_fails_without_its_gpu(checkout):
    assert checkout.run("setup", "--accelerator=gpu") == 1 and "usage" in checkout.errors
    assert checkout.run("setup", "--accelerator=cuda") == 0 and checkout.calls("fetch_backbone")
    assert checkout.calls("fetch_sam()")
    assert checkout.run(JAX_PLATFORMS="", SLURM_JOB_GPUS="0") == 1
    assert "JAX cannot see" in checkout.errors and not checkout.calls("trackjax demo")
    (install,) = checkout.calls("pip install")
    assert install.endswith("-e .[cuda]")


def test_the_test_command_runs_every_check(checkout):
    assert checkout.run("test", "-k", "video") == 0
    checks = ["ruff check", "ruff format --check", "mypy ", "lint-imports ", "pytest -n 2 -k video"]
    assert checkout.calls()[-5:] == checks
    assert "--no-deps" in checkout.calls("trackeval")[0]


# Each runs the command that it is handed, as the real one would on another machine.
LAUNCHERS = {
    "sbatch": 'echo "sbatch $1 $2" >>"$LOG"; exec sh -c "$4"',
    "srun": 'exec "$@"',
    "gcloud": 'echo "gcloud $5 $6 $7" >>"$LOG"; cd /; exec sh -c "${8#--command=}"',
}


@pytest.mark.parametrize(
    ("where", "launched"),
    [
        ("--slurm=--nodes=2 --gpus-per-node=4", "sbatch --nodes=2 --gpus-per-node=4"),
        ("--tpu=pod --zone=somewhere", "gcloud pod --zone=somewhere --worker=all"),
    ],
)
def test_a_cluster_gets_the_same_arguments(checkout, where, launched):
    (tools := checkout.folder / "tools").mkdir()
    for name, script in LAUNCHERS.items():
        (tools / name).write_text(f"#!/bin/sh\n{script}\n")
        (tools / name).chmod(0o755)
    arguments = ["sweep", "track", "Zoë's  $HOME; `x`.mp4", "--vary=gate=2,3"]
    assert checkout.run(where, *arguments, PATH=f"{tools}:{os.environ['PATH']}") == 0
    assert checkout.calls()[0] == launched
    assert checkout.calls()[-1] == " ".join(["trackjax", *arguments])
    assert checkout.output == f"{checkout.folder}\n"
