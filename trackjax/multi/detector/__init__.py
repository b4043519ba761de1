"""A small detector, and how it is trained on scenes that are pasted together."""
