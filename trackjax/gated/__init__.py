"""Follow one target: networks that adapt online, after Kokul et al."""
