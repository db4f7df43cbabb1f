"""Masks in the forms that programs save them in."""

import io

import kit
import numpy as np
from PIL import Image, ImageDraw, ImageFilter

SIZE = (48, 64)
BLACK, RED, GREEN, BLUE, WHITE = (0, 0, 0), (128, 0, 0), (0, 128, 0), (0, 0, 200), (255, 255, 255)
VOID = (224, 224, 192)


def shapes(*values, background=0):
    """An ellipse of each value, side by side."""
    image = Image.new("I", SIZE[::-1], background)
    for at, value in enumerate(values):
        left, right = (SIZE[1] * it // len(values) for it in (at, at + 1))
        ImageDraw.Draw(image).ellipse((left + 2, 6, right - 3, 40), int(value))
    return np.asarray(image)


def grey(values, format="PNG", dtype=np.uint8, **options):
    return kit.encoded(Image.fromarray(np.asarray(values).astype(dtype)), format, **options)


def indexed(values, colours, format="PNG", **options):
    """`colours` is a list, or a dict by index."""
    image = Image.fromarray(values.astype(np.uint8))
    listed = [colours.get(at, BLACK) for at in range(256)] if isinstance(colours, dict) else colours
    image.putpalette([level for colour in listed for level in colour])
    return kit.encoded(image, format, **options)


def coloured(values, colours, format="PNG", **options):
    return grey(np.array(colours)[values], format, **options)


def blurred(data, radius=1):
    return kit.encoded(Image.open(io.BytesIO(data)).filter(ImageFilter.GaussianBlur(radius)), "PNG")


def as_png(data):
    return kit.encoded(Image.open(io.BytesIO(data)), "PNG")


def put(root, masks, first=0):
    """With an image for each. The build goes by a mask's content, whatever its extension says."""
    for number, data in enumerate(masks, first):
        kit.put(root, f"images/{number}.jpg", size=SIZE)
        kit.put(root, f"masks/{number}.png", data)
    return {"masks": root / "masks"}
