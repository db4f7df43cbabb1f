"""Reading an archive once, from front to back, to make its index and any copies that its members need."""

import functools
import heapq
import itertools
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO

from beam_pipeline.filesystems.folder import Folder
from beam_pipeline.format.samples import IMAGE_SUFFIXES, Source, suffix
from beam_pipeline.sources import signatures
from beam_pipeline.sources.archives import copies, index, limits
from beam_pipeline.sources.archives.contents import ArchiveContents, Outliner
from beam_pipeline.sources.archives.copies import CopyWriter, NotKept
from beam_pipeline.sources.archives.index import ArchiveIndex
from beam_pipeline.sources.archives.kinds import tars, zips
from beam_pipeline.sources.archives.kinds.fields import IndexOptions
from beam_pipeline.sources.archives.kinds.webdataset import Sidecars
from beam_pipeline.sources.archives.links import LINK_KINDS, with_links
from beam_pipeline.sources.archives.members import NOT_IN_A_ZIP, CutOff, Damaged, Member, NotRead, OverLimit, Region
from beam_pipeline.sources.inputs.file_names import archive_stem, is_archive, is_clutter
from beam_pipeline.text import stable_hash

_DISK_BUFFER, _STORE_BUFFER = 8 << 10, 8 << 20  # a tar's headers lie apart, and a request costs as much as megabytes
_COPY_BUFFER = 1 << 20
_SAMPLED, _CHECKSUMMED, _LARGEST_CHECKSUMMED = 200, 5, 64 << 20
_BARE_FILES_TRIED = 10
_WHOLE = "whole"  # marks the folder of an archive's copies once they are all there
_OTHER_KINDS = {b"Rar!": "rar", b"7z\xbc\xaf": "7z"}


def make_index(
    folder: Folder,
    file: str,
    archive: Source,
    store: Folder,
    options: IndexOptions,
    keeps_copies: bool = True,
    on_read: Callable[[], None] = lambda: None,
) -> ArchiveIndex:
    """Reads the `file` of that `folder`, and writes to the `store`. Raises Missing if the archive changes meanwhile."""
    allowance, own_copies = limits.Allowance(), copies.folder_of(archive)

    def read_at(start: int, length: int) -> bytes:
        on_read()
        data = folder.read(file, start, length, archive.stamp)
        allowance.read = min(archive.bytes, allowance.read + len(data))
        return data

    def new_copy(name: str) -> CopyWriter:
        return CopyWriter(store if keeps_copies else None, own_copies, name, allowance)

    region = Region(read_at, archive.bytes, _STORE_BUFFER if folder.parallel_requests > 1 else _DISK_BUFFER)
    with store.draft() as draft:
        indexer = _Indexer(draft, options, allowance, new_copy)
        try:
            indexer.add(ArchiveContents(), file, region, depth=1)
        except OverLimit as limit:
            store.discard([name for name, _ in store.walk(own_copies)])
            indexer.index = ArchiveIndex([ArchiveContents(fault="not_read", cause=str(limit))])
        except NotKept:
            return make_index(folder, file, archive, store, options, True, on_read)
        if keeps_copies and indexer.index.has_copies:
            store.write(own_copies + _WHOLE, b"\n")
        index.write_end(draft, indexer.index)
        store.publish(draft, index.name_of(archive, options))
    return indexer.index


def has_its_copies(store: Folder, archive: Source) -> bool:
    return store.holds(copies.folder_of(archive) + _WHOLE)


class _Inflating:
    """Fills a copy as far as it is read."""

    def __init__(self, pieces: Iterator[bytes], copy: CopyWriter) -> None:
        self._pieces, self._copy = pieces, copy
        self.damage: Damaged | None = None

    def region(self, size: int = sys.maxsize) -> Region:
        return Region(self._read, size, _COPY_BUFFER, self._copy.name)

    def finish(self) -> None:
        self._fill(sys.maxsize)
        self._copy.flush()

    def _read(self, start: int, length: int) -> bytes:
        self._fill(start + length)
        return self._copy.read(start, length)

    def _fill(self, size: int) -> None:
        try:
            while self._copy.size < size and (piece := next(self._pieces, None)) is not None:
                self._copy.append(piece)
        except Damaged as damage:
            self.damage = damage


