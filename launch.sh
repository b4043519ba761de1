#!/usr/bin/env bash
# Sets up .venv beside this file if that is still to do, then runs:
#
#   ./launch.sh                              the demo
#   ./launch.sh ARGS                         trackjax ARGS
#   ./launch.sh experiments/NAME.py ARGS     an experiment
#   ./launch.sh test [PYTEST ARGS]           linters, type checker and tests
#   ./launch.sh setup [--accelerator=NAME]   set-up alone, for cpu, cuda or tpu, with the weights
#   ./launch.sh --slurm='OPTIONS' ARGS       the same ARGS in a Slurm job, given sbatch's options
#   ./launch.sh --tpu='NAME OPTIONS' ARGS    the same ARGS on every host of a TPU VM
#
# It is written for bash 3.2, which macOS ships.
set -euo pipefail

self=${BASH_SOURCE[0]}
while [ -L "$self" ]; do
    link=$(readlink "$self")
    case $link in
        /*) self=$link ;;
        *) self=$(dirname "$self")/$link ;;
    esac
done
root=$(CDPATH='' cd -P "$(dirname "$self")" && pwd)
venv=$root/.venv
python=$venv/bin/python
stamps=$venv/stamps

fail() {
    echo "launch.sh: $*" >&2
    exit 1
}

find_python() {
    local name
    for name in ${PYTHON:+"$PYTHON"} python3 python3.13 python3.12 python3.11 python; do
        if "$name" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$name"
            return
        fi
        [ "$name" != "${PYTHON:-}" ] || fail "PYTHON=$PYTHON is not Python 3.11 or later"
    done
    fail "needs Python 3.11 or later; put it on PATH, or set PYTHON to it"
}

has_gpu() {
    case ${CUDA_VISIBLE_DEVICES-unset} in
        '' | -1 | NoDevFiles) return 1 ;;
        unset) [ -n "${SLURM_JOB_GPUS:-}${SLURM_STEP_GPUS:-}" ] ||
            [[ $(nvidia-smi -L 2>/dev/null) == GPU* ]] ;;
    esac
}

has_tpu() {
    # Google's PCI vendor number also covers network cards, so the device number is checked too.
    grep -qsE '^PCI_ID=1AE0:00(27|56|5E|62|63|6F|76)$' /sys/bus/pci/devices/*/uevent
}

detect_accelerator() {
    if [ "${JAX_PLATFORMS:-}" = cpu ]; then
        echo cpu
    elif has_gpu; then
        echo cuda
    elif has_tpu; then
        echo tpu
    else
        echo cpu
    fi
}

# A part is done if it was installed from this pyproject.toml, in this place.
is_installed() {
    [ -x "$python" ] && [ "$(cat "$stamps/root" 2>/dev/null)" = "$root" ] &&
        cmp -s "$root/pyproject.toml" "$stamps/$1"
}

pip_install() {
    "$python" -P -m pip install --quiet --disable-pip-version-check --no-warn-conflicts "$@" ||
        fail "pip could not install $*; without a network, run ./launch.sh setup where there is one"
}

# Installs one part: cpu, cuda, tpu or dev. Each includes trackjax and all that it needs.
install() (
    is_installed "$1" && return
    base=$(find_python)
    # macOS has no flock command. The lock stays with descriptor 9 until this subshell ends.
    exec 9>>"$root/.setup.lock" >&2
    "$base" -c 'import fcntl; fcntl.flock(9, fcntl.LOCK_EX)'
    is_installed "$1" && return

    echo "launch.sh: installing trackjax ($1) in $venv"
    cd "$root"
    if [ -f "$stamps/root" ] && [ "$(cat "$stamps/root")" != "$root" ]; then
        rm -rf "$venv" # a moved environment still points to its old place
    fi
    if ! "$python" -P -m pip --version >/dev/null 2>&1; then
        "$base" -m venv --clear "$venv" ||
            fail "could not make $venv; on Debian and Ubuntu, install python3-venv"
    fi
    mkdir -p "$stamps"
    echo "$root" >"$stamps/root"
    if [ "$1" = cpu ]; then pip_install -e .; else pip_install -e ".[$1]"; fi
    if [ "$1" = dev ]; then
        # The first two ask for OpenCV's GUI wheel, which would overwrite the headless one, and
        # the others for fifty packages that reading a table does not need.
        pip_install --no-deps trackeval==1.3.0 got10k==0.1.3 movement==0.15.0 sleap-io==0.9.5
    fi
    for part in "$1" cpu; do cp pyproject.toml "$stamps/$part"; done
)

