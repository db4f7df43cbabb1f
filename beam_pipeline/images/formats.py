"""Telling formats apart by content, and opening each with its own Pillow plugin and no other."""

import contextlib
import functools
import importlib
import struct
import warnings
import zlib
from collections.abc import Iterator
from typing import BinaryIO

from PIL import Image

from beam_pipeline.text import printable

SIGNATURE_BYTES = 64
_PLUGINS = {
    "jpeg": ("PIL.JpegImagePlugin", "JpegImageFile"),
    "png": ("PIL.PngImagePlugin", "PngImageFile"),
    "gif": ("PIL.GifImagePlugin", "GifImageFile"),
    "bmp": ("PIL.BmpImagePlugin", "BmpImageFile"),
    "webp": ("PIL.WebPImagePlugin", "WebPImageFile"),
    "tiff": ("PIL.TiffImagePlugin", "TiffImageFile"),
    "avif": ("PIL.AvifImagePlugin", "AvifImageFile"),
    "heic": ("pillow_heif", "HeifImageFile"),
}
_STARTS = {
    "jpeg": (b"\xff\xd8\xff",),
    "png": (b"\x89PNG\r\n\x1a\n",),
    "gif": (b"GIF87a", b"GIF89a"),
    "tiff": (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"),
}
_BRANDS = {"avif": {b"avif", b"avis"}, "heic": {b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx"}}
_BMP_HEADER_SIZES = {struct.pack("<I", size) for size in (12, 40, 52, 56, 64, 108, 124)}
# What Pillow's plugins raise on bad bytes. A StorageError or a MemoryError is none of these.
_DECODING_ERRORS = (
    *(OSError, SyntaxError, ValueError, EOFError, RuntimeError, TypeError),
    *(LookupError, ArithmeticError, AssertionError, struct.error, zlib.error),
)

# Faults in metadata that we do not use would print a warning for each file.
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.TiffImagePlugin")


class BadImage(Exception):
    """A file that cannot be used, with a reason from store.rows.REJECTIONS."""

    def __init__(self, reason: str, detail: str | None = None) -> None:
        super().__init__(reason, detail)
        self.reason, self.detail = reason, detail


def sniff(head: bytes) -> str | None:
    for name, starts in _STARTS.items():
        if head.startswith(starts):
            return name
    if head[:2] == b"BM" and head[14:18] in _BMP_HEADER_SIZES:
        return "bmp"
    if head[:4] == b"RIFF" and head[8:12] == b"WEBP":
        return "webp"
    if head[4:8] == b"ftyp":
        brands = {head[at : at + 4] for at in range(8, min(int.from_bytes(head[:4]), SIGNATURE_BYTES), 4)}
        return next((name for name, known in _BRANDS.items() if brands & known), None)
    return None


@functools.cache
def _plugin(name: str) -> type[Image.Image]:
    module, plugin = _PLUGINS[name]
    found: type[Image.Image] = getattr(importlib.import_module(module), plugin)
    return found


def open_image(name: str, stream: BinaryIO) -> Image.Image:
    stream.seek(0)
    return _plugin(name)(stream)  # type: ignore[call-arg]


@contextlib.contextmanager
def rejecting_bad_bytes() -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError as error:
        raise BadImage("too_many_pixels", "A frame is far larger than the header says") from error
    except _DECODING_ERRORS as error:
        message = printable(" ".join(str(error).split())[:200])
        cut_short = any(words in message.lower() for words in ("truncated", "not enough", "end of file"))
        raise BadImage("truncated" if cut_short else "corrupt", message) from error
