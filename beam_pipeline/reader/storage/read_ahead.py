"""Having each batch's records at hand when its turn comes.

A stream's batches come in rounds. Neighbours among a round's records are fetched in one request, and no byte between
two records is. The next round is fetched while one is in use.
"""

import itertools
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from beam_pipeline.errors import StorageError
from beam_pipeline.filesystems.folder import READS_IN_FLIGHT
from beam_pipeline.reader.selection.chosen import record_bytes
from beam_pipeline.reader.storage.files import Files
from beam_pipeline.reader.storage.index import Index, Place, RecordAddress
from beam_pipeline.reader.storage.payloads import BatchRecords, PayloadReader
from beam_pipeline.reader.storage.streamed import StreamedFiles
from beam_pipeline.text import quoted

RANGE_BYTES = 1 << 20  # worth a request. One has at most about twice that, so that a round's arrive side by side
LONGEST_WAIT = 300.0  # seconds, for a store that sends a byte now and then and so never times out


class Order(NamedTuple):
    """The records of one batch."""

    shards: Index
    addresses: list[RecordAddress]
    round: object = None


class _Run(NamedTuple):
    """Records that lie end to end."""

    shards: Index
    shard: int
    records: range


_Fetch = Future[list[tuple[Place, bytes]]]  # of a run
_Row = tuple[_Fetch, int]  # with a position in it


def records_of(files: Files, orders: Iterable[Order]) -> Generator[BatchRecords, None, None]:
    if not isinstance(files, StreamedFiles):
        yield from (BatchRecords(order.shards.places(order.addresses)) for order in orders)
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
        self._files, self._reader = files, PayloadReader(files.root, files.damage_advice)
        self._pool = ThreadPoolExecutor(READS_IN_FLIGHT, thread_name_prefix="stream")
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
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _start(self, orders: Sequence[Order]) -> list[list[_Row]]:
        """Requests go out in the order in which the batches need them."""
        runs, futures = _runs(orders), dict[_Run, _Fetch]()

        def fetch(shards: Index, address: RecordAddress) -> _Row:
            if (run := runs[shards, address.shard][address.record]) not in futures:
                if (shards, run.shard) not in self._indexed:
                    self._indexed[shards, run.shard] = self._pool.submit(shards.offsets, run.shard)
                futures[run] = self._pool.submit(self._fetch, run)
            return futures[run], address.record - run.records.start

        return [[fetch(order.shards, address) for address in order.addresses] for order in orders]

    def _fetch(self, run: _Run) -> list[tuple[Place, bytes]]:
        self._indexed[run.shards, run.shard].result()  # it was submitted earlier, so a thread has it
        places = run.shards.places([RecordAddress(run.shard, record, 0) for record in run.records])
        span, shard = (places[0][1], places[-1][1] + places[-1][2]), run.shards.shards[run.shard]
        payloads = self._files.read_range(shard.path, span, shard.bytes, partial(self._reader.split, places))
        return list(zip(places, payloads, strict=True))

    def _arrived(self, rows: Sequence[_Row]) -> BatchRecords:
        try:
            found = [future.result(LONGEST_WAIT)[position] for future, position in rows]
        except TimeoutError:
            raise StorageError(
                f"Could not read {quoted(self._files.location)}: one request has taken over {LONGEST_WAIT:g} seconds. "
                "Check the connection to the store, and run again."
            ) from None
        return BatchRecords([place for place, _ in found], [payload for _, payload in found])


def _runs(orders: Sequence[Order]) -> dict[tuple[Index, int], dict[int, _Run]]:
    """By shard and record."""
    wanted = defaultdict[tuple[Index, int], set[int]](set)
    for order in orders:
        for shard, record, _ in order.addresses:
            wanted[order.shards, shard].add(record)
    found: dict[tuple[Index, int], dict[int, _Run]] = {}
    for (shards, number), records in wanted.items():
        own = found[shards, number] = {}
        most = max(1, int(2 * RANGE_BYTES / record_bytes(shards.shards[number])))
        for first in sorted(records):
            if first not in own:
                end = next((it for it in range(first, first + most) if it not in records), first + most)
                own |= dict.fromkeys(range(first, end), _Run(shards, number, range(first, end)))
    return found
