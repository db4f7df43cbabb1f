"""From the steps of a pass to their records."""

import collections
import contextlib
from collections.abc import Generator, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from beam_pipeline.reader.epochs.planner import PlannedStep
from beam_pipeline.reader.request import Groups
from beam_pipeline.reader.storage.files import Files
from beam_pipeline.reader.storage.index import Index
from beam_pipeline.reader.storage.payloads import BatchRecords
from beam_pipeline.reader.storage.read_ahead import Order, records_of

_BALANCED_REPEATS = 2**32  # more than balancing ever draws one row of a selection


class FoundStep(NamedTuple):
    planned: PlannedStep
    repeats: list[int]  # tell each row from the other draws of its image in the epoch. The first draw has 0
    records: BatchRecords


class RecordFinder:
    def __init__(self, files: Files, groups: Groups) -> None:
        self._files, self._indexes = files, [Index(files, shards) for shards in groups.shards]

    def found(self, steps: Iterable[PlannedStep]) -> Generator[FoundStep, None, None]:
        ordered: collections.deque[tuple[PlannedStep, list[int]]] = collections.deque()

        def orders() -> Iterator[Order]:
            for planned in steps:
                index = self._indexes[planned.step.group]
                laps, positions = np.divmod(planned.step.draws, index.count)
                addresses = index.addresses(positions)
                pairs = zip(laps.tolist(), addresses.repeats, strict=True)
                ordered.append((planned, [lap + repeat * _BALANCED_REPEATS for lap, repeat in pairs]))
                yield Order(index, addresses, (planned.lap, planned.window))

        with contextlib.closing(records_of(self._files, orders())) as batches:
            for records in batches:
                yield FoundStep(*ordered.popleft(), records)
