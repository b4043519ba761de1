"""Tracking everything in a video, in memory or into a run's folder."""
