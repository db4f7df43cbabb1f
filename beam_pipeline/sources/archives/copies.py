"""Uncompressed copies in work/, of what has no address for one image: a compressed tar, say, or Parquet's pages.

A copy is one long run of bytes, stored in pieces. The same archive always gives the same pieces.
"""

import hashlib
from collections.abc import Iterator

from beam_pipeline.filesystems.folder import Folder
from beam_pipeline.format import names
from beam_pipeline.format.samples import Source
from beam_pipeline.sources.archives.limits import Allowance

PIECE_BYTES = 16 << 20


class NotKept(Exception):
    """A copy that keeps nothing was asked for bytes that it has passed."""


def identity(archive: Source, *more: object) -> str:
    """Another as soon as the content may be."""
    stamp = (archive.etag,) if archive.etag else (archive.mtime_ns, archive.ctime_ns)
    return hashlib.sha256(ascii((archive.path, archive.bytes, stamp, more)).encode()).hexdigest()[: names.DIGEST_LENGTH]


def folder_of(archive: Source) -> str:
    return f"{names.COPIES}{identity(archive)}/"


def pieces(folder: str, copy: str, start: int, end: int) -> Iterator[tuple[str, int, int]]:
    """The files that have these bytes, each with their start and end in it."""
    for number in range(start // PIECE_BYTES, -(-end // PIECE_BYTES)) if start < end else ():
        first = number * PIECE_BYTES
        yield f"{folder}{copy}-{number}", max(0, start - first), min(PIECE_BYTES, end - first)


class CopyWriter:
    """Without a `store` it keeps only its last two pieces, which is enough to list a tar."""

    def __init__(self, store: Folder | None, folder: str, name: str, allowance: Allowance) -> None:
        self._store, self._folder, self._allowance = store, folder, allowance
        self.name, self.size = name, 0
        self._number, self._last, self._before = 0, bytearray(), bytearray()

    def append(self, data: bytes | memoryview) -> None:
        self._allowance.spend_bytes(len(data))
        self.size += len(data)
        rest = memoryview(data)
        while len(rest) >= (free := PIECE_BYTES - len(self._last)):
            self._last += rest[:free]
            self.flush()
            self._number, self._last, self._before, rest = self._number + 1, bytearray(), self._last, rest[free:]
        self._last += rest

    def flush(self) -> None:
        """Only at the end of a piece, or of the copy."""
        if self._store and self._last:
            self._store.write(self._piece(self._number), self._last, replace=False)

    def read(self, start: int, length: int) -> bytes:
        held = {self._piece(self._number): self._last, self._piece(self._number - 1): self._before}
        parts = []
        for name, first, end in pieces(self._folder, self.name, start, min(start + length, self.size)):
            if name in held:
                parts.append(bytes(memoryview(held[name])[first:end]))
            elif self._store:
                parts.append(self._store.read(name, first, end - first))
            else:
                raise NotKept
        return b"".join(parts)

    def _piece(self, number: int) -> str:
        return f"{self._folder}{self.name}-{number}"
