"""The review page: one file that holds its style, its script and its data."""

import base64
import hashlib
import importlib.resources
import json
import string
from typing import Any


def review_page(data: dict[str, Any]) -> str:
    """The page for some data, which reaches it as JSON alone and is never read as markup."""
    folder = importlib.resources.files(__name__)
    names = "page.html", "page.css", "identities.js", "drawing.js", "page.js"
    page, style, *scripts = ((folder / name).read_text("utf-8") for name in names)
    script = "\n".join(['"use strict";', *scripts])
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    text = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    return string.Template(page).substitute(style=style, script=script, digest=digest, data=text)
