"""One colour for each identity, the same in every picture."""

import colorsys

_GOLDEN_RATIO = 0.618033988749895


def identity_colour(identity: int) -> tuple[int, int, int]:
    """A bright RGB colour. Identities that are close in number are far apart in hue."""
    hue = identity * _GOLDEN_RATIO % 1
    # Deep blues and violets are paled, since they are too dark to carry black text.
    saturation = (0.9, 0.65, 0.78)[identity % 3] * (0.65 if 0.6 < hue < 0.8 else 1)
    red, green, blue = colorsys.hsv_to_rgb(hue, saturation, 255)
    return round(red), round(green), round(blue)
