"""How each image is stored, and about how large it will be."""

from beam_pipeline.format.samples import Sample
from beam_pipeline.options.settings import Settings

SOURCE = "source"  # the file's own bytes
_RECORD_OVERHEAD = 365
_JPEG_VALUES = 2**29  # TensorFlow encodes a larger JPEG, but refuses to decode it


def encoding_of(sample: Sample, settings: Settings) -> str:
    """An exported model repeats the choice of JPEG, in reader/tfdata/serving.py."""
    header, (height, width) = sample.header, sample.geometry.size
    assert header
    is_plain = header.format in ("jpeg", "png") and not header.repairs and sample.size == (height, width)
    if is_plain and settings.encoding == "auto" and settings.color == "rgb":
        return SOURCE
    if settings.encoding == "jpeg" or (settings.encoding == "auto" and header.lossy):
        return "jpeg" if height * width * settings.channels < _JPEG_VALUES else "png"
    return "png" if settings.encoding == "auto" else settings.encoding


def estimated_bytes(sample: Sample, settings: Settings) -> int:
    """The factors are those of photographs."""
    encoding, (height, width) = encoding_of(sample, settings), sample.geometry.size
    pixels = height * width
    if encoding == SOURCE:
        size = float(sample.source.bytes)
    elif encoding == "jpeg":
        share = 0.9 if settings.color == "gray" else 1
        size = 600 + pixels * share * 0.92 / (106 - settings.jpeg_quality) ** 0.5 * 1.7
    else:
        size = pixels * settings.channels * {"png": 0.55, "raw": 1, "float16": 2}[encoding]
    return int(size) + _RECORD_OVERHEAD
