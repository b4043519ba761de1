"""The review page: one file that holds its style, its script and its data."""

import base64
import hashlib
import importlib.resources
import json
import re
import string
from collections.abc import Iterable
from typing import Any

from trackjax.io.given.corrections import Correction

_SCRIPTS = [
    *("basics", "identities", "decisions", "moments", "files", "work", "commands"),
    *("film", "rows", "stage", "timeline", "player", "mending", "marking", "saving", "page"),
]
"""Each may use those before it as it is loaded, and any other afterwards."""
_APPLIED = re.compile(r'(?<=^<script id="applied" type="application/json">).*(?=</script>$)', re.M)


def review_page(data: dict[str, Any], applied: Iterable[Correction], video: bytes = b"") -> str:
    """The page for some data, which reaches it as JSON alone and is never read as markup.

    Without the bytes of its `video`, it reads the file that the data names.
    """
    folder = importlib.resources.files(__name__)
    names = "page.html", "page.css", *(f"{name}.js" for name in _SCRIPTS)
    page, style, *scripts = ((folder / name).read_text("utf-8") for name in names)
    script = "\n".join(['"use strict";', *scripts])
    return string.Template(page).substitute(
        style=style,
        script=script,
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=_as_json(data),
        applied=_spell(applied),
        video=base64.b64encode(video).decode(),
    )


def with_applied(page: str, applied: Iterable[Correction]) -> str | None:
    """The same page for a run that has other corrections, or None if it has no place for them."""
    page, count = _APPLIED.subn(lambda _: _spell(applied), page, count=1)
    return page if count else None


def _spell(applied: Iterable[Correction]) -> str:
    return _as_json({"corrections": [each._asdict() for each in applied]})


def _as_json(data: dict[str, Any]) -> str:
    return json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
