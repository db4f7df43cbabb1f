"""Tar files, plain or compressed."""

import bz2
import gzip
import lzma
import tarfile
import zlib
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

from beam_pipeline.sources.archives.members import CutOff, Damaged, Member, OverLimit, Region, plain_name

_BLOCK = tarfile.BLOCKSIZE
_LONGEST_HEADER = 4 << 20  # bytes of a long name or of extended attributes
_MOST_PADDING = 4 << 20  # zeros after the end. More are the part of a download that has not arrived
_PIECE = 1 << 20


def _open_zstandard(stream: BinaryIO) -> Any:
    import zstandard

    return zstandard.ZstdDecompressor().stream_reader(stream, read_across_frames=True)


_OPENERS: dict[bytes, Callable[[BinaryIO], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
    b"\x28\xb5\x2f\xfd": _open_zstandard,
}


def is_compressed(head: bytes) -> bool:
    return head.startswith(tuple(_OPENERS)) and not is_plain(head)


def is_plain(head: bytes) -> bool:
    try:
        return bool(tarfile.TarInfo.frombuf(head[:_BLOCK], "utf-8", "surrogateescape"))
    except tarfile.HeaderError:
        return False


def inflated(region: Region, head: bytes) -> Iterator[bytes]:
    """In pieces. The checksum comes last, so none is known to be good before the end."""
    import zstandard

    stream = next(opener for start, opener in _OPENERS.items() if head.startswith(start))(region.open(_PIECE))
    try:
        while piece := stream.read1(_PIECE):
            yield piece
    except EOFError:
        raise CutOff from None
    except (OSError, zlib.error, lzma.LZMAError, zstandard.ZstdError):  # a fault of the storage is none of these
        raise Damaged("fails its checksum, or cannot be inflated") from None


def members(stream: BinaryIO, region: Region) -> Iterator[Member]:
    """`stream` is of the region, and may be read between two members. Tars that were joined by `cat` are all read."""
    start: int | None = 0
    while start is not None:
        stream.seek(start)
        try:
            tar = tarfile.TarFile(fileobj=_Headers(stream), encoding="utf-8")  # type: ignore[arg-type]
            while info := tar.next():
                tar.members.clear()  # type: ignore[attr-defined]
                if tar.offset < info.offset_data:
                    raise tarfile.ReadError
                stream.seek(tar.offset - 1)
                if not stream.read(1):
                    raise CutOff
                yield _member(info, region)
        except (tarfile.TarError, ValueError, OverflowError, RecursionError):
            raise (Damaged("has a damaged header") if stream.read(1) else CutOff()) from None
        start = _next_tar(stream, tar.offset)


class _Headers:
    """`tarfile` reads a header of whatever length it claims."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream, self.seek, self.tell = stream, stream.seek, stream.tell

    def read(self, length: int) -> bytes:
        if not 0 <= length <= _LONGEST_HEADER:
            raise OverLimit(f"has a header of over {_LONGEST_HEADER:,} bytes, which is the limit")
        return self._stream.read(length)


def _member(info: tarfile.TarInfo, region: Region) -> Member:
    member = Member(plain_name(info.name), "file", info.size, region.extent(info.offset_data, info.size))
    if info.issparse():
        return member._replace(kind="unreadable", note="was stored by `tar --sparse`, which is not read")
    if info.issym() or info.islnk():
        return member._replace(kind="symbolic_link" if info.issym() else "hard_link", note=info.linkname)
    return member if info.isreg() else member._replace(kind="folder" if info.isdir() else "special")


def _next_tar(stream: BinaryIO, end: int) -> int | None:
    """`tarfile` stops as quietly at a cut or at a bad header as at the zeros that end a tar."""
    stream.seek(end)
    rest = stream.read(_MOST_PADDING + _BLOCK)
    zeros = len(rest) - len(rest.lstrip(b"\0"))
    if len(rest) < _BLOCK or zeros > _MOST_PADDING or (zeros == len(rest) and not end):
        raise CutOff
    if zeros == len(rest):
        return None
    if zeros < 2 * _BLOCK or zeros % _BLOCK:
        raise Damaged("has a damaged header")
    return end + zeros
