"""Learning a video's background, examples and detector, on the host."""
