"""The errors that trackjax raises on purpose, and its notes."""

import warnings


class InputError(ValueError):
    """A user's mistake or a bad file. The message is one line that names the cause."""


class Unworkable(InputError):
    """The input is sound, but cannot be run under these settings. A sweep goes on without them."""


class InputNote(UserWarning):
    """What a user should know about how an input was read. The message is one line."""


def is_out_of_memory(error: Exception) -> bool:
    """XLA and OpenCV have no class for it, and say so only in words."""
    words = ("RESOURCE_EXHAUSTED", "(-4:Insufficient memory)", "std::bad_alloc", "bad allocation")
    return isinstance(error, MemoryError) or any(word in str(error) for word in words)


def note(message: str) -> None:
    warnings.warn(message, InputNote, stacklevel=2)
