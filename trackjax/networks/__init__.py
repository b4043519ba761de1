"""Flax networks that trackers share, and their kernels."""