class _Listed:
    """The members of one archive, in a temporary file. What they mean is known only once all have been seen."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._parts, self._waiting = file, list[tuple[int, int]](), list[Member]()
        self.links: list[Member] = []
        self.sidecars: Sidecars | None = None
        self.inner_with_images: set[str] = set()
        self.bare_files: list[bool] = []  # for the first few without an extension, whether each is an image

    def add(self, member: Member) -> None:
        (self.links if member.kind in LINK_KINDS else self._waiting).append(member)
        if len(self._waiting) == index.PART_MEMBERS:
            self._parts.append(index.write_part(self._file, self._waiting))
            self._waiting = []

    def clear(self) -> None:
        self._parts, self._waiting, self.links = [], [], []

    def members(self) -> Iterator[Member]:
        return with_links(self._stored(), self.links)

    def _stored(self) -> Iterator[Member]:
        for start, length in self._parts:
            self._file.seek(start)
            yield from index.part_in(self._file.read(length))
        yield from self._waiting


class _Indexer:
    def __init__(
        self, draft: BinaryIO, options: IndexOptions, allowance: limits.Allowance, new_copy: Callable[[str], CopyWriter]
    ) -> None:
        self._draft, self._options, self._allowance, self._make_copy = draft, options, allowance, new_copy
        self._copies = itertools.count()
        self.index = ArchiveIndex()

    def add(
        self, contents: ArchiveContents, name: str, region: Region, depth: int, around: _Inflating | None = None
    ) -> None:
        """`around` gives the region, if that is being inflated."""
        position = len(self.index.contents)
        self.index.contents.append(contents)
        with tempfile.TemporaryFile() as file:
            listed, damage, streams = _Listed(file), None, [around] if around else []
            try:
                for member, read, own_region in self._members(name, region, contents, listed, streams):
                    self._allowance.spend_member(member.name)
                    if member.name:
                        listed.add(self._examined(member, read, own_region, listed, position, depth))
            except OverLimit:
                raise
            except NotRead as refusal:
                contents.fault, contents.cause = "not_read", str(refusal)
            except Damaged as error:
                damage = error
            for stream in reversed(streams):
                stream.finish()
                damage = stream.damage or damage
            if damage and streams:  # their checksum comes last, so nothing in them is known to be good
                listed.clear()
                del self.index.contents[position + 1 :]
                contents.hidden = None
            if damage and not contents.fault:
                contents.fault, contents.cause = "damaged", str(damage)
            self._write(contents, listed, is_top=not position)
        inner = [it for it in self.index.contents[position + 1 :] if it.parent == position]
        contents.inner_images = sum(max(it.images + it.inner_images, bool(it.fault)) for it in inner)

    def _members(
        self, name: str, region: Region, contents: ArchiveContents, listed: _Listed, streams: list[_Inflating]
    ) -> Iterator[tuple[Member, Callable[[int], bytes] | None, Region]]:
        """By the content, whatever the name says. Each with a function that gives its first bytes, and its region."""
        head = region.read(0, 512)
        if kind := _OTHER_KINDS.get(head[:4]):
            raise NotRead(f"is a {kind} file, which is not read")
        if name.endswith("1"):
            raise NotRead("is the first part of a split archive, which is not read")
        if tars.is_compressed(head):
            streams.append(stream := _Inflating(tars.inflated(region, head), self._new_copy()))
            head = (region := stream.region()).read(0, 512)
        if tars.is_plain(head):
            if self._options.knows_keys:
                listed.sidecars = Sidecars(self._options, archive_stem(name))
            file = region.open()
            for member in tars.members(file, region):
                yield (
                    member,
                    functools.partial(_start_in_tar, file, member.extent.offset - region.start, member),
                    region,
                )
        elif region.size == sys.maxsize:
            raise Damaged("holds no tar") if head else CutOff()
        elif head.startswith(b"PAR"):
            yield from ((member, None, region) for member in self._rows(region, contents))
        elif head.startswith(b"PK") or zips.has_its_end(region):
            for member in zips.members(region, self._options.text_encoding):
                yield member, functools.partial(_start_in_zip, region, member), region
        else:
            raise Damaged(f"starts with {head[:32]!r}, as no archive does" if head.strip(b"\0") else "is empty")

    def _rows(self, region: Region, contents: ArchiveContents) -> Iterator[Member]:
        from beam_pipeline.sources.archives.kinds.parquet import ImageTable  # it loads pyarrow

        if (table := ImageTable(region, self._options)).has_images:
            contents.schema, contents.hidden = table.schema, table.rows
            for member in table.members(self._new_copy):
                contents.hidden -= 1
                yield member

    def _examined(
        self,
        member: Member,
        start_of: Callable[[int], bytes] | None,
        region: Region,
        listed: _Listed,
        position: int,
        depth: int,
    ) -> Member:
        """Reads what is needed of a member while it is at hand."""
        if member.kind == "unreadable" and is_archive(member.name) and not is_clutter(member.name):
            self.index.contents.append(ArchiveContents(position, member, fault="damaged", cause=member.note))
            listed.inner_with_images.add(member.name)
            return member._replace(kind="archive")
        if member.kind != "file" or not start_of or is_clutter(member.name):
            return member
        if is_archive(member.name):
            if self._add_inner(member, region, position, depth + 1).may_have_images:
                listed.inner_with_images.add(member.name)
            return member._replace(kind="archive")
        ending, first = suffix(member.name), self.index.first
        if not ending and len(listed.bare_files) < _BARE_FILES_TRIED:
            listed.bare_files.append(bool(signatures.sniff(start_of(signatures.SIGNATURE_BYTES))))
        if not position and len(first) < _CHECKSUMMED and ending in IMAGE_SUFFIXES:
            if member.extent.method != NOT_IN_A_ZIP:
                first.append((member.name, member.size, member.extent.crc))
            elif member.size <= _LARGEST_CHECKSUMMED:
                first.append((member.name, member.size, zlib.crc32(start_of(member.size))))
        if listed.sidecars:
            listed.sidecars.add(member, functools.partial(start_of, member.size))
        return member

    def _add_inner(self, member: Member, region: Region, parent: int, depth: int) -> ArchiveContents:
        """One in a zip is copied even if it is stored as it is, since only all its bytes show whether it is whole."""
        if depth > limits.MOST_NESTED:
            raise OverLimit(f"has archives inside each other more than {limits.MOST_NESTED} deep, which is the limit")
        contents, extent = ArchiveContents(parent, member), member.extent
        if extent.method == NOT_IN_A_ZIP:
            self.add(contents, member.name, region._replace(start=extent.offset, size=member.size), depth)
        else:
            stream = _Inflating(zips.content(region.read_at, extent, member.size, _COPY_BUFFER), self._new_copy())
            self.add(contents, member.name, stream.region(member.size), depth, stream)
        return contents

    def _new_copy(self, ending: str = "") -> CopyWriter:
        self.index.has_copies = True
        return self._make_copy(f"{next(self._copies)}{ending}")

    def _write(self, contents: ArchiveContents, listed: _Listed, is_top: bool) -> None:
        members: Iterable[Member] = listed.members()
        if listed.links:  # each folder that they lead to counts again
            for count, _ in enumerate(listed.members()):
                limits.check_members(count, self._allowance.read)
        if listed.sidecars:
            members, contents.schema = listed.sidecars.grouped(listed.members)
        outliner, sampled = Outliner(any(listed.bare_files)), list[tuple[int, str, int]]()

        def outlined() -> Iterator[Member]:
            for member in members:
                outliner.add(member, holds_images := member.name in listed.inner_with_images)
                if is_top and member.size and (holds_images or outliner.is_image(member)):
                    keep = heapq.heappush if len(sampled) < _SAMPLED else heapq.heappushpop
                    keep(sampled, (stable_hash(member.name), member.name, member.size))
                if member.kind != "folder":
                    yield member
            yield from () if contents.schema else outliner.bare_folders()

        remaining = outlined()
        while part := list(itertools.islice(remaining, index.PART_MEMBERS)):
            contents.parts.append(index.write_part(self._draft, part))
            contents.members += len(part)
        outliner.describe(contents)
        if is_top:
            self.index.sampled = [(name, size) for _, name, size in sorted(sampled)]


def _start_in_tar(file: BinaryIO, offset: int, member: Member, length: int) -> bytes:
    file.seek(offset)
    return file.read(min(length, member.size))


def _start_in_zip(region: Region, member: Member, length: int) -> bytes:
    try:
        return next(zips.content(region.read_at, member.extent, member.size, _DISK_BUFFER), b"")[:length]
    except Damaged:  # as whoever reads it will find
        return b""
