"""Trained weights: our own files, other tools' files and the Hugging Face hub."""
