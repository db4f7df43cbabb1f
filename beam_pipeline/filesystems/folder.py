"""What the build needs of a place that holds files, with one policy for retries."""

import abc
import contextlib
import io
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import BinaryIO, ClassVar, Literal, NamedTuple, TypeVar

from beam_pipeline.errors import StorageError
from beam_pipeline.filesystems.stopping import waited
from beam_pipeline.text import printable, quoted

T = TypeVar("T")
RETRY_WAITS = (0.1, 0.5, 2.0)  # seconds; the cloud clients also retry on their own
READS_IN_FLIGHT = 64  # of one process, from an object store: about 2,000 a second if each takes 30 ms
_DELETING_THREADS = 10  # as many as the cloud clients have connections


class Missing(StorageError):
    """The file does not exist, or is no longer the one that was listed."""


class Unreadable(Missing):
    """The file is in an archive that cannot give it: it is encrypted, say, or fails its checksum."""


class Stamp(NamedTuple):
    """What a listing tells of a file's content."""

    size: int = 0
    mtime_ns: int = 0
    etag: str = ""  # object stores only
    ctime_ns: int = 0  # disks only. No program can set it, but it also moves when the content stays, as after a chmod
    locator: str = ""  # of a member of an archive: where its bytes are. The times and the tag are the archive's
    is_offline: bool = False  # in an archive tier such as Glacier, from which it must be restored to be read

    def shows_no_edit_since(self, earlier: "Stamp") -> bool:
        """Leaves the change time aside. An object's time moves with its storage class, so there the tag decides."""
        if self.locator != earlier.locator:
            return False
        if self.etag:
            return (self.size, self.etag) == (earlier.size, earlier.etag)
        return (self.size, self.mtime_ns, self.etag) == (earlier.size, earlier.mtime_ns, earlier.etag)


class Entry(NamedTuple):
    name: str
    kind: Literal["file", "folder", "special", "broken_link"]
    stamp: Stamp = Stamp()
    is_link: bool = False
    identity: tuple[int, int] | None = None  # device and inode of a local folder


class Share(NamedTuple):
    """Some of a large folder's children, for another worker to list: by name on a disk, by range in an object store."""

    names: tuple[str, ...] = ()
    after: str = ""
    until: str = ""  # included; empty for the folder's end


