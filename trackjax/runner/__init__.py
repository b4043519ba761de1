"""Streaming a tracker over frames, into memory or into a run's folder."""
