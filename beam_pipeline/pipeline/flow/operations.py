"""The operations, each written once for all engines.

A function that is given to one may run in another process, so it must be defined at the top of a module. Its type
annotations say what the collections hold. After its element it gets the `sides`: the value of a `One`, the list of an
`All`, and anything else as it is.
"""

import functools
import inspect
import typing
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Concatenate, ParamSpec

from beam_pipeline.pipeline.flow.blocks import Block
from beam_pipeline.pipeline.flow.engine import Engine, Many, One
from beam_pipeline.pipeline.flow.steps import Mapper, Passer, Receiver, Sender, Step, Tallier, Totaller
from beam_pipeline.pipeline.sizes import Partitions
from beam_pipeline.tally import Tally

P = ParamSpec("P")


@dataclass(frozen=True)
class Operation:
    """Applied as in Beam: `inputs | operation`, or `inputs | "Name" >> operation`."""

    name: str
    apply: Callable[[Engine, str, Any], Any]

    def __rrshift__(self, name: str) -> "Operation":
        return Operation(name, self.apply)

    def __ror__(self, inputs: Many[Any] | tuple[Many[Any], ...]) -> Any:
        return self.apply(_as_tuple(inputs)[0].engine, self.name, inputs)


def stage(function: Callable[Concatenate[Any, P], Any]) -> Callable[P, Operation]:
    """Makes `Name(inputs, arguments)` an operation: `inputs | Name(arguments)`. On Beam it is a composite transform."""

    @functools.wraps(function)
    def operation(*args: P.args, **named: P.kwargs) -> Operation:
        def apply(engine: Engine, name: str, inputs: Any) -> Any:
            return engine.composite(name, inputs, lambda: function(inputs, *args, **named))

        return Operation(function.__name__, apply)

    return operation


def Map(function: Callable[..., Any], *sides: Any, needs_tensorflow: bool = False) -> Operation:
    takes, gives = _types(function)
    return _process(Mapper(function, takes, (gives,), False, needs_tensorflow), sides)


def FlatMap(function: Callable[..., Iterable[Any]], *sides: Any, needs_tensorflow: bool = False) -> Operation:
    takes, iterable = _types(function)
    return _process(Mapper(function, takes, typing.get_args(iterable), True, needs_tensorflow), sides)


def Fork(function: Callable[..., Iterable[Any]], *sides: Any, needs_tensorflow: bool = False) -> Operation:
    """Like `FlatMap`, for a function that yields `A | B`. Gives a collection of each, in that order."""
    takes, iterable = _types(function)
    (union,) = typing.get_args(iterable)
    return _process(Mapper(function, takes, typing.get_args(union), True, needs_tensorflow), sides)


def Spread() -> Operation:
    """Lets every worker have some of the elements that a few have made."""
    return Operation("Spread", lambda engine, name, source: engine.spread(name, source))


@stage
def Merge(inputs: tuple[Many[Any], ...], kind: type) -> Many[Any]:
    """One collection of all the elements."""
    return _each(inputs, "Input", [Passer(kind)] * len(inputs), ())


@stage
def Regroup(
    inputs: Any,
    kind: type[Block[Any]],
    keyed: Any,
    partitions: One[Partitions] | Partitions,
    *sides: Any,
    blocks_per_key: int = 1,
) -> Any:
    """A shuffle. Gives a block of `kind` for each partition, so that all items with one hash are in one block.

    `keyed(block, *sides)` yields (hash, item) pairs; an item that it does not yield is dropped. With a tuple of inputs
    it may be a tuple too, with a function for each.
    """
    senders = [Sender(kind, function, blocks_per_key) for function in _one_for_each(inputs, keyed)]
    sent = _each(inputs, "Send", senders, (partitions, *sides))
    return sent.engine.group(sent) | "Receive" >> _process(Receiver(kind), ())


@stage
def Count(inputs: Any, kind: type[Tally], add: Any, *sides: Any) -> Any:
    """Gives one tally of `kind`, or perhaps none if the inputs have no block at all.

    `add(tally, block, *sides)` counts one block. With a tuple of inputs it may be a tuple too.
    """
    tallies = _each(inputs, "Count", [Tallier(kind, function) for function in _one_for_each(inputs, add)], sides)
    return tallies.engine.group(tallies) | "Sum" >> _process(Totaller(kind), ())


def _process(step: Step, sides: tuple[Any, ...]) -> Operation:
    def apply(engine: Engine, name: str, source: Many[Any]) -> Any:
        outputs = engine.process(name, source, step, sides)
        return outputs if len(outputs) > 1 else outputs[0]

    return Operation(type(step).__name__, apply)


def _each(inputs: Any, name: str, steps: Iterable[Step], sides: tuple[Any, ...]) -> Many[Any]:
    """Applies a step to each input, and joins the results.

    Beam's Java fuser, and so Flink, refuses a Flatten one of whose inputs also feeds a step with a side input
    (apache/beam#34647). The steps give the Flatten inputs of its own.
    """
    pairs = enumerate(zip(_as_tuple(inputs), steps, strict=True))
    results: list[Many[Any]] = [it | f"{name}{number or ''}" >> _process(step, sides) for number, (it, step) in pairs]
    return results[0].engine.flatten(results) if len(results) > 1 else results[0]


def _as_tuple(inputs: Any) -> tuple[Any, ...]:
    return inputs if isinstance(inputs, tuple) else (inputs,)


def _one_for_each(inputs: Any, functions: Any) -> tuple[Any, ...]:
    return functions if isinstance(functions, tuple) else (functions,) * len(_as_tuple(inputs))


def _types(function: Callable[..., Any]) -> tuple[Any, Any]:
    """Those of its first parameter and of its result."""
    hints = typing.get_type_hints(function)
    return hints.get(next(iter(inspect.signature(function).parameters)), object), hints["return"]
