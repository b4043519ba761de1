"""SAM 2.1 tiny's weights, from the Hugging Face hub."""

import re
from pathlib import Path

import jax
import numpy as np
import safetensors
from flax.traverse_util import unflatten_dict
from jax.typing import DTypeLike

from trackjax.io.weights import hub
from trackjax.networks.sam import Params

SAM = "facebook/sam2.1-hiera-tiny"
# Where the file's tensors go. The first match counts; the rest are not used.
_PLACES = {
    r"vision_encoder\.(backbone\.patch_embed|backbone|neck)\.": "encoder.",
    r"no_memory_embedding": "encoder.no_memory",
    r"mask_decoder\.conv_s": "encoder.conv_s",
    r"mask_decoder\.(?!pred_obj_score_head)(transformer\.)?": "decoder.",
    r"prompt_encoder\.(?!mask_embed)(shared_embedding\.)?": "decoder.",
}
_VIDEO_PLACES = {
    r"mask_decoder\.(?=pred_obj_score_head)|(?=object_pointer_proj)": "object.",
    r"memory_attention\.": "attention.",
    r"(?=(memory_)?temporal_positional_encoding)": "attention.",
    r"memory_encoder\.(mask_downsampler\.|memory_(?=fuser))?": "memory.",
}


def load_sam() -> Params:
    """Parameters for `embed` and `segment`, which are fetched once and cached."""
    return _load(fetch_sam(), _PLACES)


def load_video_sam(dtype: DTypeLike = np.float32) -> Params:
    """The same, with those that `networks.sam.video` needs too. Dense kernels get `dtype`."""
    remedy = "copy the hub's cache from a machine that has run this preset"
    return _load(hub.fetch(SAM, remedy), _PLACES | _VIDEO_PLACES, dtype)


def fetch_sam() -> Path:
    """The hub's file, which is downloaded once."""
    return hub.fetch(SAM, "pass --set=outlines=blobs to do without it")


def _load(path: Path, places: dict[str, str], dtype: DTypeLike = np.float32) -> Params:
    params = {}
    with safetensors.safe_open(path, "numpy") as file:
        for source in file.offset_keys():  # one at a time, so that no second copy is held
            if name := _rename(source, places):
                name, tensor = _convert(name, file.get_tensor(source))
                if name.endswith("kernel") and tensor.ndim == 2 and ".conv" not in name:
                    tensor = tensor.astype(dtype)  # but not of those that are composed below
                params[name] = jax.device_put(np.ascontiguousarray(tensor))
    nested = unflatten_dict(params, sep=".")
    encoder = nested["encoder"]
    for wide, narrow in (("convs_3", "conv_s0"), ("convs_2", "conv_s1")):
        encoder[wide] = _compose(encoder[wide], encoder.pop(narrow))
    return jax.device_put(nested)


def _rename(source: str, places: dict[str, str]) -> str | None:
    for pattern, place in places.items():
        if found := re.match(pattern, source):
            return re.sub(r"\.(\d)", r"_\1", place + source[found.end() :])
    return None


def _convert(name: str, tensor: np.ndarray) -> tuple[str, np.ndarray]:
    """From PyTorch's names and layouts to Flax's."""
    layer, _, kind = name.rpartition(".")
    if "upscale_conv" in layer:  # now a dense layer, whose outputs are a 2x2 window
        if kind == "bias":
            return name, np.tile(tensor, 4)
        return f"{layer}.kernel", tensor.transpose(0, 2, 3, 1).reshape(len(tensor), -1)
    if kind.startswith("pos_embed"):
        return name, tensor[0].transpose(1, 2, 0)
    if kind == "no_memory":
        return name, tensor[0]
    if kind != "weight":
        return name, tensor
    if layer.endswith(("_embed", "_token", "_tokens")):
        return layer, tensor
    if tensor.ndim == 1:
        return f"{layer}.scale", tensor
    kernel = np.moveaxis(tensor, (1, 0), (-2, -1))
    return f"{layer}.kernel", kernel[0, 0] if kernel.shape[:-2] == (1, 1) else kernel


def _compose(first: Params, second: Params) -> Params:
    """One dense layer for two in a row, which saves their wide maps' time and memory."""
    kernel, bias = (np.dot(first[part], second["kernel"]) for part in ("kernel", "bias"))
    return {"kernel": kernel, "bias": np.add(bias, second["bias"])}
