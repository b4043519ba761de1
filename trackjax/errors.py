"""The errors that trackjax raises on purpose."""


class InputError(ValueError):
    """A user's mistake or a bad file. The message is one line that names the cause."""


class Unworkable(InputError):
    """The input is sound, but cannot be run under these settings. A sweep goes on without them."""
