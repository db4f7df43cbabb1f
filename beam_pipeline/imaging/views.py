"""Which part of its source a stored image shows, exactly as the pixel path in pixels.py cuts it."""

import numpy as np

from beam_pipeline.format.samples import Sample, View
from beam_pipeline.imaging.geometry import JPEG_HEADROOM, JPEG_RATIOS

_MIRRORED, _UPSIDE_DOWN = (2, 3, 6, 7), (3, 4, 7, 8)  # EXIF orientations whose upright x, or y, runs against the file's


def view_of(sample: Sample) -> View:
    """After scaled JPEG decoding, the window may reach up to 7 pixels past the source, as the last block does.

    A huge image that a repair has averaged down is off by at most a third of a stored pixel.
    """
    (height, width), (orientation, crop, size), ratio = sample.size, sample.geometry, _decoding_ratio(sample)
    kept_height, kept_width = crop or (1.0, 1.0)
    left, right = _span(width, kept_width, ratio, orientation in _MIRRORED)
    top, bottom = _span(height, kept_height, ratio, orientation in _UPSIDE_DOWN)
    return View((left, top, right, bottom), size)


def _decoding_ratio(sample: Sample) -> int:
    header, (height, width) = sample.header, sample.geometry.size
    assert header
    if header.format != "jpeg" or not set(header.repairs) <= {"orientation", "first_frame"}:
        return 1  # Pillow decodes it
    reduction = min(header.height / height, header.width / width)
    return max(ratio for ratio in JPEG_RATIOS if ratio == 1 or reduction >= JPEG_HEADROOM * ratio)


def _span(side: int, share: float, ratio: int, is_reversed: bool) -> tuple[float, float]:
    decoded = -(-side // ratio)
    kept = decoded if share == 1 else max(round(float(np.float32(decoded) * np.float32(share))), 1)
    start = (decoded - kept) // 2 * ratio
    end = start + kept * ratio
    return (float(side - end), float(side - start)) if is_reversed else (float(start), float(end))
