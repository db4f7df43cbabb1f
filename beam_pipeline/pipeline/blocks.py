"""Rows travel in blocks: Beam's cost for each element would otherwise exceed that of reading a header."""

import itertools
import pickle
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows

from beam_pipeline.format.rows import Row
from beam_pipeline.pipeline.stage import Stage
from beam_pipeline.tally import Tally

BLOCK_ROWS = 2000
_BUFFERED_ROWS = 25_000


class Block:
    """Named tuples of one type, usually Rows."""

    def __init__(self, rows: list[Any]) -> None:
        self.rows = rows


class _BlockCoder(beam.coders.Coder):
    """Compresses, since the local runner keeps every shuffle in memory."""

    def encode(self, block: Block) -> bytes:
        kind = type(block.rows[0]) if block.rows else Row
        return zlib.compress(pickle.dumps((kind, list(map(tuple, block.rows))), pickle.HIGHEST_PROTOCOL), 1)

    def decode(self, encoded: bytes) -> Block:
        kind, rows = pickle.loads(zlib.decompress(encoded))
        return Block([tuple.__new__(kind, values) for values in rows])

    def estimate_size(self, block: Block) -> int:
        """Runners ask after every step, and would otherwise encode the block to find out."""
        return 100 * len(block.rows)

    def to_type_hint(self) -> type:
        return Block


beam.coders.registry.register_coder(Block, _BlockCoder)


def in_blocks(rows: Iterable[Any]) -> Iterator[Block]:
    remaining = iter(rows)
    while part := list(itertools.islice(remaining, BLOCK_ROWS)):
        yield Block(part)


def partitions(rows: int) -> int:
    return rows // BLOCK_ROWS + 1


class Merge(Stage):
    """A tuple of collections of blocks in; one out. Use it in place of `Flatten`.

    Beam's Java fuser, and so Flink, refuses a Flatten one of whose inputs also feeds a step with a side input
    (apache/beam#34647). A step that changes nothing gives the Flatten inputs of its own.
    """

    def expand(self, inputs: tuple[beam.PCollection, ...]) -> beam.PCollection:
        return [blocks | f"Input{number}" >> beam.Map(_same) for number, blocks in enumerate(inputs)] | beam.Flatten()


def _same(block: Block) -> Block:
    return block


class Regroup(Stage):
    """Blocks in; out, one block for each key, with all its rows. `keyed(rows, *sides)` yields (key, row) pairs."""

    def __init__(self, keyed: Callable[..., Iterable[tuple[Any, Any]]], *sides: Any) -> None:
        super().__init__()
        self._keyed, self._sides = keyed, sides

    def expand(self, blocks: beam.PCollection) -> beam.PCollection:
        return (
            blocks
            | "Key" >> beam.ParDo(_Buffer(self._keyed), *self._sides)
            | "Group" >> beam.GroupByKey()
            | "Join" >> beam.Map(_joined)
        )


def _joined(group: tuple[Any, Iterable[Block]]) -> Block:
    return Block([row for part in group[1] for row in part.rows])


class _Buffer(beam.DoFn):
    def __init__(self, keyed: Callable[..., Iterable[tuple[Any, Any]]]) -> None:
        super().__init__()
        self._keyed = keyed

    def start_bundle(self) -> None:
        self._waiting: dict[Any, list[Any]] = defaultdict(list)
        self._count = 0

    def process(self, block: Block, *sides: Any) -> Iterator[tuple[Any, Block]]:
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


class Count(Stage):
    """Blocks in, one tally out. `add(tally, rows, *sides)` counts one block.

    With no block at all there is no tally: Beam's default value would triple the steps, and each slows the start.
    """

    def __init__(self, kind: type[Tally], add: Callable[..., None], *sides: Any) -> None:
        super().__init__()
        self._kind, self._add, self._sides = kind, add, sides

    def expand(self, blocks: beam.PCollection) -> beam.PCollection:
        return (
            blocks
            | "Count" >> beam.ParDo(_CountBundle(self._kind, self._add), *self._sides)
            | "Sum" >> beam.CombineGlobally(SumTallies(self._kind)).without_defaults()
        )


class _CountBundle(beam.DoFn):
    def __init__(self, kind: type[Tally], add: Callable[..., None]) -> None:
        super().__init__()
        self._kind, self._add = kind, add

    def start_bundle(self) -> None:
        self._tally = self._kind()

    def process(self, block: Block, *sides: Any) -> None:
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