@dataclass(frozen=True)
class Folder(abc.ABC):
    """Names are relative to `root` and use "/". A written file appears whole or not at all."""

    root: str
    parallel_requests: ClassVar[int] = 1
    deletes_per_request: ClassVar[int] = 1

    def url(self, name: str) -> str:
        return f"{self.root}/{name}"

    def read(self, name: str, start: int = 0, length: int | None = None, expect: Stamp | None = None) -> bytes:
        """Raises Missing if the file is absent, or differs from `expect`."""
        return self._retrying("read", name, lambda: self._read(name, start, length, expect))

    def read_published(self, name: str, start: int = 0, length: int | None = None, size: int | None = None) -> bytes:
        """As `read`, for a file whose name stands for its content. Give its `size` with a range."""
        return self.read(name, start, length)

    def retrying_for(self, seconds: float) -> "Folder":
        """The same folder, for a caller that would rather wait for a store to come back than fail."""
        return self

    def open(self, name: str, size: int, buffer: int, expect: Stamp | None = None) -> BinaryIO:
        """A seekable view that fetches only the ranges that are read."""
        return open_ranges(lambda start, length: self.read(name, start, length, expect), size, buffer)

    def size(self, name: str) -> int | None:
        try:
            return self.stamp(name).size
        except Missing:
            return None

    def stamp(self, name: str) -> Stamp:
        """As a listing would give it. Raises Missing if the file is absent."""
        return self._retrying("look up", name, lambda: self._stamp(name))

    def holds(self, name: str, prefix: str = "") -> bool:
        """For a file that is usually absent, so that a fault names the folder."""
        try:
            self._retrying("look in", prefix, lambda: self._stamp(prefix + name))
        except Missing:
            return False
        return True

    def write(self, name: str, data: bytes | bytearray, replace: bool = True) -> bool:
        """Returns False, and writes nothing, if the file exists and `replace` is false."""
        with self.draft() as draft:
            draft.write(data)
            return self.publish(draft, name, replace)

    @contextlib.contextmanager
    def draft(self) -> Iterator[BinaryIO]:
        """A local file to fill and then `publish`. It is gone when the block ends."""
        try:
            with self._draft() as draft:
                yield draft
        except OSError as error:
            raise self._fault("write in", "", error) from error

    def publish(self, draft: BinaryIO, name: str, replace: bool = True) -> bool:
        draft.flush()
        return self._retrying("write", name, lambda: self._publish(draft, name, replace))

    def delete(self, name: str) -> None:
        with contextlib.suppress(Missing):
            self._retrying("delete", name, lambda: self._delete(name))

    def discard(self, names: Sequence[str]) -> None:
        """Deletes files that nothing needs, many at a time. After a fault, the rest may stay."""
        size = self.deletes_per_request

        def delete(start: int) -> None:
            with contextlib.suppress(Missing):
                self._retrying("delete", names[start], lambda: self._delete_many(names[start : start + size]))

        # Threads help on a network mount too, where each deletion waits for the server.
        with contextlib.suppress(StorageError), ThreadPoolExecutor(_DELETING_THREADS) as pool:
            list(pool.map(delete, range(0, len(names), size)))

    def walk(self, prefix: str) -> Iterator[tuple[str, int]]:
        """Every file under a prefix, with its size. Links are listed, never followed."""
        for entry in self.entries(prefix):
            if entry.kind == "folder" and not entry.is_link:
                yield from self.walk(f"{prefix}{entry.name}/")
            else:
                yield prefix + entry.name, entry.stamp.size

    def elsewhere(self, folder: "Folder") -> "Folder":
        """Another folder, seen in the same way as this one."""
        return folder

    def ancestry(self) -> frozenset[tuple[int, int]]:
        """The identities of the root and the folders above it."""
        return frozenset()

    def entries(self, prefix: str = "") -> Iterator[Entry]:
        """Streams one folder's children, none if it is absent. `prefix` is empty or ends in "/"."""
        return (found for found in self.divided(prefix, None, lambda: False) if isinstance(found, Entry))

    @abc.abstractmethod
    def divided(
        self, prefix: str, share: Share | None, may_divide: Callable[[], bool], size: int = 2000
    ) -> Iterator[Entry | Share]:
        """The `entries` of a folder, or of one share of it.

        Past `size` entries, and once `may_divide` agrees, shares may stand for the rest. Each child is in one of them.
        """

    @abc.abstractmethod
    def _read(self, name: str, start: int, length: int | None, expect: Stamp | None) -> bytes: ...

    @abc.abstractmethod
    def _stamp(self, name: str) -> Stamp: ...

    @abc.abstractmethod
    def _draft(self) -> contextlib.AbstractContextManager[BinaryIO]: ...

    @abc.abstractmethod
    def _publish(self, draft: BinaryIO, name: str, replace: bool) -> bool: ...

    @abc.abstractmethod
    def _delete(self, name: str) -> None: ...

    @abc.abstractmethod
    def _faults(self) -> tuple[type[Exception], ...]:
        """The exceptions by which this storage fails."""

    @abc.abstractmethod
    def _means_missing(self, error: Exception) -> bool: ...

    def _delete_many(self, names: Sequence[str]) -> None:
        for name in names:
            self._delete(name)

    def _retrying(self, verb: str, name: str, action: Callable[[], T]) -> T:
        started, failures = time.monotonic(), itertools.count()
        while True:
            try:
                return action()
            except self._faults() as error:
                if self._means_missing(error):
                    raise self._missing(name) from error
                wait = self._wait_after(error, next(failures), time.monotonic() - started)
                if wait is None or not waited(wait):
                    raise self._fault(verb, name, error) from error

    def _wait_after(self, error: Exception, earlier_failures: int, seconds_spent: float) -> float | None:
        """None to give up."""
        return RETRY_WAITS[earlier_failures] if earlier_failures < len(RETRY_WAITS) else None

    def _missing(self, name: str) -> Missing:
        return Missing(f"{quoted(self.url(name))} is missing, or changed while it was read.")

    def _fault(self, verb: str, name: str, error: Exception) -> StorageError:
        cause = printable(getattr(error, "strerror", None) or str(error))
        return StorageError(f"Could not {verb} {quoted(self.url(name))}: {cause}. Fix that, and run again.")


def open_ranges(read: Callable[[int, int], bytes], size: int, buffer: int) -> BinaryIO:
    """A file of `size` bytes, of which `read(start, length)` gives any part."""
    return io.BufferedReader(_Ranges(read, size), buffer)


class _Ranges(io.RawIOBase):
    def __init__(self, read: Callable[[int, int], bytes], size: int) -> None:
        self._read, self._size, self._position = read, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = max(0, (0, self._position, self._size)[whence] + offset)
        return self._position

    def readall(self) -> bytes:
        return self._take(self._size)

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        data = self._take(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def _take(self, length: int) -> bytes:
        length = min(length, self._size - self._position)
        data = self._read(self._position, length) if length > 0 else b""
        self._position += len(data)
        return data
