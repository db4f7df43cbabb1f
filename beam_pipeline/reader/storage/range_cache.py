"""A folder of bounded size that keeps what a stream has downloaded.

Each epoch reads all of a dataset in a new order. Replacing its ranges with others of its own would only lose those that
are still to come. So a full cache keeps them, and evicts only for other datasets and versions.

Any process may delete any range at any time: a reader takes no lock, checks what it gets, and downloads what is gone.
Writers take turns by a lock on the file that counts the bytes in use.
"""

import contextlib
import errno
import fcntl
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from beam_pipeline.errors import UsageError
from beam_pipeline.format import names
from beam_pipeline.reader.storage.fetched import unwritable_cache
from beam_pipeline.text import quoted

ByteRange = tuple[int, int]  # a start and an end
Piece = tuple[ByteRange | None, bytes | None]  # no range for a whole file, and no bytes if the cache lacks them

_BLOCK, _NAME = 4096, 64  # what a disk rounds a file up to, and what a folder needs to list one
_OWN_BYTES = 4 * _BLOCK  # the cache's two folders, its count and its draft
_FREED = 0.1  # the share that one eviction frees, if it can, since it must look at every file
_FULL_SECONDS = 600  # before a cache that had nothing to evict is looked through again
_COUNT, _DRAFT = ".used", ".draft"


class RangeCache:
    def __init__(self, folder: str, most_bytes: int) -> None:
        if os.path.exists(f"{folder}/{names.SHARDS}"):
            raise UsageError(
                f"The cache {quoted(folder)} has whole shards, which cache_mb would not bound. If they are copies from "
                "a cache without cache_mb, delete its folders shards/ and files/. Or give another folder."
            )
        self._root, self._limit = Path(folder, "ranges"), most_bytes - _OWN_BYTES
        self._favoured: frozenset[str] = frozenset()
        self._full_until = 0.0

    def favour(self, files: Iterable[str]) -> None:
        """Those of the version that is read. Their names stand for their content."""
        self._favoured = frozenset(map(os.path.basename, files))

    def pieces(self, name: str, span: ByteRange | None) -> list[Piece]:
        """They make up the range, or else the whole file."""
        if (data := _read(self._path(name, span))) is not None or span is None:
            return [(span, data)]
        (start, end), found = span, list[Piece]()
        for first, last in self._overlapping(name, span):
            part = max(first, start), min(last, end)
            if last > start and (data := _read(self._path(name, (first, last)), part[0] - first, part[1] - part[0])):
                found += [((start, first), None)] * (start < first) + [(part, data)]
                start = part[1]
            if start == end:
                return found
        return [*found, ((start, end), None)]

    def keep(self, name: str, pieces: Mapping[ByteRange | None, bytes]) -> None:
        """As far as there is room."""
        for span, data in pieces.items():
            with self._writing(), self._counting() as count:
                path, used = self._path(name, span), _used(count)
                if path.exists():
                    continue
                cost = _cost(len(data)) + _cost(1) * (not path.parent.exists())
                if used is None or (used + cost > self._limit and time.time() > self._full_until):
                    used = self._evict(count, min(self._limit - cost, round(self._limit * (1 - _FREED))))
                    self._full_until = (time.time() + _FULL_SECONDS) * (used + cost > self._limit)
                if used + cost <= self._limit:
                    _set_used(count, used + cost)  # first, so that a process that is killed counts too much
                    path.parent.mkdir(exist_ok=True)
                    (self._root / _DRAFT).write_bytes(data)
                    os.replace(self._root / _DRAFT, path)

    def drop(self, name: str, span: ByteRange | None) -> None:
        """For bytes that have failed their check."""
        with self._writing(), self._counting() as count:
            for part in self._overlapping(name, span) if span else [None]:
                self._path(name, part).unlink(missing_ok=True)
                os.ftruncate(count, 0)  # so it is counted anew

    def trim(self) -> None:
        """The folder may have been filled under a higher limit."""
        with self._writing(), self._counting() as count:
            if (used := _used(count)) is None or used > self._limit:
                self._evict(count, self._limit)

    def _path(self, name: str, span: ByteRange | None) -> Path:
        return self._root.joinpath(os.path.basename(name), f"{span[0]}-{span[1]}" if span else "")

    def _overlapping(self, name: str, span: ByteRange) -> list[ByteRange]:
        try:
            listed = [file.partition("-")[::2] for file in os.listdir(self._path(name, None))]
        except OSError:
            return []
        spans = ((int(first), int(last)) for first, last in listed if first.isdecimal() and last.isdecimal())
        return sorted((first, last) for first, last in spans if first < span[1] and last > span[0])

    def _evict(self, count: int, goal: int) -> int:
        """Deletes the oldest of other datasets down to `goal`, and its own down to the limit. Gives what is left."""
        (self._root / _DRAFT).unlink(missing_ok=True)
        files, folders = [], []
        for entry in (entry for entry in os.scandir(self._root) if entry.name != _COUNT):
            is_folder = entry.is_dir(follow_symlinks=False)
            folders += [entry.path] * is_folder
            for file in os.scandir(entry) if is_folder else [entry]:
                status = file.stat(follow_symlinks=False)
                files.append((entry.name in self._favoured, status.st_mtime_ns, file.path, _cost(status.st_size)))
        used = sum(cost for *_, cost in files) + _cost(1) * len(folders)
        for is_favoured, _, path, cost in sorted(files):
            if used <= (self._limit if is_favoured else goal):
                break
            os.unlink(path)
            used -= cost
            if (folder := os.path.dirname(path)) != str(self._root):
                with contextlib.suppress(OSError):  # unless it is empty now
                    os.rmdir(folder)
                    used -= _cost(1)
        _set_used(count, used)
        return used

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        """A full disk, or a folder that is deleted meanwhile, is no reason to stop training."""
        try:
            yield
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.ENOENT, errno.EEXIST):
                raise unwritable_cache(str(self._root.parent), error) from error

    @contextlib.contextmanager
    def _counting(self) -> Iterator[int]:
        """Holds the lock, and gives the descriptor of the count."""
        self._root.mkdir(parents=True, exist_ok=True)
        with open(os.open(self._root / _COUNT, os.O_RDWR | os.O_CREAT, 0o666), "rb", buffering=0) as count:
            fcntl.flock(count, fcntl.LOCK_EX)
            try:
                yield count.fileno()
            finally:
                fcntl.flock(count, fcntl.LOCK_UN)  # closing would not free it if a fork had the descriptor too


def _cost(size: int) -> int:
    return -(-size // _BLOCK) * _BLOCK + _NAME


def _used(count: int) -> int | None:
    text = os.pread(count, 32, 0).strip()
    return int(text) if text.isdigit() else None


def _set_used(count: int, used: int) -> None:
    os.pwrite(count, b"%20d\n" % used, 0)


def _read(path: Path, start: int = 0, length: int = -1) -> bytes | None:
    try:
        with path.open("rb") as file:
            file.seek(start)
            return file.read(length)
    except OSError:
        return None
