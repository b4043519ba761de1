"""ResNet-18 weights in timm's and torchvision's naming, from the Hugging Face hub or a file."""

from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy
from flax.traverse_util import unflatten_dict

from trackjax.errors import InputError
from trackjax.gated.vggm import Params
from trackjax.io.weights import hub
from trackjax.io.weights.tensors import ASSETS, load_tensors

BACKBONE = "timm/resnet18.a1_in1k"
GATE_KIND, EXTENT_KIND = "ResNet gate", "extent network"
_BATCH_NORM_EPSILON = 1e-5


def load_backbone(path: Path | None = None, repository: str = BACKBONE) -> Params:
    """Parameters for `networks.resnet.ResNet`. Without a path, they are fetched and cached."""
    path = path or fetch_backbone(repository)
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    try:
        tensors = safetensors.numpy.load_file(path)
        layers = {name: _fold(tensors, *source) for name, source in _layout().items()}
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is damaged, or is not a ResNet-18 like {hub.FILE} of {repository}"
        ) from error
    return unflatten_dict(layers)


def fetch_backbone(repository: str = BACKBONE) -> Path:
    """The hub's file, which is downloaded once."""
    return hub.fetch(repository, "fetch it elsewhere and pass it as --weights")


def _layout() -> dict[tuple[str, ...], tuple[str, str, tuple[int, ...]]]:
    """Our name for each layer, and its convolution, batch norm and shape in the file."""
    layout: dict = {("conv1",): ("conv1", "bn1", (64, 3, 7, 7))}
    below = 64
    for stage, width in enumerate((64, 128, 256), 1):
        for block in (f"layer{stage}.0", f"layer{stage}.1"):
            layout[block, "conv1"] = (f"{block}.conv1", f"{block}.bn1", (width, below, 3, 3))
            layout[block, "conv2"] = (f"{block}.conv2", f"{block}.bn2", (width, width, 3, 3))
            if below != width:
                shortcut = f"{block}.downsample"
                layout[block, "downsample"] = (
                    f"{shortcut}.0",
                    f"{shortcut}.1",
                    (width, below, 1, 1),
                )
            below = width
    return layout


def _fold(tensors: dict[str, np.ndarray], conv: str, norm: str, shape: tuple[int, ...]) -> Params:
    kernel = tensors[f"{conv}.weight"].astype(np.float32)
    gain, shift, mean, variance = (
        tensors[f"{norm}.{name}"].astype(np.float32).reshape(shape[0])
        for name in ("weight", "bias", "running_mean", "running_var")
    )
    sound = all(np.isfinite(part).all() for part in (kernel, gain, shift, mean, variance))
    if kernel.shape != shape or not sound or variance.min() < 0:
        raise ValueError(conv)
    scale = gain / np.sqrt(variance + _BATCH_NORM_EPSILON)
    return {"kernel": kernel.transpose(2, 3, 1, 0) * scale, "bias": shift - mean * scale}


def load_gate() -> Params:
    """The default preset's pre-trained gate, which experiments/follow_gate.py makes."""
    return _load_shipped("resnet-gate.safetensors", GATE_KIND)


def load_extent() -> Params:
    """The default preset's extent network, which experiments/train_extent.py makes."""
    return _load_shipped("resnet-extent.safetensors", EXTENT_KIND)


def _load_shipped(file: str, kind: str) -> Params:
    tensors, _ = load_tensors(ASSETS / file, kind)
    return unflatten_dict({name: each.astype(np.float32) for name, each in tensors.items()}, "/")
