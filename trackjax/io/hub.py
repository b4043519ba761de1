"""Fetching a model's weights from the Hugging Face hub."""

from pathlib import Path

from trackjax.errors import InputError

FILE = "model.safetensors"


def fetch(repository: str, remedy: str) -> Path:
    """The model's file, from the hub's cache if it is there. `remedy` ends any error."""
    import huggingface_hub  # slow to import, and not needed for a local file

    try:
        cached = huggingface_hub.try_to_load_from_cache(repository, FILE)
        return Path(
            cached if isinstance(cached, str) else huggingface_hub.hf_hub_download(repository, FILE)
        )
    except Exception as error:  # the hub passes on whatever its HTTP library raises
        raise InputError(
            f"cannot download {FILE} from https://huggingface.co/{repository} "
            f"({type(error).__name__}); {remedy}"
        ) from error
