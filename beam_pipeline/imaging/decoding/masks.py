"""Masks of class indices: checking a file against its image, and fitting it to the stored pixels without loss."""

import io
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from beam_pipeline.format.samples import Header
from beam_pipeline.imaging.decoding import formats, headers
from beam_pipeline.imaging.decoding.formats import BadImage
from beam_pipeline.options.settings import Settings
from beam_pipeline.sources.annotations.objects import size_mismatch
from beam_pipeline.targets.kind import View
from beam_pipeline.text import quoted

_INDEX_MODES = ("P", "L", "1", "I", "I;16", "I;16B")
_TURNS = dict(  # that make each EXIF orientation upright
    enumerate(
        (
            Image.Transpose.FLIP_LEFT_RIGHT,
            Image.Transpose.ROTATE_180,
            Image.Transpose.FLIP_TOP_BOTTOM,
            Image.Transpose.TRANSPOSE,
            Image.Transpose.ROTATE_270,
            Image.Transpose.TRANSVERSE,
            Image.Transpose.ROTATE_90,
        ),
        2,
    )
)


class BadMask(Exception):
    """Its text says what is wrong, and follows the mask's name in a sentence."""

    def about(self, url: str) -> str:
        return f"The mask {quoted(url)} {self}"


class FittedMask(NamedTuple):
    png: bytes
    values: tuple[int, ...]


def check_mask(stream: BinaryIO, image: Header, settings: Settings) -> Header:
    """Reads only the mask's header. Raises BadMask."""
    try:
        header = headers.read_header(stream, settings)
        with formats.rejecting_bad_bytes():
            mode = formats.open_image(header.format, stream, header_only=True).mode
    except BadImage as bad:
        raise _unreadable(bad) from bad
    if header.lossy:
        raise BadMask(f"is a lossy {header.format.upper()}, which makes up classes along edges. Export it as PNG")
    if mode not in _INDEX_MODES:
        what = "colours" if mode.startswith("RGB") else "pixels"
        raise BadMask(f"has {mode} {what}, not class indices. Save it as a palette or grey PNG")
    if mismatch := size_mismatch((header.height, header.width), image):
        raise BadMask(f"has {mismatch}")
    return header


def fit_mask(data: bytes, image: Header, view: View, settings: Settings) -> FittedMask:
    """Each stored pixel takes the class at its centre. Raises BadMask."""
    indices = _indices(data, check_mask(io.BytesIO(data), image, settings))
    if indices.dtype != np.uint8 and not 0 <= indices.min() <= indices.max() <= 255:
        raise BadMask(f"has values from {indices.min()} to {indices.max()}, and a class index is from 0 to 255")
    left, top, right, bottom = view.window
    rows, columns = _nearest(top, bottom, view.size[0], image.height), _nearest(left, right, view.size[1], image.width)
    fitted, buffer = indices[rows][:, columns].astype(np.uint8, order="C"), io.BytesIO()
    (stored := Image.fromarray(fitted)).save(buffer, "PNG")
    return FittedMask(buffer.getvalue(), tuple(value for value, count in enumerate(stored.histogram()) if count))


def _indices(data: bytes, header: Header) -> NDArray[Any]:
    try:
        with formats.rejecting_bad_bytes():
            formats.allow_pixels(header.height * header.width)
            mask = formats.open_image(header.format, io.BytesIO(data))
            bits = headers.bit_depth(header.format, mask)
            values = np.asarray(mask.transpose(_TURNS[header.orientation]) if header.orientation > 1 else mask)
    except BadImage as bad:
        raise _unreadable(bad) from bad
    if mask.mode == "L" and bits < 8:  # Pillow has spread these over 0 to 255
        values = values // (255 // (2**bits - 1))
    return values


def _nearest(start: float, end: float, count: int, side: int) -> NDArray[np.int64]:
    centres = start + (np.arange(count) + 0.5) * (end - start) / count
    return np.clip(np.floor(centres), 0, side - 1).astype(np.int64)


def _unreadable(bad: BadImage) -> BadMask:
    return BadMask(f"cannot be read ({bad.reason}{f': {bad.detail}' if bad.detail else ''})")
