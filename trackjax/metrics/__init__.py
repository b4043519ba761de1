"""Tracking scores, in NumPy."""
