"""The work on a whole frame, which knows nothing of the subtrackers."""
