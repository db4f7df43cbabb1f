"""Which part of its source a stored image shows."""

import functools

import numpy as np

from beam_pipeline.format.samples import Geometry, Sample
from beam_pipeline.imaging.geometry import JPEG_RATIOS, REVERSED_AXES, is_decoded_scaled, jpeg_halvings, source_window
from beam_pipeline.options.limits import Shape
from beam_pipeline.targets.kind import View


def view_of(sample: Sample) -> View:
    """After scaled JPEG decoding, the window may reach up to 7 pixels past the source, as the last block does.

    A huge image that a repair has averaged down is off by at most a third of a stored pixel.
    """
    assert sample.header
    return _view(sample.size, sample.geometry, is_decoded_scaled(sample.header))


@functools.lru_cache(maxsize=4096)  # numpy is slow on single numbers, and sizes repeat
def _view(size: Shape, geometry: Geometry, is_scaled: bool) -> View:
    sides = np.array(size, np.float32)
    ratio = JPEG_RATIOS[jpeg_halvings(np, sides, np.array(geometry.size, np.float32))] if is_scaled else 1
    shares = np.array(geometry.crop or (1, 1), np.float32)
    first, length = source_window(np, sides, ratio, shares, REVERSED_AXES[geometry.orientation])
    (top, left), (bottom, right) = first.tolist(), (first + length).tolist()
    return View((left, top, right, bottom), geometry.size)
