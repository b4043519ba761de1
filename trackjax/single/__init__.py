"""The default tracker: one backbone pass a frame, and two linear heads that learn online."""
