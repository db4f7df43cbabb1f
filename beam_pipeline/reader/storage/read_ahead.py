"""Having each batch's records at hand when its turn comes.

A stream's batches come in rounds. Neighbours among a round's records are fetched in one request, and no byte between
two records is. The next round is fetched while one is in use.
"""

import itertools
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from beam_pipeline.errors import StorageError
from beam_pipeline.filesystems.folder import READS_IN_FLIGHT
from beam_pipeline.filesystems.stopping import StoppablePool
from beam_pipeline.reader.selection.chosen import record_bytes
from beam_pipeline.reader.storage.files import Files
from beam_pipeline.reader.storage.index import Addresses, Index, Place
from beam_pipeline.reader.storage.payloads import BatchRecords, PayloadReader
from beam_pipeline.reader.storage.streamed import StreamedFiles
from beam_pipeline.text import quoted

RANGE_BYTES = 1 << 20  # worth a request. One has at most about twice that, so that a round's arrive side by side
LONGEST_WAIT = 300.0  # seconds, for a store that sends a byte now and then and so never times out


class Order(NamedTuple):
    """The records of one batch."""

    shards: Index
    addresses: Addresses
    round: object = None


@dataclass(eq=False)
class _Run:
    """Records that lie end to end."""

    shard: int
    records: range
    fetch: Future[tuple[list[Place], list[bytes]]] | None = None


_Batch = tuple[list[_Run], list[int]]  # each row's run, and its record


def records_of(files: Files, orders: Iterable[Order]) -> Generator[BatchRecords, None, None]:
    if not isinstance(files, StreamedFiles):
        yield from (BatchRecords(list(map(it.shards.place, *it.addresses[:2]))) for it in orders)
        return
    stream = _Stream(files)
    try:
        yield from stream.batches(_rounds(iter(orders)))
    finally:
        stream.close()


def _rounds(orders: Iterator[Order]) -> Iterator[list[Order]]:
    """The first batch is a round of its own, so that it waits for no other bytes."""
    yield list(itertools.islice(orders, 1))
    yield from (list(members) for _, members in itertools.groupby(orders, lambda order: order.round))


class _Stream:
    def __init__(self, files: StreamedFiles) -> None:
        self._files, self._reader = files, PayloadReader.of(files)
        self._pool = StoppablePool(READS_IN_FLIGHT)
        self._indexed: dict[tuple[Index, int], Future[object]] = {}

    def batches(self, rounds: Iterator[list[Order]]) -> Iterator[BatchRecords]:
        upcoming = self._start(next(rounds))
        while current := upcoming[::-1]:
            first = self._arrived(current.pop())
            upcoming = self._start(next(rounds, []))
            yield first
            while current:
                yield self._arrived(current.pop())

    def close(self) -> None:
        self._pool.shutdown(wait=False)

    def _start(self, orders: Sequence[Order]) -> list[_Batch]:
        """Requests go out in the order in which the batches need them."""
        runs, batches = _runs(orders), []
        for shards, (numbers, records, _), _ in orders:
            own = [runs[shards, number][record] for number, record in zip(numbers, records, strict=True)]
            for run in (run for run in own if not run.fetch):
                if (shards, run.shard) not in self._indexed:
                    self._indexed[shards, run.shard] = self._pool.submit(shards.offsets, run.shard)
                run.fetch = self._pool.submit(self._fetch, shards, run.shard, run.records)
            batches.append((own, records))
        return batches

    def _fetch(self, shards: Index, number: int, records: range) -> tuple[list[Place], list[bytes]]:
        self._indexed[shards, number].result()  # it was submitted earlier, so a thread has it
        places, shard = [shards.place(number, record) for record in records], shards.shards[number]
        span = places[0][1], places[-1][1] + places[-1][2]
        return places, self._files.read_range(shard.path, span, shard.bytes, partial(self._reader.split, places))

    def _arrived(self, batch: _Batch) -> BatchRecords:
        try:
            fetched = {run: run.fetch.result(LONGEST_WAIT) for run in dict.fromkeys(batch[0]) if run.fetch}
        except TimeoutError:
            raise StorageError(
                f"Could not read {quoted(self._files.location)}: one request has taken over {LONGEST_WAIT:g} seconds. "
                "Check the connection to the store, and run again."
            ) from None
        places, payloads = [], []
        for run, record in zip(*batch, strict=True):
            places.append(fetched[run][0][record - run.records.start])
            payloads.append(fetched[run][1][record - run.records.start])
        return BatchRecords(places, payloads)


def _runs(orders: Sequence[Order]) -> dict[tuple[Index, int], dict[int, _Run]]:
    """By shard and record."""
    wanted = defaultdict[tuple[Index, int], set[int]](set)
    for shards, (numbers, records, _), _ in orders:
        for number, record in zip(numbers, records, strict=True):
            wanted[shards, number].add(record)
    found: dict[tuple[Index, int], dict[int, _Run]] = {}
    for (shards, number), chosen in wanted.items():
        own = found[shards, number] = {}
        most = max(1, int(2 * RANGE_BYTES / record_bytes(shards.shards[number])))
        for first in sorted(chosen):
            if first not in own:
                end = next((it for it in range(first, first + most) if it not in chosen), first + most)
                own |= dict.fromkeys(range(first, end), _Run(number, range(first, end)))
    return found
