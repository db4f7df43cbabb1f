"""Files as they would lie if the archives were unpacked. This is the one way to read an input's file."""

import contextlib
import dataclasses
import functools
import io
import posixpath
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import BinaryIO, NoReturn, Self

from beam_pipeline.filesystems import open_folder
from beam_pipeline.filesystems.folder import Entry, Folder, Missing, Share, Stamp, Unreadable, open_ranges
from beam_pipeline.filesystems.objects import Clients
from beam_pipeline.filesystems.prefetch import Fetched, Span
from beam_pipeline.format.samples import Source
from beam_pipeline.sources.archives import copies
from beam_pipeline.sources.archives.indexing import make_index
from beam_pipeline.sources.archives.kinds import zips
from beam_pipeline.sources.archives.kinds.fields import IndexOptions
from beam_pipeline.sources.archives.members import NOT_IN_A_ZIP, Damaged, Locator
from beam_pipeline.sources.archives.mounts import Mount, entries_of, stamp_of
from beam_pipeline.sources.inputs.file_names import THE_INPUT, archive_around, is_outside
from beam_pipeline.text import quoted

_HELD_IN_MEMORY = 32 << 20  # of a zip's member that is open. A larger one is inflated into a temporary file
_copying = threading.Lock()


@dataclass(frozen=True)
class Unpacked(Folder):
    """A member is read by the locator in its stamp. Only to find one by its name are the `mounts` needed."""

    input: Folder
    store: Folder  # that has the indexes and the copies
    clients: Clients | None = None
    options: IndexOptions = field(default_factory=IndexOptions)
    mounts: tuple[Mount, ...] = field(default=(), compare=False)
    fetched: Fetched = field(default_factory=Fetched, compare=False)

    @property
    def parallel_requests(self) -> int:  # type: ignore[override]
        return self._real.parallel_requests

    def elsewhere(self, folder: Folder) -> Folder:
        return dataclasses.replace(self, root=folder.root)

    def fetching(self, sources: Iterable[Source], length: int | None = None) -> Self:
        """With these files at hand, or the first `length` bytes of each, if they lie in an object store."""
        if self._real.parallel_requests == self.store.parallel_requests == 1:
            return self
        spans: list[Span] = []
        for source in sources:
            with contextlib.suppress(Missing):  # a copy that has yet to be made
                spans += self._first_spans(source, length)
        return dataclasses.replace(self, fetched=Fetched(spans))

    def read(self, name: str, start: int = 0, length: int | None = None, expect: Stamp | None = None) -> bytes:
        """Raises Unreadable for a member that its archive cannot give."""
        if not (expect := expect or (self.stamp(name) if self.mounts else None)):
            return self._real.read(name, start, length)
        end = expect.size if length is None else min(expect.size, start + length)
        if not expect.locator:
            return self.fetched.read(Span(self._real, name, expect, start, end))
        locator = Locator.parse(expect.locator)
        if locator.extent.method == NOT_IN_A_ZIP:
            return self._read_at(locator, expect, locator.extent.offset + start, end - start)
        if not start and end == expect.size:
            return b"".join(self._inflated(name, expect, locator.extent.length))
        with self.open(name, expect.size, io.DEFAULT_BUFFER_SIZE, expect) as stream:
            stream.seek(start)
            return stream.read(max(0, end - start))

    def open(self, name: str, size: int, buffer: int, expect: Stamp | None = None) -> BinaryIO:
        if not (expect and expect.locator) or Locator.parse(expect.locator).extent.method == NOT_IN_A_ZIP:
            return super().open(name, size, buffer, expect)
        pieces = self._inflated(name, expect, buffer)
        seen: BinaryIO = io.BytesIO() if size <= _HELD_IN_MEMORY else tempfile.TemporaryFile()  # noqa: SIM115

        def read(start: int, length: int) -> bytes:
            while seen.seek(0, io.SEEK_END) < start + length and (piece := next(pieces, None)) is not None:
                seen.write(piece)
            seen.seek(start)
            return seen.read(length)

        return open_ranges(read, size, buffer)

    def stored_file(self, archive: str) -> tuple[Folder, str]:
        """The folder and the name of a file that is in no archive, from its stored name."""
        if archive != THE_INPUT and not is_outside(archive):
            return self.input, archive
        folder, _, name = (archive_around(self.input.root)[0] if archive == THE_INPUT else archive).rpartition("/")
        return self._real_at(folder or "/"), name

    def url_of(self, archive: str) -> str:
        folder, name = self.stored_file(archive)
        return folder.url(name)

    def divided(
        self, prefix: str, share: Share | None, may_divide: Callable[[], bool], size: int = 2000
    ) -> Iterator[Entry | Share]:
        members = entries_of(self.url(prefix), self.mounts, self.input.root, self.store)
        for entry in self._real.entries(prefix):
            if entry.kind == "folder" or entry.name not in members or members[entry.name].kind != "folder":
                members.pop(entry.name, None)
                yield entry
        yield from members.values()

    def _stamp(self, name: str) -> Stamp:
        try:
            return self._real.stamp(name)
        except Missing:
            if stamp := stamp_of(posixpath.join(self.root, name), self.mounts, self.input.root, self.store):
                return stamp
            raise

    @functools.cached_property
    def _real(self) -> Folder:
        return self.input if self.root == self.input.root else self._real_at(self.root)

    def _real_at(self, url: str) -> Folder:
        is_alike = url.rpartition("://")[0] == self.input.root.rpartition("://")[0]
        return dataclasses.replace(self.input, root=url) if is_alike else open_folder(url, self.clients)

    def _inflated(self, name: str, stamp: Stamp, first: int) -> Iterator[bytes]:
        locator = Locator.parse(stamp.locator)
        try:
            yield from zips.content(functools.partial(self._read_at, locator, stamp), locator.extent, stamp.size, first)
        except Damaged as damage:
            archive = self.url_of(locator.archive)
            raise Unreadable(f"{quoted(posixpath.basename(name))} in {quoted(archive)} {damage}.") from None

    def _first_spans(self, source: Source, length: int | None) -> list[Span]:
        if not source.locator:
            return [Span(*self.stored_file(source.path), source.stamp, 0, min(source.bytes, length or source.bytes))]
        extent = (locator := Locator.parse(source.locator)).extent
        return self._spans(
            locator, source.stamp, extent.offset, extent.room + min(extent.length, length or extent.length)
        )

    def _spans(self, locator: Locator, stamp: Stamp, start: int, length: int) -> list[Span]:
        archive = locator.source(stamp)
        if not locator.extent.copy:
            return [Span(*self.stored_file(archive.path), archive.stamp, start, min(archive.bytes, start + length))]
        pieces = copies.pieces(copies.folder_of(archive), locator.extent.copy, start, start + length)
        return [Span(self.store, name, _piece_stamp(self.store, name), first, end) for name, first, end in pieces]

    def _read_at(self, locator: Locator, stamp: Stamp, start: int, length: int) -> bytes:
        def read() -> bytes:
            return b"".join(map(self.fetched.read, self._spans(locator, stamp, start, length)))

        if not locator.extent.copy:
            return read()
        with contextlib.suppress(Missing):
            return read()
        # Copies go when a version is published. An update that needs an old member after all makes them again.
        with _copying:
            _piece_stamp.cache_clear()
            with contextlib.suppress(Missing):
                return read()
            archive = locator.source(stamp)
            make_index(*self.stored_file(archive.path), archive, self.store, self.options)
        return read()

    def _faults(self) -> tuple[type[Exception], ...]:
        return ()  # the real folder has retried, and put them into words

    def _unused(self, *arguments: object) -> NoReturn:
        raise NotImplementedError("The input is only read")

    _read = _draft = _publish = _delete = _means_missing = _unused  # type: ignore[assignment]


@functools.lru_cache(maxsize=1 << 16)
def _piece_stamp(store: Folder, name: str) -> Stamp | None:
    """An object store is read far more cheaply with one."""
    return store.stamp(name) if store.parallel_requests > 1 else None
