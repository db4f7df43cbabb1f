"""A colour for each class of objects, and for each value of a mask."""

import colorsys

_GOLDEN = 0.618034  # of the colour wheel, so that neighbouring ids differ most


def _rgb(number: int) -> bytes:
    return bytes(round(255 * level) for level in colorsys.hsv_to_rgb((0.14 + number * _GOLDEN) % 1, 0.62, 1))


# Masks count their classes from 1, after the background.
PALETTE = b"".join(map(_rgb, range(-1, 254))) + b"\xff\xff\xff"


def colour(number: int) -> str:
    return f"#{_rgb(number).hex()}"


def mask_colour(value: int) -> str:
    return f"#{PALETTE[3 * value : 3 * value + 3].hex()}" if value else "transparent"
