"""Writing shards, and copying records out of old ones."""

import contextlib
import hashlib
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

from beam_pipeline.filesystems.folder import Folder, Missing
from beam_pipeline.format import names, records, table
from beam_pipeline.format.manifest import Shard, ShardEntry
from beam_pipeline.format.samples import Sample, Stored
from beam_pipeline.options.limits import Shape

_READ_BUFFER = 2 << 20


class Record(NamedTuple):
    sample: Sample
    framed: bytes


class WrittenShard(NamedTuple):
    entry: ShardEntry
    samples: list[Sample]


def write_shards(
    output: Folder, source: Iterable[Record], split: str, shape: Shape, since: int, limit: float
) -> Iterator[WrittenShard]:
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


def _write_one(output: Folder, source: Iterable[Record], split: str, shape: Shape, since: int) -> WrittenShard:
    digest, samples, lengths = hashlib.sha256(), [], []
    with output.draft() as draft:
        for sample, framed in source:
            draft.write(framed)
            digest.update(framed)
            samples.append(sample)
            lengths.append(len(framed))
        path = names.shard(split, shape, digest.hexdigest())
        output.publish(draft, path)
    output.write(names.index(path), records.index(lengths))
    offsets = itertools.accumulate(lengths, initial=0)
    samples = list(map(_stored_at, samples, itertools.repeat(path), offsets, lengths))
    part = table.write_part(output, samples)
    shard = Shard(path, split, shape, len(samples), sum(lengths), digest.hexdigest(), part.path, since)
    return WrittenShard(ShardEntry(shard, part.sha256), samples)


def _stored_at(sample: Sample, shard: str, offset: int, length: int) -> Sample:
    assert sample.stored
    return sample._replace(stored=sample.stored._replace(shard=shard, offset=offset, length=length))


class OldRecords:
    """The records that some samples already have. Each shard is opened once."""

    def __init__(self, output: Folder, samples: Iterable[Sample]) -> None:
        self._output = output
        self._ends: dict[str, int] = defaultdict(int)
        self._streams: dict[str, BinaryIO] = {}
        for stored in filter(None, (sample.stored for sample in samples)):
            self._ends[stored.shard] = max(self._ends[stored.shard], stored.offset + stored.length)

    def get(self, stored: Stored) -> bytes | None:
        """The framed record, or None if it is damaged."""
        if stored.shard not in self._streams:
            self._streams[stored.shard] = self._output.open(stored.shard, self._ends[stored.shard], _READ_BUFFER)
        with contextlib.suppress(Missing):
            self._streams[stored.shard].seek(stored.offset)
            framed = self._streams[stored.shard].read(stored.length)
            if len(framed) == stored.length and records.is_intact(framed):
                return framed
        return None
