"""Convolutional filter banks: applying, learning and selecting them."""
