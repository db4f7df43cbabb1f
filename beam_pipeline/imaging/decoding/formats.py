"""Telling formats apart by content, and opening each with its own Pillow plugin and no other."""

import contextlib
import functools
import importlib
import struct
import warnings
import zlib
from collections.abc import Iterator
from typing import BinaryIO

from PIL import Image, ImageFile

from beam_pipeline.imaging.decoding import png_metadata
from beam_pipeline.process import shared_by_threads
from beam_pipeline.text import printable

_PILLOW_PIXELS = 90_000_000  # about its default; it refuses twice as many
_PLUGINS = {
    "jpeg": ("PIL.JpegImagePlugin", "JpegImageFile"),
    "png": ("PIL.PngImagePlugin", "PngImageFile"),
    "gif": ("PIL.GifImagePlugin", "GifImageFile"),
    "bmp": ("PIL.BmpImagePlugin", "BmpImageFile"),
    "webp": ("PIL.WebPImagePlugin", "WebPImageFile"),
    "tiff": ("PIL.TiffImagePlugin", "TiffImageFile"),
    "avif": ("PIL.AvifImagePlugin", "AvifImageFile"),
    "heic": ("pillow_heif", "HeifImageFile"),
    "netpbm": ("PIL.PpmImagePlugin", "PpmImageFile"),
}
# What Pillow's plugins raise on bad bytes. A StorageError or a MemoryError is none of these.
_DECODING_ERRORS = (
    *(OSError, SyntaxError, ValueError, EOFError, RuntimeError, TypeError),
    *(LookupError, ArithmeticError, AssertionError, struct.error, zlib.error),
)


class BadImage(Exception):
    """A file that cannot be used, with a reason from format.reasons.REJECTIONS."""

    def __init__(self, reason: str, detail: str | None = None) -> None:
        super().__init__(reason, detail)
        self.reason, self.detail = reason, detail


@functools.cache
def _plugin(name: str) -> type[Image.Image]:
    module, plugin = _PLUGINS[name]
    found: type[Image.Image] = getattr(importlib.import_module(module), plugin)
    return found


def open_image(name: str, stream: BinaryIO, header_only: bool = False) -> Image.Image:
    is_stripped = name == "png" and png_metadata.is_large(stream, header_only)
    if is_stripped:
        stream, profile = png_metadata.stripped(stream)
    stream.seek(0)
    image = _plugin(name)(stream)  # type: ignore[call-arg]
    if is_stripped:
        image.info["icc_profile"] = profile
    return image


@shared_by_threads
def strict_pillow() -> Iterator[None]:
    """Pillow's settings are the whole process's, and training scripts often tell it to accept cut-off files."""
    found = Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES
    Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES = _PILLOW_PIXELS, False
    with warnings.catch_warnings():  # of faults in metadata that we do not use, one for each file
        warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.TiffImagePlugin")
        yield
    Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES = found


def allow_pixels(count: int) -> None:
    """Inside `rejecting_bad_bytes`, lifts Pillow's own limit for an image that --max-megapixels has admitted."""
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS or 0, count)


@contextlib.contextmanager
def rejecting_bad_bytes() -> Iterator[None]:
    try:
        with strict_pillow():
            yield
    except Image.DecompressionBombError as error:
        raise BadImage("too_many_pixels", "A frame is far larger than the header says") from error
    except _DECODING_ERRORS as error:
        message = printable(" ".join(str(error).split())[:200])
        cut_short = any(words in message.lower() for words in ("truncated", "not enough", "end of file"))
        raise BadImage("truncated" if cut_short else "corrupt", message) from error
