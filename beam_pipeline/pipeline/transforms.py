"""The Beam transforms that the stages are made of, and the coder of their elements."""

import functools
import inspect
import pickle
import typing
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Concatenate, ParamSpec

import apache_beam as beam
from apache_beam.pvalue import AsSingleton
from apache_beam.typehints import TypeCheckError

from beam_pipeline.pipeline import crew, elements
from beam_pipeline.pipeline.bundling import RunStep
from beam_pipeline.pipeline.elements import Block, Sealed, Task, opened
from beam_pipeline.pipeline.flow import BeamFlow, per_input
from beam_pipeline.pipeline.steps import Counter, Mapper, Sender, Step
from beam_pipeline.tally import Tally

P = ParamSpec("P")
_OPEN, _SEALED = b"o", b"s"
_PACKED_BYTES = 40  # about, for a sample


class _PackingCoder(beam.coders.Coder):
    def __init__(self, kind: type[Block[Any] | Task]) -> None:
        self._kind = kind

    def encode(self, element: Block[Any] | Task | Sealed) -> bytes:
        return _SEALED + pickle.dumps(element) if isinstance(element, Sealed) else _OPEN + element.pack()

    def decode(self, encoded: bytes) -> Any:
        return pickle.loads(encoded[1:]) if encoded.startswith(_SEALED) else self._kind.unpack(encoded[1:])

    def estimate_size(self, element: Block[Any] | Task | Sealed) -> int:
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


def Map(function: Callable[..., Any], *sides: Any, on_writers: bool = False) -> Any:
    """`beam.Map`, with each `One` as a side input.

    A local run spreads the blocks of a collection over its clerks or, with `on_writers`, over the processes that have
    TensorFlow loaded.
    """
    takes, gives = _types(function)
    if not (isinstance(takes, type) and issubclass(takes, Block | Task)):
        return beam.Map(function, *_side_inputs(sides))
    return _ParDo(partial(Mapper, function, False), sides, takes, on_writers=on_writers).with_output_types(gives)


def FlatMap(function: Callable[..., Iterable[Any]], *sides: Any, on_writers: bool = False) -> Any:
    takes, gives = _types(function)
    step = _ParDo(partial(Mapper, function, True), sides, takes, on_writers=on_writers)
    return step.with_output_types(*typing.get_args(gives))


@stage
def Fork(
    inputs: Any,
    function: Callable[..., Iterable[Any]],
    kinds: tuple[type, ...],
    *sides: Any,
    on_writers: bool = False,
) -> tuple[Any, ...]:
    """Like `FlatMap`, but returns a collection for each of the `kinds` that the function yields."""
    takes, main, tags = _types(function)[0], kinds[0], {kind.__name__: kind for kind in kinds[1:]}
    step = _ParDo(partial(Mapper, function, True), sides, takes, tags=tuple(tags), on_writers=on_writers)
    step = step.with_output_types(main, **tags)
    outputs = inputs | "Run" >> step.with_outputs(*tags, main="main")
    return outputs.main, *(outputs[tag] for tag in tags)


def _types(function: Callable[..., Any]) -> tuple[Any, Any]:
    """Those of its first parameter and of its result."""
    hints = typing.get_type_hints(function)
    return hints.get(next(iter(inspect.signature(function).parameters)), object), hints["return"]


class _ParDo(beam.ParDo):
    def __init__(self, make_step: Callable[[], Step], sides: Iterable[Any], takes: Any = None, **options: Any) -> None:
        super().__init__(RunStep(make_step, **options), *_side_inputs(sides))
        self._takes = takes

    def type_check_inputs(self, pvalueish: Any) -> None:
        """Of the main input only. Beam would try to merge the side inputs' types as schemas, and fail on some."""
        given = pvalueish.element_type
        if self._takes and isinstance(given, type) and not issubclass(given, self._takes):
            raise TypeCheckError(f"{self.label} takes {self._takes}, and is given {given}")


def _side_inputs(sides: Iterable[Any]) -> list[Any]:
    return [AsSingleton(side) if isinstance(side, beam.PCollection) else side for side in sides]


@stage
def Merge(inputs: tuple[Any, ...], kind: type) -> Any:
    """Use it in place of `Flatten`."""
    return _each(inputs, _Same(), "Input", lambda same: beam.ParDo(same).with_output_types(kind))


class _Same(beam.DoFn):
    def process(self, element: Any) -> Any:
        yield element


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
        step = _ParDo(partial(Sender, kind, keyed, blocks_a_key), (partitions, *sides))
        return step.with_output_types(tuple[int, bytes])

    join = beam.ParDo(_Join(kind)).with_output_types(kind)
    return _each(inputs, keyed, "Send", send) | beam.GroupByKey() | "Join" >> join


class _Join(beam.DoFn):
    def __init__(self, kind: type[Block[Any]]) -> None:
        super().__init__()
        self._kind = kind

    def process(self, group: Any) -> Any:
        parts = list(group[1])
        block = Sealed(self._kind, parts, sum(map(len, parts)) // _PACKED_BYTES)
        yield block if crew.current() else opened(block)


@stage
def Count(inputs: Any, kind: type[Tally], add: Any, *sides: Any) -> Any:
    """Blocks in, one tally of `kind` out. `add(tally, block, *sides)` counts one block.

    With no block at all there may be no tally: Beam's default value would triple the steps, and each slows the start.
    """

    def count(add: Any) -> Any:
        return _ParDo(partial(Counter, kind, add), sides).with_output_types(kind)

    total = beam.CombineGlobally(lambda parts: functools.reduce(kind.update, parts, kind())).without_defaults()
    return _each(inputs, add, "Count", count) | "Sum" >> total.with_output_types(kind)


def _with_flow(function: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
    return stage(function)(BEAM, *arguments, **named)


BEAM: BeamFlow = BeamFlow(_with_flow, Map, Count, Regroup, Merge, FlatMap, Fork, beam.Reshuffle)
