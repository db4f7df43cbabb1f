"""Collections, and the little that an engine must do with them."""

import abc
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from beam_pipeline.pipeline.flow.steps import Step

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


@dataclass(frozen=True)
class Many(Generic[T_co]):
    """A collection. Given to an operation as an argument, it is a side input, and must be a `One`."""

    engine: "Engine"
    data: Any  # a PCollection, or a list


One = Many  # for a collection with one element


@dataclass(frozen=True)
class All:
    """A side input that is a list of all the elements of a collection."""

    collection: Many[Any]


class Engine(abc.ABC):
    @abc.abstractmethod
    def just(self, name: str, value: T) -> One[T]: ...

    @abc.abstractmethod
    def process(self, name: str, source: Many[Any], step: Step, sides: Sequence[Any]) -> tuple[Many[Any], ...]:
        """Returns a collection for each type that the step gives."""

    @abc.abstractmethod
    def flatten(self, sources: Sequence[Many[T]]) -> Many[T]: ...

    @abc.abstractmethod
    def group(self, pairs: Many[tuple[int, T]]) -> Many[tuple[int, list[T]]]: ...

    def spread(self, name: str, source: Many[T]) -> Many[T]:
        """Only a cluster has to move elements for other workers to get some."""
        return source

    def composite(self, name: str, inputs: Any, expand: Callable[[], Any]) -> Any:
        """Shows what `expand` applies as one transform. `inputs` and the result are a collection or a tuple of them."""
        return expand()
