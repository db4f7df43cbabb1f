"""Noticing an `augment` that takes pixels to run from 0 to 1, as Albumentations does with floats.

It clips ours, which run to 255, and so the image trains as black. One dark result proves nothing, since a crop may hit
a black corner. So each among a run's first images gives points, and enough points are an error.
"""

from typing import Any

POINTS = "darkening"  # the key under which a batch has each row's, until they are counted
WATCHED_IMAGES = 128  # enough to catch a transform that is applied to one image in ten
LIMIT = 8  # three clipped images, or eight black ones
MESSAGE = (
    "augment turns bright images into values within 0 to 1, which would train as black. Its pixels run from 0 to 255, "
    "and the reader normalizes them afterwards, so do not divide by 255. Albumentations takes floats for 0 to 1, so "
    'give it bytes: augment=lambda image: transform(image=image.astype("uint8"))["image"]. '
    "Give Keras's layers value_range=(0, 255)."
)


def points(image: Any, result: Any, numpy: Any) -> Any:
    """For a `result` of `augment` with no value above 1. Both are float32 [h, w, C]; `numpy` may be TensorFlow's."""
    is_bright = numpy.mean(image) >= 16
    shows_something = numpy.mean(numpy.abs(result)) >= 8 / 255  # if 1 is taken for white
    has_black_areas = numpy.mean(numpy.where(numpy.max(image, -1) <= 1, 1.0, 0.0)) >= 0.01
    return numpy.where(is_bright, numpy.where(shows_something, 3, numpy.where(has_black_areas, 0, 1)), 0)
