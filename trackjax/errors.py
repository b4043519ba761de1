"""The one error that trackjax raises on purpose."""


class InputError(ValueError):
    """A user's mistake or a bad file. The message is one line that names the cause."""
