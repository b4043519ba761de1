"""A run's folder and its files, and the results of other trackers."""
