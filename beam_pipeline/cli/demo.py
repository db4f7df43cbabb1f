"""A small labelled image set of mixed sizes, drawn on the spot."""

import colorsys
import random
from pathlib import Path

from PIL import Image, ImageDraw

CLASSES = {"circle": 0.0, "square": 0.33, "triangle": 0.62}  # each with its own range of hues
IMAGES_PER_CLASS = 120
_USUAL_SIZES = ((96, 128), (128, 96), (64, 64), (64, 160))


def draw_demo(folder: Path, images_per_class: int = IMAGES_PER_CLASS) -> None:
    """Draws the same images every time, and leaves those that exist alone."""
    for name, hue in CLASSES.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        for number in range(images_per_class):
            path = folder / name / f"{name}-{number:03d}.{'png' if number % 4 == 0 else 'jpg'}"
            if not path.exists():
                _draw(name, hue, random.Random(path.name)).save(path)


def _draw(name: str, hue: float, rng: random.Random) -> Image.Image:
    height, width = (side - rng.randrange(12) for side in rng.choice(_USUAL_SIZES))
    scale = 3  # drawn large and shrunk, for smooth edges
    image = Image.new("RGB", (width * scale, height * scale), _colour(rng.random(), 0.12, rng.uniform(0.75, 1)))
    radius = scale * min(height, width) * rng.uniform(0.3, 0.48)
    centre = (rng.uniform(radius, image.width - radius), rng.uniform(radius, image.height - radius))
    fill = _colour(hue + rng.uniform(-0.07, 0.07), rng.uniform(0.6, 0.9), rng.uniform(0.6, 0.9))
    sides = {"circle": 90, "square": 4, "triangle": 3}[name]
    ImageDraw.Draw(image).regular_polygon((centre, radius), sides, rng.uniform(0, 120), fill)
    return image.reduce(scale)


def _colour(hue: float, saturation: float, value: float) -> tuple[int, ...]:
    return tuple(round(255 * level) for level in colorsys.hsv_to_rgb(hue % 1, saturation, value))
