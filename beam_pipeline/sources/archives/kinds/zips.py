"""Zip files. `zipfile` holds the whole directory in memory, reads no Deflate64, and opens no member by its offset."""

import bz2
import codecs
import io
import lzma
import re
import stat
import struct
import threading
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO

from beam_pipeline.sources.archives import limits
from beam_pipeline.sources.archives.members import (
    CutOff,
    Damaged,
    Extent,
    Member,
    NotRead,
    OverLimit,
    Region,
    plain_name,
)

# The records of PKWARE's APPNOTE, with only the fields that are used.
_END = struct.Struct("<4sH4xHII2x")  # the signature, the disk, the entries, the directory's size and its offset
_END_64 = struct.Struct("<4s12xI12xQQQ")  # likewise
_END_MARK = b"PK\5\6"
_END_64_LOCATOR_BYTES = 20
_ENTRY = struct.Struct("<4sxB2xHH4xIIIHHH4xII")
_LOCAL_HEADER = struct.Struct("<4s22xHH")
_LONGEST_COMMENT = 0xFFFF
_SEE_ZIP64 = 0xFFFFFFFF
_ZIP64_FIELD, _UNICODE_NAME_FIELD = 0x0001, 0x7075
_IS_ENCRYPTED, _IS_UTF8 = 0x1, 0x800
_UNIX = 3
_STORED, _DEFLATE, _DEFLATE64, _BZIP2, _LZMA = 0, 8, 9, 12, 14
_HEADER_ROOM = 1024
_LONGEST_READ = 4 << 20
_BAD_STREAM = (zlib.error, lzma.LZMAError, OSError, EOFError, ValueError)  # a fault of the storage is none of these
_OF_THE_FAR_EAST = re.compile(r"gb|big5|shift_jis|euc|cp9[345]\d")  # there Windows has one code page for names and text
_of_this_thread = threading.local()
DOS_NAME = "Its name is not UTF-8"  # a member's note


def members(region: Region, text_encoding: str) -> Iterator[Member]:
    count, start, size, shift = _directory(region)
    limits.check_members(count, region.size)
    stream, stored, inflated = region.open(least_buffer=1 << 20), 0, 0
    stream.seek(start)
    encoding = text_encoding if _OF_THE_FAR_EAST.match(codecs.lookup(text_encoding).name) else "cp437"
    while stream.tell() < start + size:  # not by the count, which some programs let overflow
        member = _member(stream, region, shift, encoding)
        stored, inflated = stored + member.extent.length, inflated + member.size
        if stored > region.size:
            raise OverLimit("has members that share their bytes, as only a zip bomb does")
        limits.check_inflated(inflated, region.size, limits.DECLARED_BYTES)
        yield member


def has_its_end(region: Region) -> bool:
    """A zip is known by that. It may start with anything, such as a program that unpacks it."""
    return _END_MARK in region.read(max(0, region.size - _LONGEST_COMMENT - _END.size), region.size)


def content(read_at: Callable[[int, int], bytes], extent: Extent, size: int, first: int) -> Iterator[bytes]:
    """In pieces, of which the first comes from about `first` stored bytes. Raises Damaged before it gives the last."""
    crc = count = 0
    try:
        for piece in _inflated(_stored_pieces(read_at, extent, first), extent.method):
            crc, count = zlib.crc32(piece, crc), count + len(piece)
            if count > size or (count == size and crc != extent.crc):
                raise Damaged("fails its checksum")
            yield piece
            if count == size:
                return
    except _BAD_STREAM:
        raise Damaged("cannot be inflated") from None
    if count < size:
        raise Damaged("fails its checksum")


def _directory(region: Region) -> tuple[int, int, int, int]:
    """Its entries, start and size, and the length of whatever was put in front of the zip."""
    base = max(0, region.size - _LONGEST_COMMENT - _END.size - _END_64_LOCATOR_BYTES - _END_64.size)
    tail = region.read(base, region.size)
    if (at := tail.rfind(_END_MARK, 0, max(0, len(tail) - _END.size + 4))) < 0:
        raise CutOff
    _, disk, count, size, offset = _END.unpack_from(tail, at)
    if (earlier := at - _END_64_LOCATOR_BYTES - _END_64.size) >= 0 and tail.startswith(b"PK\6\6", earlier):
        _, disk, count, size, offset = _END_64.unpack_from(tail, at := earlier)
    if disk:
        raise NotRead("is the last part of a split zip, which is not read")
    if (start := base + at - size) < offset:
        raise Damaged("has a damaged directory")
    # A zip that is cut off behind a zip inside it would seem to be that one, with something in front.
    if start > offset and region.read(0, 4) == b"PK\3\4":
        raise Damaged("is cut off, or is over 4 GB and was written without Zip64")
    return count, start, size, start - offset


