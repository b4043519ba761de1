"""The cases of benchmark.py. Each gives rows of figures."""
