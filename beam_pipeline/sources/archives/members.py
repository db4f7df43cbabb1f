"""A member of an archive, where its bytes are, and what can keep them from being read."""

import urllib.parse
from collections.abc import Callable
from typing import Any, BinaryIO, Literal, NamedTuple

from beam_pipeline.filesystems.folder import Stamp, open_ranges
from beam_pipeline.format.samples import Source

NOT_IN_A_ZIP = -1  # in place of a zip's method: the bytes are there as they are, with no header or checksum


class Damaged(Exception):
    """Its text follows the archive's name in a sentence, as do those of the others here."""


class CutOff(Damaged):
    def __init__(self) -> None:
        super().__init__("is cut off")


class NotRead(Exception):
    """The archive may be sound, but is of a kind that is not read."""


class OverLimit(NotRead):
    """It ends the reading of the archives around it too."""


class Extent(NamedTuple):
    """Where a member's bytes are."""

    copy: str = ""  # the copy in work/ that has them, unless they are in the archive's own file
    offset: int = 0
    length: int = 0  # as they are stored
    method: int = NOT_IN_A_ZIP
    crc: int = 0
    room: int = 0  # a zip has a header at `offset`, whose length only it tells. It is likely to fit in this


class Member(NamedTuple):
    name: str  # only ever a label, never a path on a disk
    kind: Literal[
        "file",
        "archive",  # a file whose own members have been listed
        "field",  # a file that belongs to a WebDataset key's image
        "unreadable",
        "special",
        "broken_link",
        "link_loop",
        "empty_folder",
        "folder_of_other_files",
        # An index has none of these:
        "folder",
        "symbolic_link",
        "hard_link",
    ] = "file"
    size: int = 0
    extent: Extent = Extent()
    note: str = ""  # a link's target, or what is wrong with it or with its fields
    fields: dict[str, list[Any]] | None = None  # of a Parquet row or a WebDataset key: for each role, its cells

    def source(self, path: str, archive: Source) -> Source:
        """`archive` is the stored file that holds it, perhaps inside other archives."""
        locator = Locator(archive.path, archive.bytes, self.extent).spelled()
        return Source(path, self.size, archive.mtime_ns, archive.etag, archive.ctime_ns, locator)


class Locator(NamedTuple):
    """With a member's stamp, all that is needed to read it."""

    archive: str  # its stored name
    archive_size: int
    extent: Extent

    def spelled(self) -> str:
        name = urllib.parse.quote(self.archive, safe="/:", errors="surrogateescape")
        return "{} {} {} {} {} {} {} {}".format(name, self.archive_size, *self.extent)

    @classmethod
    def parse(cls, text: str) -> "Locator":
        name, size, copy, *numbers = text.split(" ")
        return cls(urllib.parse.unquote(name, errors="surrogateescape"), int(size), Extent(copy, *map(int, numbers)))

    def source(self, member: Stamp) -> Source:
        """The archive, as it was listed."""
        return Source(self.archive, self.archive_size, member.mtime_ns, member.etag, member.ctime_ns)


class Region(NamedTuple):
    """The bytes of one archive, wherever they lie."""

    read_at: Callable[[int, int], bytes]  # takes an offset as an `Extent` has it. Gives fewer bytes at the end
    size: int  # may be far too high for what is still being inflated
    buffer: int  # the bytes that are worth reading at once
    copy: str = ""
    start: int = 0

    def read(self, start: int, length: int) -> bytes:
        length = min(length, self.size - start)
        return self.read_at(self.start + start, length) if length > 0 else b""

    def open(self, least_buffer: int = 0) -> BinaryIO:
        return open_ranges(self.read, self.size, max(self.buffer, least_buffer))

    def extent(self, start: int, length: int) -> Extent:
        return Extent(self.copy, self.start + start, length)


def plain_name(name: str) -> str:
    """Without what would lead out of the folder that it is unpacked in, as unzip drops it too."""
    return "/".join(part for part in name.replace("\0", "\ufffd").split("/") if part not in ("", ".", ".."))
