"""The Beam transforms that the stages are made of, and the coder of their elements."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Concatenate, ParamSpec

import apache_beam as beam
from apache_beam.pvalue import AsSingleton
from apache_beam.transforms.window import GlobalWindows

from beam_pipeline.pipeline import elements
from beam_pipeline.pipeline.elements import Block, Task
from beam_pipeline.pipeline.flow import Flow, Partitions, per_input
from beam_pipeline.tally import Tally

P = ParamSpec("P")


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


class _Stage(beam.PTransform):
    def __init__(self, name: str, expand: Callable[[Any], Any]) -> None:
        super().__init__(name)
        self._expand = expand

    def expand(self, inputs: Any) -> Any:
        return self._expand(inputs)


def stage(function: Callable[Concatenate[Any, P], Any]) -> Callable[P, beam.PTransform]:
    """Like `beam.ptransform_fn`, which would add the first argument to the name: `inputs | Name(arguments)`."""
    return lambda *args, **named: _Stage(function.__name__, lambda inputs: function(inputs, *args, **named))


def Map(function: Callable[..., Any], *sides: Any) -> Any:
    """`beam.Map`, with each `One` as a side input."""
    return beam.Map(function, *_side_inputs(sides))


def FlatMap(function: Callable[..., Iterable[Any]], *sides: Any) -> Any:
    return beam.FlatMap(function, *_side_inputs(sides))


def _side_inputs(sides: Iterable[Any]) -> list[Any]:
    return [AsSingleton(side) if isinstance(side, beam.PCollection) else side for side in sides]


@stage
def Merge(inputs: tuple[Any, ...], kind: type) -> Any:
    """Use it in place of `Flatten`."""
    return _each(inputs, lambda same: same, "Input", lambda function: beam.Map(function).with_output_types(kind))


def _each(inputs: Any, functions: Any, name: str, step: Callable[[Any], Any]) -> Any:
    """Applies a step to each input, and joins the results.

    Beam's Java fuser, and so Flink, refuses a Flatten one of whose inputs also feeds a step with a side input
    (apache/beam#34647). The steps give the Flatten inputs of its own.
    """
    first, *others = (
        blocks | f"{name}{number or ''}" >> step(function)
        for number, (blocks, function) in enumerate(per_input(inputs, functions))
    )
    return [first, *others] | beam.Flatten() if others else first


@stage
def Regroup(
    inputs: Any, kind: type[Block[Any]], keyed: Any, partitions: Any, *sides: Any, blocks_a_key: int = 1
) -> Any:
    """A shuffle. Blocks in; out, a block of `kind` for each of the `Partitions`, in which all items of a hash have met.

    `keyed(block, *sides)` yields (hash, item) pairs. An item that it does not yield crosses nothing, and is dropped.
    """

    def send(keyed: Any) -> Any:
        return beam.ParDo(Sender(kind, keyed, blocks_a_key), *_side_inputs((partitions, *sides)))

    join = beam.Map(lambda group: kind(item for data in group[1] for item in kind.unpack(data))).with_output_types(kind)
    return _each(inputs, keyed, "Send", send) | beam.GroupByKey() | "Join" >> join


class Sender(beam.DoFn):
    """Gathers items by key, since small blocks cost more. It packs them, or a runner would unpack each to group it."""

    def __init__(self, kind: type, keyed: Callable[..., Iterable[tuple[int, Any]]], blocks_a_key: int = 1) -> None:
        super().__init__()
        self._kind, self._keyed, self._blocks_a_key = kind, keyed, blocks_a_key

    def start_bundle(self) -> None:
        self._waiting: dict[int, Block[Any]] = defaultdict(self._kind)
        self._count = 0

    def process(self, block: Any, partitions: Partitions, *sides: Any) -> Iterator[tuple[int, bytes]]:
        keys, sizes = partitions.count(self._blocks_a_key), partitions.sizes
        for number, item in self._keyed(block, *sides):
            self._waiting[number % keys].append(item)
            self._count += 1
        if self._count >= max(sizes.buffered, sizes.buffered_a_key * len(self._waiting)):
            yield from self._flush()

    def finish_bundle(self) -> Iterator[Any]:
        yield from map(GlobalWindows.windowed_value, self._flush())

    def _flush(self) -> Iterator[tuple[int, bytes]]:
        waiting = self._waiting
        self.start_bundle()
        return ((key, block.pack()) for key, block in waiting.items())


@stage
def Count(inputs: Any, kind: type[Tally], add: Any, *sides: Any) -> Any:
    """Blocks in, one tally of `kind` out. `add(tally, block, *sides)` counts one block.

    With no block at all there may be no tally: Beam's default value would triple the steps, and each slows the start.
    """

    def count(add: Any) -> Any:
        return beam.ParDo(_CountBundle(kind, add), *_side_inputs(sides)).with_output_types(kind)

    total = beam.CombineGlobally(lambda parts: functools.reduce(kind.update, parts, kind())).without_defaults()
    return _each(inputs, add, "Count", count) | "Sum" >> total.with_output_types(kind)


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


BEAM: Flow = Flow(lambda function, *arguments: stage(function)(BEAM, *arguments), Map, Count, Regroup, Merge)
