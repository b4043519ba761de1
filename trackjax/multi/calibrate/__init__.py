"""Surveying a bounded sample of frames for what the default preset needs before it starts."""
