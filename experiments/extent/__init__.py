"""Training data for the extent network of the default `follow`."""
