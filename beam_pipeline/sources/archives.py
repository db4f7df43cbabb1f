"""Telling whether an archive among the files holds images that the build would miss. None is unpacked."""

import lzma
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
from beam_pipeline.text import quoted

_ENDING = re.compile(r"\.(?:zip|7z|rar|tar|tgz|tbz2?|txz|tar\.(?:gz|bz2|xz|zst))(?:\.0*1)?$", re.IGNORECASE)
_SIGNATURES = (
    b"PK\x03\x04",
    b"PK\x07\x08",
    b"7z\xbc\xaf",
    b"Rar!",
    b"\x1f\x8b",
    b"BZh",
    b"\xfd7zXZ",
    b"\x28\xb5\x2f\xfd",
)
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
_LOOKED_FOR = 200  # images of one archive
_MOSTLY = 0.9  # of those. People delete bad images after unpacking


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
    if missing := _missing(root, path, images[:: len(images) // _LOOKED_FOR + 1]):
        return sample.leave_out(IGNORED, "archive", f"holds files that are not beside it, such as {quoted(missing)}")
    return sample.leave_out(IGNORED, "sidecar", "An archive that has been unpacked beside it")


def _images_in(stream: BinaryIO) -> list[_Member] | None:
    """With the archives in it, which may hold more. None if it is damaged, or of a kind that is not read."""
    head = stream.read(512)
    try:
        return [member for member in _members(stream, head) if _may_be_an_image(member.name)]
    except _FAULTS:  # a fault of the storage is none of these
        return None if head.startswith(_SIGNATURES) or head[257:262] == b"ustar" else []


def _members(stream: BinaryIO, head: bytes) -> Iterator[_Member]:
    if head.startswith(b"PK"):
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


def _missing(root: Folder, path: str, members: list[_Member]) -> str | None:
    """The name of one that is not there, unless nearly all are in one of the places where tools unpack."""
    beside, own = posixpath.join(posixpath.dirname(path), ""), _ENDING.sub("/", path)
    places: list[Callable[[str], str]] = [lambda name: beside + name, lambda name: own + name]
    if len({member.name.lstrip("./").partition("/")[0] for member in members}) == 1:  # its one folder may be dropped
        places += [lambda name: beside + name.partition("/")[2], lambda name: own + name.partition("/")[2]]
    allowed, furthest = int(len(members) * (1 - _MOSTLY) + 1e-9), (0, "")
    for place in places:
        absent = []
        for number, member in enumerate(members, 1):
            if root.size(place(posixpath.normpath(member.name).lstrip("/"))) != member.size:
                absent.append(member.name)
            if len(absent) > allowed:
                furthest = max(furthest, (number, absent[0]))
                break
        else:
            return None
    return furthest[1]
