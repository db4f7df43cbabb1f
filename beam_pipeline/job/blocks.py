"""Rows travel in blocks: Beam's cost for each element would otherwise exceed that of reading a header."""

import itertools
import pickle
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows

from beam_pipeline.store.rows import Row
from beam_pipeline.tally import Tally

T = TypeVar("T")
BLOCK_ROWS = 2000
_BUFFERED_ROWS = 25_000


class Block(Generic[T]):
    """Named tuples of one type. Compressed when serialized, since the local runner keeps every shuffle in memory."""

    def __init__(self, rows: list[T]) -> None:
        self.rows = rows

    def __reduce__(self) -> tuple[Any, ...]:
        plain = pickle.dumps(list(map(tuple, self.rows)), pickle.HIGHEST_PROTOCOL)  # type: ignore[arg-type]
        return _unpack, (type(self.rows[0]) if self.rows else Row, zlib.compress(plain, 1))


def _unpack(kind: Any, packed: bytes) -> Block[Any]:
    return Block([tuple.__new__(kind, values) for values in pickle.loads(zlib.decompress(packed))])


def in_blocks(rows: Iterable[T]) -> Iterator[Block[T]]:
    remaining = iter(rows)
    while part := list(itertools.islice(remaining, BLOCK_ROWS)):
        yield Block(part)


def partitions(rows: int) -> int:
    return rows // BLOCK_ROWS + 1


class Regroup(beam.PTransform):
    """Blocks in; out, one block for each key, with all its rows. `keyed(rows, *sides)` yields (key, row) pairs."""

    def __init__(self, keyed: Callable[..., Iterable[tuple[Any, Any]]], *sides: Any) -> None:
        super().__init__()
        self._keyed, self._sides = keyed, sides

    def expand(self, blocks: beam.PCollection) -> beam.PCollection:
        return (
            blocks
            | "Key" >> beam.ParDo(_Buffer(self._keyed), *self._sides)
            | "Group" >> beam.GroupByKey()
            | "Join" >> beam.MapTuple(lambda _, parts: Block([row for part in parts for row in part.rows]))
        )


class _Buffer(beam.DoFn):
    def __init__(self, keyed: Callable[..., Iterable[tuple[Any, Any]]]) -> None:
        super().__init__()
        self._keyed = keyed

    def start_bundle(self) -> None:
        self._waiting: dict[Any, list[Any]] = defaultdict(list)
        self._count = 0

    def process(self, block: Any, *sides: Any) -> Iterator[Any]:
        for key, row in self._keyed(block.rows, *sides):
            self._waiting[key].append(row)
        self._count += len(block.rows)
        if self._count >= _BUFFERED_ROWS:
            yield from self._flush()

    def finish_bundle(self) -> Iterator[Any]:
        yield from map(GlobalWindows.windowed_value, self._flush())

    def _flush(self) -> list[Any]:
        waiting = self._waiting
        self.start_bundle()
        return [(key, Block(rows)) for key, rows in waiting.items()]


class Count(beam.PTransform):
    """Blocks in, one tally out. `add(tally, rows, *sides)` counts one block."""

    def __init__(self, kind: type[Tally], add: Callable[..., None], *sides: Any) -> None:
        super().__init__()
        self._kind, self._add, self._sides = kind, add, sides

    def expand(self, blocks: beam.PCollection) -> beam.PCollection:
        return (
            blocks
            | "Count" >> beam.ParDo(_CountBundle(self._kind, self._add), *self._sides)
            | "Sum" >> beam.CombineGlobally(SumTallies(self._kind))
        )


class _CountBundle(beam.DoFn):
    def __init__(self, kind: type[Tally], add: Callable[..., None]) -> None:
        super().__init__()
        self._kind, self._add = kind, add

    def start_bundle(self) -> None:
        self._tally = self._kind()

    def process(self, block: Any, *sides: Any) -> None:
        self._add(self._tally, block.rows, *sides)

    def finish_bundle(self) -> Iterator[Any]:
        yield GlobalWindows.windowed_value(self._tally)


class SumTallies(beam.CombineFn):
    def __init__(self, kind: type[Tally]) -> None:
        super().__init__()
        self._kind = kind

    def create_accumulator(self) -> Any:
        return self._kind()

    def add_input(self, total: Any, part: Any) -> Any:
        total.update(part)
        return total

    def merge_accumulators(self, parts: Iterable[Any]) -> Any:
        total = self._kind()
        for part in parts:
            total.update(part)
        return total

    def extract_output(self, total: Any) -> Any:
        return total
