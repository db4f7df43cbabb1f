"""What passes from a sampler to the sequence, and from there to `collate`."""

from typing import Any

import numpy as np
from PIL import Image

from beam_pipeline.options.limits import Shape


class Repeat(int):
    """The position of an image that is drawn only so that all ranks have equally many rows. Its weight is 0."""


class Item(dict[str, Any]):
    """The keys of a batch, for one image. What only `collate` needs is in attributes, which no model is handed."""

    stored_size: Shape
    bucket: Shape


def size_of(image: Any) -> Shape | None:
    """Of a PIL image, an array [h, w] or [h, w, C], or a tensor [C, h, w]. None for anything else."""
    if isinstance(image, Image.Image):
        return image.height, image.width
    if isinstance(image, np.ndarray):
        is_image = image.ndim == 2 or (image.ndim == 3 and image.shape[2] <= 4)
        return (image.shape[0], image.shape[1]) if is_image else None
    shape: tuple[int, ...] = getattr(image, "shape", ())
    return (shape[1], shape[2]) if len(shape) == 3 and shape[0] <= 4 else None
