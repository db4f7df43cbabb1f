"""Telling whether an archive among the files holds images that the build would miss. None is unpacked."""

import heapq
import lzma
import os
import posixpath
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import BinaryIO, NamedTuple

from beam_pipeline.filesystems.folder import Folder, Missing
from beam_pipeline.format.reasons import IGNORED
from beam_pipeline.format.samples import IMAGE_SUFFIXES, Sample, suffix
from beam_pipeline.text import quoted, stable_hash

PARTLY_UNPACKED = "An archive that was unpacked beside it, but for a few images"

_ENDING = re.compile(r"\.(?:zip|7z|rar|tar|tgz|tbz2?|txz|tar\.(?:gz|bz2|xz|zst))(?:\.0*1)?$", re.IGNORECASE)
_FAULTS = (
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    OSError,
    ValueError,
    NotImplementedError,
)
_BUFFER = 256 << 10
_TAR_BYTES, _TAR_MEMBERS = 200_000_000, 20_000  # a tar has no index, so only its start is read
_LONGEST_NAME = 255  # bytes, that a disk takes
_LOOKED_FOR = 200  # images of one archive
_MAY_LACK_ONE_IN = 10  # of those. People delete bad images after unpacking


class _Member(NamedTuple):
    name: str
    size: int


def is_archive(path: str) -> bool:
    return bool(_ENDING.search(path))


def is_unsettled(row: Sample) -> bool:
    """Whether an archive must be looked into again: it may have been unpacked since, or was never looked into."""
    return row.reason == "archive" or (row.reason == "sidecar" and not row.detail and is_archive(row.path))


def look_into(root: Folder, sample: Sample) -> Sample:
    """It stays a sidecar if it holds no image, or is the one that was unpacked beside it."""
    path, source = sample.path, sample.source
    try:
        images = _images_in(root.open(path, source.bytes, _BUFFER, source.stamp))
    except Missing:
        return sample.defer()
    if images is None:
        if next(root.entries(_ENDING.sub("/", path)), None):
            return sample.leave_out(IGNORED, "sidecar", "An archive beside a folder of its name")
        return sample.leave_out(IGNORED, "archive", "cannot be looked into, and has no folder of its name beside it")
    if not images:
        return sample.leave_out(IGNORED, "sidecar", "An archive without images")
    missing, is_unpacked = _missing(root, path, heapq.nsmallest(_LOOKED_FOR, images, lambda it: stable_hash(it.name)))
    if not is_unpacked:
        return sample.leave_out(
            IGNORED, "archive", f"holds files that are not beside it, such as {quoted(missing[0][:200])}"
        )
    return sample.leave_out(
        IGNORED, "sidecar", PARTLY_UNPACKED if missing else "An archive that was unpacked beside it"
    )


def _images_in(stream: BinaryIO) -> list[_Member] | None:
    """With the archives in it, which may hold more. None if it is damaged, or of a kind that is not read."""
    try:
        return [member for member in _members(stream) if _may_be_an_image(member.name)]
    except _FAULTS:  # a fault of the storage is none of these
        return None


def _members(stream: BinaryIO) -> Iterator[_Member]:
    if not (head := stream.read(2)).strip(b"\0"):  # as a download leaves it, and `tarfile` would take for an empty tar
        raise EOFError
    if head == b"PK":
        yield from (_Member(_zip_name(it), it.file_size) for it in zipfile.ZipFile(stream).infolist())
        return
    stream.seek(0)
    with tarfile.open(fileobj=stream) as tar:
        for count, member in enumerate(tar):
            if member.isfile():
                yield _Member(member.name, member.size)
            if count > _TAR_MEMBERS or member.offset_data + member.size > _TAR_BYTES:
                return


def _zip_name(member: zipfile.ZipInfo) -> str:
    """macOS and Linux write UTF-8 without saying so, which `zipfile` reads as code page 437. Windows may write \\."""
    is_flagged = member.flag_bits & 0x800
    name = member.filename if is_flagged else member.filename.encode("cp437").decode(errors="surrogateescape")
    return name.replace("\\", "/")


def _may_be_an_image(name: str) -> bool:
    is_clutter = any(part.startswith(".") or part == "__MACOSX" for part in posixpath.normpath(name).split("/"))
    return not is_clutter and (suffix(name) in IMAGE_SUFFIXES or is_archive(name))


def _missing(root: Folder, path: str, members: list[_Member]) -> tuple[list[str], bool]:
    """Some names that are not there, and whether nearly all are in one of the places where tools unpack."""
    beside, own = posixpath.join(posixpath.dirname(path), ""), _ENDING.sub("/", path)
    places: list[Callable[[str], str]] = [lambda name: beside + name, lambda name: own + name]
    if len({member.name.lstrip("./").partition("/")[0] for member in members}) == 1:  # its one folder may be dropped
        places += [lambda name: beside + name.partition("/")[2], lambda name: own + name.partition("/")[2]]
    allowed, furthest = len(members) // _MAY_LACK_ONE_IN, (0, [""])
    for place in places:
        absent = []
        for number, member in enumerate(members, 1):
            name = posixpath.normpath(member.name).lstrip("/")
            is_possible = all(len(os.fsencode(part)) <= _LONGEST_NAME for part in name.split("/"))
            if not is_possible or root.size(place(name)) != member.size:
                absent.append(member.name)
            if len(absent) > allowed:
                furthest = max(furthest, (number, absent))
                break
        else:
            return absent, True
    return furthest[1], False
