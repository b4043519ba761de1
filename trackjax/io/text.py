"""File names and counts as text for tables, plots and messages."""

import re

_UNDECODED = re.compile("[\udc80-\udcff]")


def counted(count: int, noun: str) -> str:
    """Such as "1 track" or "2 tracks"."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def legible(name: str) -> str:
    """Reads as Latin-1 the bytes that were not UTF-8, which Python keeps as unprintable marks."""
    return _UNDECODED.sub(lambda match: chr(ord(match[0]) - 0xDC00), name)
