"""Whole jobs, which join the maths to files."""
