#!/usr/bin/env bash
# Installs the last commit in a clean environment outside the checkout, and runs it there.
#
#   tests/check_install.sh wheel      from a wheel that is built here
#   tests/check_install.sh git        from a git URL
#   tests/check_install.sh opencv     beside OpenCV's contrib wheel, which must still work
#   tests/check_install.sh oldest     with the oldest versions that pyproject.toml allows
#
# PYTHON chooses the interpreter.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
git clone --quiet "$root" source
"${PYTHON:-python3}" -m venv environment
export PATH=$work/environment/bin:$PATH TRACKJAX_CACHE=${TRACKJAX_CACHE:-$work/cache} PIP_QUIET=1
unset PYTHONPATH

case ${1:-} in
    wheel) pip wheel --no-deps ./source && pip install ./trackjax-*.whl ;;
    git) pip install "git+file://$root" ;;
    opencv)
        pip install opencv-contrib-python-headless
        pip install --no-deps ./source
        python -m trackjax.requirements >requirements.txt && pip install -r requirements.txt
        python -c 'import cv2; cv2.TrackerCSRT_create()'
        [ "$(pip list --format=freeze --verbose | grep -c ^opencv)" = 1 ]
        ;;
    oldest)
        pip install uv
        uv pip install --quiet --python=environment --resolution=lowest-direct ./source
        pip list --format=freeze --verbose
        ;;
    *) echo "usage: $0 wheel|git|opencv|oldest" >&2 && exit 2 ;;
esac

stored=$root/tests/stored/v1
rm -rf source
trackjax demo
trackjax track out/demo/synthetic-street-0 --out=all
trackjax follow "$stored/target" --out=one --overlay
trackjax score one "$stored/target" --out=report
if [ "$1" = oldest ]; then # the rest of what the dependencies are used for
    trackjax sweep track "$stored/scene" --preset=paper --vary=shape_gain=0.2,0.3 --out=sweep
    trackjax pretrain "$stored/target" --set={steps,batch_frames}=1 --set=validation_videos=0 --out=w
    trackjax pick "$stored/target" --out=frame.png
fi
echo "check_install.sh: $1 works"
