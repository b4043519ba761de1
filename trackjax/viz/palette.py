"""One colour for each identity, the same in every picture."""

import colorsys

_GOLDEN_RATIO = 0.618033988749895


def identity_colour(identity: int) -> tuple[int, int, int]:
    """A bright RGB colour. Identities that are close in number are far apart in hue."""
    saturation = (0.9, 0.6, 0.75)[identity % 3]
    red, green, blue = colorsys.hsv_to_rgb(identity * _GOLDEN_RATIO % 1, saturation, 255)
    return round(red), round(green), round(blue)
