"""How each image is stored, and about how large it will be."""

from beam_pipeline.format.rows import Row
from beam_pipeline.settings import Settings

SOURCE = "source"  # the file's own bytes
_RECORD_OVERHEAD = 320
_JPEG_VALUES = 2**29  # TensorFlow encodes a larger JPEG, but refuses to decode it


def may_keep_source(row: Row, settings: Settings) -> bool:
    """True if the file's bytes will do, provided that it needs no resizing."""
    plain = row.format in ("jpeg", "png") and not row.repairs
    return plain and settings.encoding == "auto" and settings.color == "rgb"


def encoding_of(row: Row, settings: Settings) -> str:
    if row.size == row.stored_size and may_keep_source(row, settings):
        return SOURCE
    if settings.encoding == "jpeg" or (settings.encoding == "auto" and row.lossy):
        return "jpeg" if row.stored_size[0] * row.stored_size[1] * settings.channels < _JPEG_VALUES else "png"
    return "png" if settings.encoding == "auto" else settings.encoding


def estimated_bytes(row: Row, settings: Settings) -> int:
    """The factors are those of photographs."""
    encoding = encoding_of(row, settings)
    pixels = row.stored_size[0] * row.stored_size[1]
    if encoding == SOURCE:
        size = float(row.bytes)
    elif encoding == "jpeg":
        size = (
            600 + pixels * (0.9 if settings.color == "gray" else 1) * 0.92 / (106 - settings.jpeg_quality) ** 0.5 * 1.7
        )
    else:
        size = pixels * settings.channels * {"png": 0.55, "raw": 1, "float16": 2}[encoding]
    return int(size) + _RECORD_OVERHEAD
