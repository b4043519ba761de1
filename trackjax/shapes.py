"""Refusing an array of the wrong shape in a plain sentence. Shapes are known under `jit` too."""

from typing import Any

import numpy as np

from trackjax.errors import InputError


def require_shape(name: str, array: Any, *sides: int | str | tuple[int, ...]) -> None:
    """Raises an `InputError` about `name` unless `array` has these sides.

    A side is its length, a tuple of the lengths that it may have, or a word. A word stands for any
    length from 1, which is the same wherever the word recurs.
    """
    shape, lengths = np.shape(array), dict[str, int]()

    def fits(length: int, side: int | str | tuple[int, ...]) -> bool:
        if isinstance(side, str):
            return length > 0 and lengths.setdefault(side, length) == length
        return length in side if isinstance(side, tuple) else length == side

    if len(shape) != len(sides) or not all(map(fits, shape, sides)):
        words = [" or ".join(map(str, s)) if isinstance(s, tuple) else str(s) for s in sides]
        raise InputError(f"{name} must have the shape ({', '.join(words)}), not {shape}")