# JAX would otherwise fall back to the CPU, and the job would spend its allocation there.
prepare_to_run() {
    local accelerator
    accelerator=$(detect_accelerator)
    install "$accelerator"
    # Processes may share a GPU, so none takes most of its memory at once, unless the user chose so.
    [ -n "${XLA_PYTHON_CLIENT_MEM_FRACTION:-}${XLA_CLIENT_MEM_FRACTION:-}" ] ||
        export XLA_PYTHON_CLIENT_PREALLOCATE=${XLA_PYTHON_CLIENT_PREALLOCATE:-false}
    # With this set, each of a job's processes fails by itself; a TPU pod cannot be probed by one.
    [ "$accelerator" = cpu ] || export JAX_PLATFORMS=${JAX_PLATFORMS:-$accelerator,cpu}
    [ "$accelerator" = cpu ] || [ -n "${TRACKJAX_COORDINATOR:-}" ] ||
        "$python" -P -c "import jax; jax.devices('$accelerator')" 2>/dev/null ||
        fail "this job has a $accelerator device that JAX cannot see; check the driver," \
            "or set JAX_PLATFORMS=cpu to run without it"
}

setup() {
    local accelerator
    case $* in
        '') accelerator=$(detect_accelerator) ;;
        --accelerator[=\ ]cpu | --accelerator[=\ ]cuda | --accelerator[=\ ]tpu)
            accelerator=$*
            accelerator=${accelerator#--accelerator?}
            ;;
        *) fail "usage: ./launch.sh setup [--accelerator=cpu|cuda|tpu]" ;;
    esac
    install "$accelerator"
    "$python" -P -c '
import sys
from trackjax import InputError
from trackjax.io.weights.backbone import fetch_backbone
from trackjax.io.weights.sam import fetch_sam
try:
    fetch_backbone()
    fetch_sam()
except InputError as error:
    sys.exit(f"launch.sh: {error}")'
    echo "launch.sh: ready for $accelerator" >&2
}

run_tests() {
    install dev
    cd "$root"
    "$venv/bin/ruff" check
    "$venv/bin/ruff" format --check
    "$venv/bin/mypy"
    "$venv/bin/lint-imports"
    JAX_PLATFORMS=${JAX_PLATFORMS:-cpu} exec "$venv/bin/pytest" -n 2 "$@"
}

# Words in a form that any POSIX shell reads back unchanged.
quote() {
    local word
    for word; do printf "'%s' " "$(printf %s "$word" | sed "s/'/'\\\\''/g")"; done
}

# Runs this script elsewhere, in a folder of the same path. $1 is the launcher's own options.
on_slurm() {
    local options
    read -ra options <<<"$1"
    shift
    exec sbatch ${options[@]+"${options[@]}"} --wrap "srun $(quote "$root/launch.sh" "$@")"
}

on_tpu() {
    local options
    read -ra options <<<"$1"
    shift
    [ ${#options[@]} -gt 0 ] || fail "--tpu takes the VM's name, then any options of gcloud's"
    exec gcloud compute tpus tpu-vm ssh "${options[@]}" --worker=all \
        --command="cd $(quote "$PWD")&& TRACKJAX_COORDINATOR=auto $(quote "$root/launch.sh" "$@")"
}

[ $# -gt 0 ] || set -- demo
case $1 in
    --slurm | --slurm=*)
        options=${1#--slurm}
        shift
        on_slurm "${options#=}" "$@"
        ;;
    --tpu | --tpu=*)
        options=${1#--tpu}
        shift
        on_tpu "${options#=}" "$@"
        ;;
    setup)
        shift
        setup "$@"
        ;;
    test)
        shift
        run_tests "$@"
        ;;
    *.py)
        script=$1
        shift
        [ -f "$script" ] || script=$root/$script
        [ -f "$script" ] || fail "no such experiment: ${script#"$root"/}"
        prepare_to_run
        PYTHONPATH=$root${PYTHONPATH:+:$PYTHONPATH} exec "$python" -P "$script" "$@"
        ;;
    *)
        prepare_to_run
        exec "$venv/bin/trackjax" "$@"
        ;;
esac
