"""The records of a shard: their features, other than those of targets, their TFRecord framing and their index."""

import hashlib
import struct
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from beam_pipeline.targets.features import Feature

HEAD, TAIL = 12, 4  # bytes of framing before and after a record's payload


LISTS = {"string": "bytes_list", "int64": "int64_list", "float32": "float_list"}  # a kind's field in an Example

ENCODED = Feature("image/encoded", "string")
FORMAT = Feature("image/format", "string")
HEIGHT = Feature("image/height", "int64")
WIDTH = Feature("image/width", "int64")
CHANNELS = Feature("image/channels", "int64")
FILENAME = Feature("image/filename", "string")
SOURCE_HEIGHT = Feature("image/source_height", "int64")
SOURCE_WIDTH = Feature("image/source_width", "int64")
SOURCE_WINDOW = Feature("image/source_window", "float32")  # older records may lack it: see upgrade.py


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


def digest_and_lengths(framed: Iterable[bytes]) -> tuple[str, list[int]]:
    """The SHA-256 of the shard that these records make up, and the length of each."""
    digest, lengths = hashlib.sha256(), []
    for record in framed:
        digest.update(record)
        lengths.append(len(record))
    return digest.hexdigest(), lengths


def payload(record: bytes | memoryview) -> bytes:
    return bytes(record[HEAD:-TAIL])


def intact_payload(record: bytes | memoryview) -> bytes | None:
    """None if the record's length or a checksum is wrong."""
    length = struct.pack("<Q", len(found := payload(record)))
    return found if record[:HEAD] == length + _checksum(length) and record[-TAIL:] == _checksum(found) else None


def is_intact(record: bytes) -> bool:
    return intact_payload(record) is not None


def index(lengths: Iterable[int]) -> bytes:
    """DALI's index of framed records with these lengths."""
    lines, offset = [], 0
    for length in lengths:
        lines.append(f"{offset} {length}\n")
        offset += length
    return "".join(lines).encode()
