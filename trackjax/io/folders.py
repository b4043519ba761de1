"""What a folder holds of its user's own."""

import json
from pathlib import Path
from typing import Any

import natsort


def list_folder(folder: Path) -> list[Path]:
    """Its entries in numeric order, without hidden ones or those that a run wrote there."""
    ours = describe_run(folder).get("files", [])
    entries = [
        path
        for path in sorted(folder.iterdir())
        if not path.name.startswith((".", "__MACOSX")) and path.name not in ours
    ]
    return natsort.natsorted(entries, key=lambda path: path.name)


def describe_run(folder: Path) -> dict[str, Any]:
    """The record of the run that wrote into a folder, which is empty if none did."""
    try:
        record = json.loads((folder / "run.json").read_bytes())
    except (OSError, ValueError):
        return {}
    return record if isinstance(record, dict) and isinstance(record.get("files"), list) else {}
