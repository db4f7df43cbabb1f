"""The few transforms that the stages are written in, so that no stage imports Beam.

A build runs the stages on Beam, with transforms.py. `plan` runs those of preparing.py in memory, with the transforms
here. Neither `plan` nor a local run's worker processes wait for Beam to load.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Concatenate, ParamSpec, Self

P = ParamSpec("P")


@dataclass(frozen=True)
class BlockSizes:
    """How work is divided. No result depends on these."""

    samples: int = 2000  # of a block; Beam's cost for each element would otherwise exceed that of reading a header
    most_keys: int = 2048  # of a shuffle. Past this, groups grow, so that a sender's blocks do not shrink
    buffered: int = 25_000  # items that a sender holds at least,
    buffered_a_key: int = 48  # and this many for each key, which is enough to compress
    crowd: int = 8  # files of one block that share a fingerprint, from which on it is taken to tell nothing
    files_a_process: int = 4000  # of a local run's bookkeeping, which repay starting another process for it
    seconds_a_process: float = 10.0  # of its pixel work, which repay loading TensorFlow in another


@dataclass(frozen=True)
class Partitions:
    """The keys over which a shuffle spreads its items."""

    sizes: BlockSizes
    items: int | None = None  # None uses all keys

    def count(self, blocks_a_key: int = 1) -> int:
        if self.items is None:
            return self.sizes.most_keys
        return min(self.items // (self.sizes.samples * blocks_a_key) + 1, self.sizes.most_keys)


@dataclass(frozen=True)
class Flow:
    """transforms.py describes each."""

    Stage: Callable[..., Any]
    Map: Callable[..., Any]
    Count: Callable[..., Any]
    Regroup: Callable[..., Any]
    Merge: Callable[..., Any]
    FlatMap: Callable[..., Any]


@dataclass(frozen=True)
class BeamFlow(Flow):
    """With the transforms that only a build needs."""

    Fork: Callable[..., Any]
    Reshuffle: Callable[..., Any]


def on_beam(function: Callable[Concatenate[Any, BeamFlow, P], Any]) -> Callable[P, Any]:
    """Makes a stage a composite transform: `inputs | Name(arguments)`. Beam is loaded only when that is called."""

    def transform(*args: P.args, **named: P.kwargs) -> Any:
        from beam_pipeline.pipeline.transforms import BEAM

        return BEAM.Stage(function, *args, **named)

    return transform


def per_input(inputs: Any, functions: Any) -> list[tuple[Any, Any]]:
    """A transform takes one collection or a tuple of them, and one function for all or a tuple with one for each."""
    inputs = inputs if isinstance(inputs, tuple) else (inputs,)
    return list(zip(inputs, functions if isinstance(functions, tuple) else (functions,) * len(inputs), strict=True))


@dataclass(frozen=True)
class _Step:
    """Takes Beam's `input | "Name" >> step`. In memory, a collection is its one element: a block, or a value."""

    apply: Callable[[Any], Any]

    def __rrshift__(self, name: str) -> Self:
        return self

    def __ror__(self, inputs: Any) -> Any:
        return self.apply(inputs)


def _count(kind: type, add: Any, *sides: Any) -> _Step:
    def apply(inputs: Any) -> Any:
        tally = kind()
        for block, add_block in per_input(inputs, add):
            add_block(tally, block, *sides)
        return tally

    return _Step(apply)


def _regroup(kind: type, keyed: Any, partitions: Partitions, *sides: Any) -> _Step:
    return _Step(lambda inputs: kind(item for block, by in per_input(inputs, keyed) for _, item in by(block, *sides)))


IN_MEMORY: Flow = Flow(
    Stage=lambda function, *arguments: _Step(lambda inputs: function(inputs, IN_MEMORY, *arguments)),
    Map=lambda function, *sides: _Step(lambda element: function(element, *sides)),
    Count=_count,
    Regroup=_regroup,
    Merge=lambda kind: _Step(lambda blocks: kind(item for block in blocks for item in block)),
    FlatMap=lambda function, *sides: _Step(lambda one: [item for block in function(one, *sides) for item in block]),
)
