"""The records of a shard: their features, their TFRecord framing and their index."""

import struct
from collections.abc import Iterable, Iterator
from typing import BinaryIO

ENCODED = "image/encoded"
FORMAT = "image/format"
HEIGHT = "image/height"
WIDTH = "image/width"
CHANNELS = "image/channels"
LABEL = "image/class/label"
LABEL_TEXT = "image/class/text"
FILENAME = "image/filename"
SOURCE_HEIGHT = "image/source_height"
SOURCE_WIDTH = "image/source_width"

UNLABELLED = -1
HEAD, TAIL = 12, 4  # bytes of framing before and after a record's payload


def _checksum(data: bytes) -> bytes:
    import google_crc32c  # not at the top: the reader imports the names above with TensorFlow alone

    crc = google_crc32c.value(data)
    return struct.pack("<I", (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF)


def frame(payload: bytes) -> bytes:
    length = struct.pack("<Q", len(payload))
    return b"".join((length, _checksum(length), payload, _checksum(payload)))


def split(stream: BinaryIO, size: int) -> Iterator[bytes]:
    """The framed records of a file of `size` bytes. Those of a damaged file are not `is_intact`, but cover it all."""
    while head := stream.read(HEAD):
        yield head + stream.read(min(int.from_bytes(head[:8], "little"), size) + TAIL)


def is_intact(record: bytes) -> bool:
    return frame(record[HEAD:-TAIL]) == record


def index(lengths: Iterable[int]) -> bytes:
    """DALI's index of framed records with these lengths."""
    lines, offset = [], 0
    for length in lengths:
        lines.append(f"{offset} {length}\n")
        offset += length
    return "".join(lines).encode()
