"""A checked local copy of the whole files that a reader needs.

Shards and tables are named by their content, so one folder can serve several versions, datasets and processes.
"""

import contextlib
import fcntl
import hashlib
import shutil
import uuid
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from beam_pipeline.errors import DatasetError
from beam_pipeline.filesystems.folder import Missing
from beam_pipeline.filesystems.local import LocalFolder
from beam_pipeline.filesystems.stopping import StoppablePool
from beam_pipeline.format import names, records
from beam_pipeline.format.manifest import Shard
from beam_pipeline.reader.selection.chosen import stored
from beam_pipeline.reader.storage.fetched import FetchedFiles, unwritable_cache
from beam_pipeline.reader.storage.files import DAMAGED, check_size, read_file
from beam_pipeline.text import quoted

_THREADS = 8
_REQUEST_BYTES = 16 << 20


class _Wanted(NamedTuple):
    name: str
    is_there: Callable[[], bool]
    fetch: Callable[[], None]


class CachedFiles(FetchedFiles):
    damage_advice = " If only this copy is damaged, delete it, and it is fetched again."

    def __init__(self, location: str, cache: str) -> None:
        super().__init__(location)
        self.root, self._cache = cache, LocalFolder(cache)

    def provide_shards(self, shards: Sequence[Shard]) -> None:
        self._provide(
            [_Wanted(s.path, partial(self._has_shard, s), partial(self._fetch_shard, s)) for s in map(stored, shards)]
        )

    def read_columns(self, name: str, columns: Sequence[str]) -> Any:
        self._provide([_Wanted(name, partial(self._has_table, name), partial(self._fetch_table, name))])
        return super().read_columns(name, columns)

    def _provide(self, wanted: list[_Wanted]) -> None:
        """Processes that share the folder first take the files that no other is fetching, then wait for the rest."""
        try:
            with StoppablePool(_THREADS) as pool:
                for wait in (False, True):
                    wanted = [file for file in wanted if not file.is_there()]
                    list(pool.map(partial(self._fetch_once, wait=wait), wanted))
        except OSError as error:
            raise unwritable_cache(self.root, error) from error

    def _fetch_once(self, file: _Wanted, wait: bool) -> None:
        lock = Path(self.root, f"{file.name}.lock")
        lock.parent.mkdir(parents=True, exist_ok=True)
        with lock.open("ab") as handle:
            try:
                fcntl.flock(handle, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            except BlockingIOError:
                return
            if not file.is_there():
                file.fetch()
            lock.unlink(missing_ok=True)  # whoever still waits for it will find the file there

    def _has_shard(self, shard: Shard) -> bool:
        """An index is written once its shard has passed the check, so one that is not older vouches for it."""
        with contextlib.suppress(Missing):
            copy, index = self._cache.stamp(shard.path), self._cache.stamp(names.index(shard.path))
            return copy.size == shard.bytes and index.mtime_ns >= copy.mtime_ns
        return False

    def _fetch_shard(self, shard: Shard) -> None:
        lengths = None
        if self._cache.size(shard.path) == shard.bytes:
            with open(self._cache.url(shard.path), "rb") as copy:
                lengths = _checked_lengths(records.split(copy, shard.bytes), shard)
        self._cache.write(names.index(shard.path), records.index(lengths or self._download(shard)))

    def _download(self, shard: Shard) -> list[int]:
        url = self.source.url(shard.path)
        check_size(url, self.source.size(shard.path), shard)
        with self.source.open(shard.path, shard.bytes, _REQUEST_BYTES) as stream, self._draft(shard) as draft:
            if not (lengths := _checked_lengths(_copying(records.split(stream, shard.bytes), draft), shard)):
                raise DatasetError(f"The shard {quoted(url)} does not match its SHA-256: it {DAMAGED}")
            self._cache.publish(draft, shard.path)
        return lengths

    @contextlib.contextmanager
    def _draft(self, shard: Shard) -> Iterator[BinaryIO]:
        """Call it with the shard's lock. Any other draft of that shard was then left by a process that was killed."""
        target = Path(self._cache.url(shard.path))
        folder = target.with_name(f"{target.name}.drafts")
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        try:
            with (folder / uuid.uuid4().hex).open("xb") as draft:
                yield draft
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def _has_table(self, name: str) -> bool:
        return names.table(hashlib.sha256(read_file(self._cache.url(name)) or b"").hexdigest()) == name

    def _fetch_table(self, name: str) -> None:
        from beam_pipeline.format import table  # it needs pyarrow

        self._cache.write(name, table.checked_bytes(self.source, name))


def _copying(framed: Iterator[bytes], draft: BinaryIO) -> Iterator[bytes]:
    for record in framed:
        draft.write(record)
        yield record


def _checked_lengths(framed: Iterator[bytes], shard: Shard) -> list[int] | None:
    """The length of each record, or None if together they are not the shard."""
    sha256, lengths = records.digest_and_lengths(framed)
    return lengths if sha256 == shard.sha256 else None
