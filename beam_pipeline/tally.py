"""Counts that are taken in parts, on any worker, and add up to the same whole in any order."""

import bisect
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar

T = TypeVar("T")


class Smallest(Generic[T]):
    """For each key, the first few values in sorted order."""

    def __init__(self, limit: int = 3) -> None:
        self._limit = limit
        self._values: dict[Hashable, list[Any]] = {}

    def add(self, key: Hashable, value: T) -> None:
        values = self._values.setdefault(key, [])
        if len(values) < self._limit or value < values[-1]:
            bisect.insort(values, value)
            del values[self._limit :]

    def update(self, other: "Smallest[T]") -> None:
        for key, values in other._values.items():
            for value in values:
                self.add(key, value)

    def __getitem__(self, key: Hashable) -> list[T]:
        return self._values.get(key, [])


@dataclass
class Tally:
    """A dataclass whose fields are Counters, sets, or anything else with such an `update`."""

    def update(self, other: Self) -> Self:
        for name, value in vars(other).items():
            getattr(self, name).update(value)
        return self
