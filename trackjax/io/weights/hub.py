"""Fetching a model's weights from the Hugging Face hub."""

import hashlib
from pathlib import Path

from trackjax.errors import InputError

FILE = "model.safetensors"
PINNED = {
    "timm/resnet18.a1_in1k": (
        "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    ),
    "timm/resnet18.tv_in1k": (
        "bbd144b3e5565108aad885f145491d11bc6ce807",
        "694f673df6520a3158624e8a89af086f59923ee4cd7436fe5bc3bc71d295ad81",
    ),
    "facebook/sam2.1-hiera-tiny": (
        "de431c4043854a71d8101e17995dfe596bf101a5",
        "48c14467e5cf9e51870511feb72c89688e82dd74523142c0538b663e193ac2a7",
    ),
}
"""The revision and SHA-256 of each model that trackjax chooses. Others are as their owners left."""


def fetch(repository: str, remedy: str) -> Path:
    """The model's file, from the hub's cache if it is there. `remedy` ends a download's error."""
    import huggingface_hub as hub  # slow to import, and not needed for a local file

    revision, expected = PINNED.get(repository, (None, None))
    try:
        cached = hub.try_to_load_from_cache(repository, FILE, revision=revision)
        path = Path(
            cached
            if isinstance(cached, str)
            else hub.hf_hub_download(repository, FILE, revision=revision)
        )
    except Exception as error:  # the hub passes on whatever its HTTP library raises
        raise InputError(
            f"cannot download {FILE} from https://huggingface.co/{repository} "
            f"({type(error).__name__}); {remedy}"
        ) from error
    if expected and not is_pinned(path, repository):
        raise InputError(
            f"{path.resolve()} is not the {FILE} of {repository}, whose SHA-256 is "
            f"{expected}; delete it, and it will be fetched again"
        )
    return path


def is_pinned(path: Path, repository: str) -> bool:
    """Whether the file is the very one that trackjax chooses from this repository."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == PINNED[repository][1]
