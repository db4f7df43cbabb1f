"""Writing shards, and copying records out of old ones."""

import contextlib
import hashlib
import itertools
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

from beam_pipeline.filesystems.folder import Folder, Missing
from beam_pipeline.format import names, records, table
from beam_pipeline.format.manifest import Shard
from beam_pipeline.format.rows import Row
from beam_pipeline.settings import Shape

_READ_BUFFER = 2 << 20


class Record(NamedTuple):
    row: Row
    framed: bytes


class Finished(NamedTuple):
    shard: Shard
    table_sha256: str
    rows: list[Row]


def write_shards(
    output: Folder, source: Iterable[Record], split: str, shape: Shape, since: int, limit: float
) -> Iterator[Finished]:
    """Starts another shard where the next record would take one past `limit` bytes."""
    number = size = 0

    def shard_number(record: Record) -> int:
        nonlocal number, size
        size += len(record.framed)
        if size > limit:
            number, size = number + 1, len(record.framed)
        return number

    for _, members in itertools.groupby(source, shard_number):
        yield _write_one(output, members, split, shape, since)


def _write_one(output: Folder, source: Iterable[Record], split: str, shape: Shape, since: int) -> Finished:
    digest, rows, lengths = hashlib.sha256(), [], []
    with output.draft() as draft:
        for row, framed in source:
            draft.write(framed)
            digest.update(framed)
            rows.append(row)
            lengths.append(len(framed))
        path = names.shard(split, shape, digest.hexdigest())
        output.publish(draft, path)
    output.write(names.index(path), records.index(lengths))
    places = zip(rows, itertools.accumulate(lengths, initial=0), lengths, strict=False)
    rows = [row._replace(shard=path, offset=offset, length=length) for row, offset, length in places]
    part, part_sha256 = table.write_part(output, rows)
    return Finished(
        Shard(path, split, shape, len(rows), sum(lengths), digest.hexdigest(), part, since), part_sha256, rows
    )


class OldRecords:
    def __init__(self, output: Folder, shards: Iterable[Shard], damaged: frozenset[str]) -> None:
        self._output = output
        self._sizes = {shard.path: shard.bytes for shard in shards if shard.path not in damaged}
        self._streams: dict[str, BinaryIO] = {}

    def get(self, row: Row) -> bytes | None:
        """The row's framed record, or None if it has none or that is damaged."""
        if row.shard not in self._sizes or row.offset is None or row.length is None:
            return None
        if row.shard not in self._streams:
            self._streams[row.shard] = self._output.open(row.shard, self._sizes[row.shard], _READ_BUFFER)
        with contextlib.suppress(Missing):
            self._streams[row.shard].seek(row.offset)
            framed = self._streams[row.shard].read(row.length)
            if len(framed) == row.length and records.is_intact(framed):
                return framed
        return None
