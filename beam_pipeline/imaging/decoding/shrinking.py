"""Decoding a file as coarsely as a look-alike hash allows."""

import contextlib
import io
from typing import NamedTuple

import numpy as np
import simplejpeg
from numpy.typing import NDArray

from beam_pipeline.imaging import geometry
from beam_pipeline.imaging.decoding import formats

_COARSE_SIDE = 40  # pixels, which are enough for a photo
_FINE_SIDE = 224  # for the rest. A thin line that falls into too large a pixel seems to lie elsewhere
_PAPER, _LITTLE_INK = bytes(range(180, 256)), 0.3  # the levels of paper, and the most of a page that is darker


class Shrunk(NamedTuple):
    pixels: NDArray[np.uint8]  # RGB
    extent: tuple[float, float]  # the image's height and width, in those


def shrunk(file: bytes, name: str) -> Shrunk:
    """`name` is that of its format. Raises BadImage."""
    if name == "jpeg":
        with contextlib.suppress(ValueError):  # faster than Pillow, which is left with the files that have faults
            height, width, colours, _ = simplejpeg.decode_jpeg_header(file)
            coarse = None if colours == "Gray" else _small_jpeg(file, height, width, _COARSE_SIDE)
            return coarse if coarse and _is_enough(coarse) else _small_jpeg(file, height, width, _FINE_SIDE)
    with formats.rejecting_bad_bytes():
        image = formats.open_image(name, io.BytesIO(file))
        image.info.pop("transparency", None)  # a repair has dealt with any
        across, down = (max(side // _FINE_SIDE, 1) for side in image.size)
        pixels = (image if image.mode in ("L", "RGB") else image.convert("RGB")).reduce((across, down))
        return Shrunk(np.asarray(pixels.convert("RGB")), (image.height / down, image.width / across))


def _is_enough(coarse: Shrunk) -> bool:
    """Unless it is a page, or grey."""
    some = coarse.pixels[::6, ::6].tobytes()
    is_page = len(some.translate(None, _PAPER)) < _LITTLE_INK * len(some)
    return min(coarse.extent) >= _FINE_SIDE or not (is_page or some[::3] == some[2::3])


def _small_jpeg(file: bytes, height: int, width: int, side: int) -> Shrunk:
    ratio = max(it for it in geometry.JPEG_RATIOS if it == 1 or min(height, width) >= it * side)
    least = {"min_height": -(-height // ratio), "min_width": -(-width // ratio)}
    return Shrunk(simplejpeg.decode_jpeg(file, fastupsample=True, **least), (height / ratio, width / ratio))
