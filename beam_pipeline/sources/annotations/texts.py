"""The small text files of Pascal VOC and YOLO: lists of images, and the numbers of boxes."""

import math
from collections import Counter
from collections.abc import Iterator

from beam_pipeline.errors import BuildError
from beam_pipeline.filesystems.folder import Stamp
from beam_pipeline.sources.annotations.objects import BadAnnotation
from beam_pipeline.sources.decoding import BadText, text_in
from beam_pipeline.sources.inputs.locations import Address
from beam_pipeline.text import counted, quoted

MOST_BYTES = 20_000_000  # of one image's annotation, or of a data.yaml
BROKEN_LINK = Stamp(size=-1)


def small_file(file: Address, stamp: Stamp, most_bytes: int = MOST_BYTES) -> bytes:
    if stamp == BROKEN_LINK:
        raise BadAnnotation("is a link that leads nowhere")
    if stamp.size > most_bytes:
        raise BadAnnotation(f"has over {most_bytes:,} bytes, which is the limit")
    return file.read(stamp)


def text_of(data: bytes) -> str:
    try:
        return text_in(data)
    except BadText as bad:
        raise BadAnnotation(f"{bad}{'. Save it as UTF-8' * bad.may_be_another_encoding}") from None


def listed_images(file: Address, stamp: Stamp) -> list[str]:
    try:
        return list(filter(None, map(str.strip, text_of(file.read(stamp)).splitlines())))
    except BadAnnotation as bad:
        raise BuildError(f"The list of images {quoted(file.url)} {bad}.") from None


def number_in(text: str, line: int) -> float:
    """Programs write a decimal comma in some locales. None groups the digits of a coordinate."""
    try:
        if math.isfinite(value := float(text.replace(",", "."))):
            return value
    except ValueError:
        pass
    raise BadAnnotation(f"has at line {line} {quoted(text[:40])} in place of a number")


class Overlaps:
    """Images that a source puts in more than one split. Each stays in the first: train, then val, then test."""

    def __init__(self) -> None:
        self._counts = Counter[tuple[str, str]]()

    def add(self, first: str, also: str) -> None:
        if first != also:
            self._counts[first, also] += 1

    def warnings(self, source: str) -> Iterator[str]:
        for (first, also), count in sorted(self._counts.items()):
            yield f"{quoted(source)} has {counted(count, 'image')} in {first} and {also}; only {first} gets them."
