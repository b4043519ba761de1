"""Visual tracking in JAX that needs no detector and no labels."""
