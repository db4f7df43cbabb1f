"""The index of an archive: its members, and those of the archives inside it.

The dataset's folder keeps it, so that an update need not open an archive that has not changed. It is only a cache. One
file has the members in parts, then the `ArchiveIndex`, then its length. Each is JSON, compressed with a checksum.
"""

import dataclasses
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, BinaryIO

from beam_pipeline.errors import StorageError
from beam_pipeline.filesystems.folder import Folder, Missing
from beam_pipeline.format import names
from beam_pipeline.format.samples import Source
from beam_pipeline.sources.archives import copies
from beam_pipeline.sources.archives.contents import ArchiveContents
from beam_pipeline.sources.archives.kinds.fields import IndexOptions, Schema
from beam_pipeline.sources.archives.members import Extent, Member
from beam_pipeline.text import quoted

PART_MEMBERS = 2000
_RULES = 1  # to be raised with any change to what an index holds
_LENGTH_BYTES = 8


@dataclass
class ArchiveIndex:
    contents: list[ArchiveContents] = field(default_factory=list)  # the stored archive's first
    has_copies: bool = False
    # To know an unpacked copy by: the names and sizes of some images, and the CRC-32 of the first few.
    sampled: list[tuple[str, int]] = field(default_factory=list)
    first: list[tuple[str, int, int]] = field(default_factory=list)


def name_of(archive: Source, options: IndexOptions) -> str:
    return names.INDEXES + copies.identity(archive, _RULES, tuple(options))


def write_part(file: BinaryIO, members: list[Member]) -> tuple[int, int]:
    """Returns its start and length."""
    return file.seek(0, 2), file.write(_packed(members))


def part_in(data: bytes) -> list[Member]:
    return list(map(_member, _unpacked(data)))


def write_end(file: BinaryIO, index: ArchiveIndex) -> None:
    file.write((data := _packed(dataclasses.asdict(index))) + len(data).to_bytes(_LENGTH_BYTES))


def load(store: Folder, name: str) -> ArchiveIndex | None:
    """None if it is absent or damaged."""
    try:
        if (end := store.stamp(name).size - _LENGTH_BYTES) <= 0:
            return None
        length = int.from_bytes(store.read(name, end, _LENGTH_BYTES))
        stored = _unpacked(store.read(name, end - length, length) if 0 < length <= end else b"")
    except (Missing, ValueError):
        return None
    return ArchiveIndex(**stored | {"contents": list(map(_contents, stored["contents"]))})


def read_members(store: Folder, name: str, parts: list[tuple[int, int]]) -> Iterator[Member]:
    for start, length in parts:
        try:
            members = part_in(store.read(name, start, length))
        except ValueError:
            store.delete(name)
            raise StorageError(
                f"The index {quoted(store.url(name))} of an archive was damaged, and has been deleted. Run again."
            ) from None
        yield from members


def _packed(value: Any) -> bytes:
    import zstandard  # not at the top: the package must load without the build's libraries, for the reader

    return zstandard.ZstdCompressor(level=1, write_checksum=True).compress(json.dumps(value, default=str).encode())


def _unpacked(data: bytes) -> Any:
    import zstandard

    try:
        return json.loads(zstandard.decompress(data))
    except zstandard.ZstdError as error:
        raise ValueError from error


def _member(stored: list[Any]) -> Member:
    name, kind, size, extent, note, fields = stored
    return Member(name, kind, size, Extent(*extent), note, fields)


def _contents(stored: dict[str, Any]) -> ArchiveContents:
    member, schema = stored["member"], stored["schema"]
    typed: dict[str, Any] = {"member": member and _member(member), "schema": schema and Schema(**schema)}
    return ArchiveContents(**stored | typed)
