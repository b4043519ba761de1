"""The paper's tracker: the gated VGG-M scores each candidate, and adapts under an MMD penalty."""
