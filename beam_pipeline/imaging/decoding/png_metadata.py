"""PNG files with more text and colour profile than a decoder should inflate. Editors leave megabytes of history."""

import contextlib
import io
import struct
import zlib
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

_SIGNATURE_BYTES = 8
_METADATA = (b"tEXt", b"zTXt", b"iTXt", b"iCCP")
_USUAL_BYTES = 1_000_000  # Pillow refuses a chunk of more than 1 MiB
_PROFILE_BYTES = 8_000_000


class _Chunk(NamedTuple):
    kind: bytes
    start: int  # of its length, which the kind, the body and a checksum follow
    end: int

    def body(self, stream: BinaryIO, most: int) -> bytes:
        stream.seek(self.start + 8)
        return stream.read(min(most, self.end - self.start - 12))


def is_large(stream: BinaryIO, header_only: bool = False) -> bool:
    """Inflates a megabyte at most. With `header_only`, chunks after the pixels are not looked at."""
    left = _USUAL_BYTES
    for chunk in _chunks(stream):
        if header_only and chunk.kind == b"IDAT":
            break
        if chunk.kind in _METADATA:
            body = chunk.body(stream, left)
            left -= max(len(body), len(_inflated(chunk.kind, body, left)))
            if left <= 0:
                return True
    return False


def stripped(stream: BinaryIO) -> tuple[BinaryIO, bytes | None]:
    """The file without its text and profile, and that profile if its size is sane. The EXIF orientation stays."""
    stream.seek(0)
    data, kept, position, profile = stream.read(), io.BytesIO(), 0, None
    for chunk in _chunks(whole := io.BytesIO(data)):
        if chunk.kind in _METADATA and (chunk.kind, chunk.body(whole, 5)) != (b"tEXt", b"exif\0"):
            kept.write(data[position : chunk.start])
            position = chunk.end
        if chunk.kind == b"iCCP" and profile is None:
            profile = _inflated(chunk.kind, chunk.body(whole, _PROFILE_BYTES), _PROFILE_BYTES)
    kept.write(memoryview(data)[position:])
    return kept, profile if profile and len(profile) < _PROFILE_BYTES else None


def _chunks(stream: BinaryIO) -> Iterator[_Chunk]:
    start, kind = _SIGNATURE_BYTES, b""
    while kind != b"IEND":
        stream.seek(start)
        if len(head := stream.read(8)) < 8:
            return
        length, kind = struct.unpack(">I4s", head)
        if not kind.isalpha():  # damage, at which the decoders stop too
            return
        yield _Chunk(kind, start, start := start + length + 12)


def _inflated(kind: bytes, body: bytes, most: int) -> bytes:
    """Empty if the chunk is not compressed."""
    after_keyword = body.partition(b"\0")[2]
    if kind == b"tEXt" or (kind == b"iTXt" and after_keyword[:1] == b"\0"):
        return b""
    packed = after_keyword[2:].split(b"\0", 2)[-1] if kind == b"iTXt" else after_keyword[1:]
    inflater, inflated = zlib.decompressobj(), bytearray()
    with contextlib.suppress(zlib.error):  # in pieces, so that what a damaged chunk gave before it failed counts too
        while len(inflated) < most and (piece := inflater.decompress(packed, 1 << 16)):
            inflated += piece
            packed = inflater.unconsumed_tail
    return bytes(inflated)
