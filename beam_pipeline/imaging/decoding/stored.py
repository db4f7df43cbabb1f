"""A record's image as an array, without TensorFlow. The pixels are those that the tf.data reader decodes."""

import functools
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import Image

from beam_pipeline.imaging import geometry
from beam_pipeline.imaging.decoding import formats
from beam_pipeline.options.limits import Shape

Pixels = NDArray[Any]  # [h, w, C], from 0 to 255


def decode(data: bytes, format_name: str, size: Shape, mean: Sequence[float], std: Sequence[float]) -> Pixels:
    """uint8, with a channel for each of `mean`. Raises BadImage."""
    shape = (*size, len(mean))
    try:
        if format_name == "raw":
            return np.frombuffer(data, np.uint8).reshape(shape)
        if format_name == "float16":  # it is precise enough to give the levels back exactly
            rows = np.frombuffer(data, "<f2").reshape(size[0], -1).astype(np.float32)
            rows *= np.tile(np.array(std, np.float32), size[1])
            rows += np.tile(np.array(mean, np.float32) + 0.5, size[1])
            return rows.astype(np.uint8).reshape(shape)
        return _decode_file(data, format_name, len(mean)).reshape(shape)
    except ValueError as error:
        raise formats.BadImage("corrupt", str(error)) from error


def _decode_file(data: bytes, format_name: str, channels: int) -> Pixels:
    if format_name == "jpeg":
        try:  # a quarter faster than through Pillow, by the same library
            return np.asarray(simplejpeg.decode_jpeg(data, "RGB" if channels == 3 else "GRAY"))
        except ValueError:  # a source file that was kept may have harmless faults, or unusual subsampling
            pass
    with formats.rejecting_bad_bytes():
        image, mode = formats.open_image(format_name, io.BytesIO(data)), "RGB" if channels == 3 else "L"
        image.info.pop("transparency", None)  # no pixel of a stored image has it
        return np.asarray(image if image.mode == mode else image.convert(mode))


@functools.lru_cache(maxsize=4096)
def central_slices(own: Shape, size: Shape) -> tuple[slice, slice]:
    """The largest central window that has the aspect of `size`."""
    window = geometry.central_window(np, np.array(own, np.float64), np.array(size, np.float64))
    (top, left), (height, width) = np.array(window, np.int64).tolist()
    return slice(top, top + height), slice(left, left + width)


def centre(image: Pixels, size: Shape) -> Pixels:
    """That window at that size: bilinear and antialiased, as in the tf.data reader. Takes uint8 or float32."""
    window = image[central_slices(image.shape[:2], size)]
    if window.shape[:2] == size:
        return window
    if window.dtype == np.uint8 and window.shape[2] == 3:
        return _resized(window, size)
    return np.stack([_resized(window[..., channel], size) for channel in range(window.shape[2])], -1)


def _resized(pixels: Pixels, size: Shape) -> Pixels:
    return np.asarray(Image.fromarray(pixels).resize((size[1], size[0]), Image.Resampling.BILINEAR))
