"""Readers and writers: the only code that knows other tools' conventions."""
