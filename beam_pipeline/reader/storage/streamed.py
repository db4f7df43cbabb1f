"""A dataset of which only the ranges that are needed are downloaded."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from beam_pipeline.errors import DatasetError
from beam_pipeline.filesystems.folder import Missing
from beam_pipeline.format.manifest import Manifest, Shard
from beam_pipeline.reader.storage.fetched import FetchedFiles
from beam_pipeline.reader.storage.range_cache import ByteRange, RangeCache

T = TypeVar("T")
_TRIES = 3  # for bytes that fail their check, which may have been damaged on the way or in the cache


class StreamedFiles(FetchedFiles):
    is_streamed = True

    def __init__(self, location: str, cache: RangeCache | None) -> None:
        super().__init__(location)
        self._cache = cache

    def manifest(self, version: int | None) -> Manifest:
        manifest = super().manifest(version)
        if self._cache:
            self._cache.favour(manifest.paths())
        return manifest

    def provide_shards(self, shards: Sequence[Shard]) -> None:
        """No shard is looked up, or the first batch would wait longer the more there are."""
        if self._cache:
            self._cache.trim()

    def read_whole(self, name: str, parse: Callable[[bytes], T]) -> T:
        return self.read_range(name, None, None, parse)

    def read_columns(self, name: str, columns: Sequence[str]) -> Any:
        from beam_pipeline.format import table  # it needs pyarrow

        return table.columns_in(self.read_whole(name, lambda data: table.checked(data, self.root, name)), columns)

    def read_range(self, name: str, span: ByteRange | None, size: int | None, parse: Callable[[bytes], T]) -> T:
        """`size` is the file's. `parse` raises DatasetError for wrong bytes, and the cache keeps only right ones."""
        tries = 0
        while True:
            pieces = self._cache.pieces(name, span) if self._cache else [(span, None)]
            new = {part: self._download(name, part, size) for part, data in pieces if data is None}
            try:
                result = parse(b"".join(new[part] if data is None else data for part, data in pieces))
            except DatasetError:
                if self._cache:
                    self._cache.drop(name, span)
                if (tries := tries + 1) == _TRIES:
                    raise
                continue
            if self._cache:
                self._cache.keep(name, new)
            return result

    def _download(self, name: str, span: ByteRange | None, size: int | None) -> bytes:
        """Nothing if the file is absent or ends too early."""
        try:
            return self.source.read_published(name, *((span[0], span[1] - span[0], size) if span else ()))
        except Missing:
            return b""
