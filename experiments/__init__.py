"""Studies and benchmarks, as absl programs."""
