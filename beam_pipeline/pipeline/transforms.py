"""The Beam transforms that the stages are made of, and the coder of their elements."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsSingleton
from apache_beam.transforms.window import GlobalWindows
from apache_beam.typehints.decorators import IOTypeHints

from beam_pipeline.pipeline import elements
from beam_pipeline.pipeline.elements import Block, Task
from beam_pipeline.pipeline.flow import Flow, One, Partitions, per_input
from beam_pipeline.tally import Tally


class _PackingCoder(beam.coders.Coder):
    def __init__(self, kind: type[Block[Any] | Task]) -> None:
        self._kind = kind

    def encode(self, element: Block[Any] | Task) -> bytes:
        return element.pack()

    def decode(self, encoded: bytes) -> Block[Any] | Task:
        return self._kind.unpack(encoded)

    def estimate_size(self, element: Block[Any] | Task) -> int:
        """Runners ask after every step, and would otherwise encode the element to find out."""
        return 100 * len(element)

    def to_type_hint(self) -> type:
        return self._kind

    @classmethod
    def from_type_hint(cls, kind: type[Block[Any] | Task], registry: Any) -> "_PackingCoder":
        return cls(kind)


for _kind in vars(elements).values():
    if isinstance(_kind, type) and issubclass(_kind, Block | Task):
        beam.coders.registry.register_coder(_kind, _PackingCoder)


class Stage(beam.PTransform):
    """The base of the graph's composite transforms."""

    def default_type_hints(self) -> IOTypeHints:
        """Beam would take the annotations of `expand` for one element type. It checks the steps within."""
        return IOTypeHints.empty()


class _SharedStage(Stage):
    """Runs a stage of preparing.py on Beam."""

    def __init__(self, stage: Any) -> None:
        super().__init__(type(stage).__name__)
        self._stage = stage

    def expand(self, inputs: Any) -> Any:
        return self._stage.expand(inputs, BEAM)


def Map(function: Callable[..., Any], *sides: Any) -> Any:
    """`beam.Map`, with each `One` as a side input."""
    return beam.Map(function, *_side_inputs(sides))


def FlatMap(function: Callable[..., Iterable[Any]], *sides: Any) -> Any:
    return beam.FlatMap(function, *_side_inputs(sides))


def _side_inputs(sides: Iterable[Any]) -> list[Any]:
    return [AsSingleton(side) if isinstance(side, beam.PCollection) else side for side in sides]


class Merge(Stage):
    """A tuple of collections in; one of `kind` out. Use it in place of `Flatten`.

    Beam's Java fuser, and so Flink, refuses a Flatten one of whose inputs also feeds a step with a side input
    (apache/beam#34647). A step that changes nothing gives the Flatten inputs of its own.
    """

    def __init__(self, kind: type) -> None:
        super().__init__()
        self._kind = kind

    def expand(self, inputs: tuple[Any, ...]) -> Any:
        return [
            elements | f"Input{number}" >> beam.Map(lambda same: same).with_output_types(self._kind)
            for number, elements in enumerate(inputs)
        ] | beam.Flatten()


def _each(inputs: Any, functions: Any, name: str, step: Callable[[Any], Any]) -> Any:
    """Applies a step to each input, and joins the results. As in `Merge`, the Flatten has inputs of its own."""
    first, *others = (
        blocks | f"{name}{number or ''}" >> step(function)
        for number, (blocks, function) in enumerate(per_input(inputs, functions))
    )
    return [first, *others] | beam.Flatten() if others else first


class Regroup(Stage):
    """A shuffle. Blocks in; out, a block of `kind` for each partition, in which all items of one hash have met.

    `keyed(block, *sides)` yields (hash, item) pairs. An item that it does not yield crosses nothing, and is dropped.
    """

    def __init__(
        self, kind: type, keyed: Any, partitions: Partitions | One[Partitions], *sides: Any, blocks_a_key: int = 1
    ) -> None:
        super().__init__()
        self._kind, self._keyed, self._sides, self._blocks_a_key = kind, keyed, (partitions, *sides), blocks_a_key

    def expand(self, inputs: Any) -> Any:
        kind = self._kind

        def send(keyed: Any) -> Any:
            step = beam.ParDo(Sender(kind, keyed, self._blocks_a_key), *_side_inputs(self._sides))
            return step.with_output_types(tuple[int, kind])  # type: ignore[valid-type]

        def join(group: Any) -> Any:
            return kind(item for block in group[1] for item in block)

        return _each(inputs, self._keyed, "Send", send) | beam.GroupByKey() | beam.Map(join).with_output_types(kind)


class Sender(beam.DoFn):
    """Gathers items by key, since a block of one costs several times its share of a large block."""

    def __init__(self, kind: type, keyed: Callable[..., Iterable[tuple[int, Any]]], blocks_a_key: int = 1) -> None:
        super().__init__()
        self._kind, self._keyed, self._blocks_a_key = kind, keyed, blocks_a_key

    def start_bundle(self) -> None:
        self._waiting: dict[int, Block[Any]] = defaultdict(self._kind)
        self._count = 0

    def process(self, block: Any, partitions: Partitions, *sides: Any) -> Iterator[Any]:
        keys, sizes = partitions.count(self._blocks_a_key), partitions.sizes
        for number, item in self._keyed(block, *sides):
            self._waiting[number % keys].append(item)
            self._count += 1
        if self._count >= max(sizes.buffered, sizes.buffered_a_key * len(self._waiting)):
            yield from self._flush()

    def finish_bundle(self) -> Iterator[Any]:
        yield from map(GlobalWindows.windowed_value, self._flush())

    def _flush(self) -> Iterable[tuple[int, Block[Any]]]:
        waiting = self._waiting
        self.start_bundle()
        return waiting.items()


class Count(Stage):
    """Blocks in, one tally of `kind` out. `add(tally, block, *sides)` counts one block.

    With no block at all there may be no tally: Beam's default value would triple the steps, and each slows the start.
    """

    def __init__(self, kind: type[Tally], add: Any, *sides: Any) -> None:
        super().__init__()
        self._kind, self._add, self._sides = kind, add, sides

    def expand(self, inputs: Any) -> Any:
        def count(add: Any) -> Any:
            return beam.ParDo(_CountBundle(self._kind, add), *_side_inputs(self._sides)).with_output_types(self._kind)

        total = beam.CombineGlobally(_SumTallies(self._kind)).without_defaults().with_output_types(self._kind)
        return _each(inputs, self._add, "Count", count) | "Sum" >> total


class _CountBundle(beam.DoFn):
    def __init__(self, kind: type[Tally], add: Callable[..., None]) -> None:
        super().__init__()
        self._kind, self._add = kind, add

    def start_bundle(self) -> None:
        self._tally = self._kind()

    def process(self, block: Any, *sides: Any) -> None:
        self._add(self._tally, block, *sides)

    def finish_bundle(self) -> Iterator[Any]:
        yield GlobalWindows.windowed_value(self._tally)


class _SumTallies(beam.CombineFn):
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


BEAM = Flow(_SharedStage, Map, Count, Regroup, Merge)