def _member(stream: BinaryIO, region: Region, shift: int, encoding: str) -> Member:
    try:
        mark, system, flags, method, crc, length, size, *lengths, mode, offset = _ENTRY.unpack(stream.read(_ENTRY.size))
        raw_name, extra, _ = map(stream.read, lengths)
        fields = dict(_extra_fields(extra))
        wide = io.BytesIO(fields.get(_ZIP64_FIELD, b""))
        size, length, offset = (
            struct.unpack("<Q", wide.read(8))[0] if it == _SEE_ZIP64 else it for it in (size, length, offset)
        )
    except struct.error:
        mark = b""
    if mark != b"PK\1\2" or (offset := offset + shift) + length > region.size:
        raise Damaged("has a damaged directory")
    spelled, note = _name(raw_name, bool(flags & _IS_UTF8), fields.get(_UNICODE_NAME_FIELD, b""), encoding)
    room = min(_HEADER_ROOM, region.size - offset - length)
    extent = region.extent(offset, length)._replace(method=method, crc=crc, room=room)
    member, mode = Member(plain_name(spelled), "file", size, extent, note), mode >> 16 if system == _UNIX else 0
    if spelled.endswith("/") or stat.S_ISDIR(mode):
        return member._replace(kind="folder")
    if flags & _IS_ENCRYPTED:
        return member._replace(kind="unreadable", note="is encrypted")
    if method not in (_STORED, _DEFLATE, _DEFLATE64, _BZIP2, _LZMA):
        return member._replace(kind="unreadable", note=f"is compressed by method {method}, which is not read")
    return _link(member, region) if stat.S_ISLNK(mode) and size <= limits.LONGEST_NAME else member


def _link(member: Member, region: Region) -> Member:
    try:
        target = b"".join(content(region.read_at, member.extent, member.size, member.extent.length))
    except Damaged as damage:
        return member._replace(kind="unreadable", note=str(damage))
    return member._replace(kind="symbolic_link", note=target.decode(errors="surrogateescape"))


def _extra_fields(extra: bytes) -> Iterator[tuple[int, bytes]]:
    while len(extra) >= 4:
        kind, length = struct.unpack_from("<HH", extra)
        yield kind, extra[4 : 4 + length]
        extra = extra[4 + length :]


def _name(raw: bytes, is_utf8: bool, unicode_field: bytes, encoding: str) -> tuple[str, str]:
    """With a note. macOS and Linux write UTF-8 without saying so. Windows writes its code page, and may write \\."""
    if unicode_field[:5] == struct.pack("<BI", 1, zlib.crc32(raw)):
        raw, is_utf8 = unicode_field[5:], True
    try:
        name, note = raw.decode(errors="surrogateescape" if is_utf8 else "strict"), ""
    except UnicodeDecodeError:
        name, note = raw.decode(encoding, "backslashreplace" if encoding == "cp437" else "replace"), DOS_NAME
    return re.sub(r"^[A-Za-z]:/", "", name.replace("\\", "/")), note if encoding == "cp437" else ""


def _stored_pieces(read_at: Callable[[int, int], bytes], extent: Extent, first: int) -> Iterator[bytes]:
    """Each read is twice as long as the one before, since most readers want either the start or everything."""
    head = read_at(extent.offset, extent.room + min(first, extent.length))
    if len(head) < _LOCAL_HEADER.size or not head.startswith(b"PK\3\4"):
        raise Damaged("has a damaged header")
    skipped = _LOCAL_HEADER.size + sum(_LOCAL_HEADER.unpack_from(head)[1:])
    yield (piece := head[skipped : skipped + extent.length])
    done = len(piece)
    while done < extent.length:
        first = min(2 * max(first, _HEADER_ROOM), _LONGEST_READ)
        if not (piece := read_at(extent.offset + skipped + done, min(first, extent.length - done))):
            return
        yield piece
        done += len(piece)


def _inflated(pieces: Iterable[bytes], method: int) -> Iterator[bytes]:
    """No piece of the result is above some tens of megabytes, whatever the ratio."""
    if method == _STORED:
        yield from pieces
    elif method == _BZIP2:
        unpacker = bz2.BZ2Decompressor()
        for piece in pieces:
            yield unpacker.decompress(piece, _LONGEST_READ)
            while not (unpacker.needs_input or unpacker.eof):
                yield unpacker.decompress(b"", _LONGEST_READ)
    elif method == _DEFLATE64:
        yield from _inflated_deflate64(pieces)
    else:
        is_deflate = method == _DEFLATE
        inflater = zlib.decompressobj(-zlib.MAX_WBITS) if is_deflate else zipfile.LZMADecompressor()  # type: ignore[attr-defined]
        step = 64 << 10 if is_deflate else 8 << 10
        yield from (inflater.decompress(piece[at : at + step]) for piece in pieces for at in range(0, len(piece), step))


def _inflated_deflate64(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """inflate64 never lets go of its input, so each thread gives it one buffer again and again."""
    import inflate64

    inflater, step, rest = inflate64.Inflater(), 2 << 10, b""

    def inflate(data: bytes) -> bytes:
        buffer = vars(_of_this_thread).setdefault("buffer", bytearray(step))
        buffer[:] = data.ljust(step, b"\0")
        return bytes(inflater.inflate(buffer))

    for piece in pieces:
        whole = len(rest := rest + piece) // step * step
        yield from (inflate(rest[at : at + step]) for at in range(0, whole, step))
        rest = rest[whole:]
    yield inflate(rest)
