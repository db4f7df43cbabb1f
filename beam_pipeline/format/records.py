"""The records of a shard: their features, other than those of targets.py, their TFRecord framing and their index."""

import struct
from collections.abc import Iterable, Iterator
from typing import BinaryIO, Literal, NamedTuple

HEAD, TAIL = 12, 4  # bytes of framing before and after a record's payload


class Feature(NamedTuple):
    name: str
    kind: Literal["string", "int64", "float32"]  # TensorFlow's name for the type


Features = dict[Feature, bytes | int | list[bytes] | list[int] | list[float]]

ENCODED = Feature("image/encoded", "string")
FORMAT = Feature("image/format", "string")
HEIGHT = Feature("image/height", "int64")
WIDTH = Feature("image/width", "int64")
CHANNELS = Feature("image/channels", "int64")
FILENAME = Feature("image/filename", "string")
SOURCE_HEIGHT = Feature("image/source_height", "int64")
SOURCE_WIDTH = Feature("image/source_width", "int64")


def _checksum(data: bytes) -> bytes:
    import google_crc32c  # not at the top: the package must load with TensorFlow alone, for the reader

    crc = google_crc32c.value(data)
    return struct.pack("<I", (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF)


def frame(payload: bytes) -> bytes:
    length = struct.pack("<Q", len(payload))
    return b"".join((length, _checksum(length), payload, _checksum(payload)))


def split(stream: BinaryIO, size: int) -> Iterator[bytes]:
    """The framed records of a file of `size` bytes. Those of a damaged file are not `is_intact`, but cover it all."""
    while head := stream.read(HEAD):
        yield head + stream.read(min(int.from_bytes(head[:8], "little"), size) + TAIL)


def payload(record: bytes) -> bytes:
    return record[HEAD:-TAIL]


def is_intact(record: bytes) -> bool:
    return frame(payload(record)) == record


def index(lengths: Iterable[int]) -> bytes:
    """DALI's index of framed records with these lengths."""
    lines, offset = [], 0
    for length in lengths:
        lines.append(f"{offset} {length}\n")
        offset += length
    return "".join(lines).encode()
