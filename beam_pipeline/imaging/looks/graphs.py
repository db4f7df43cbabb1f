"""Connected parts and shortest ways, in a graph that is given by its edges."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

N = TypeVar("N", bound=Hashable)


def roots(count: int, first: NDArray[Any], second: NDArray[Any]) -> NDArray[np.intp]:
    """For each node from 0 to `count`, the least one that it is connected to."""
    parents = np.arange(count)
    while (apart := parents[first] != parents[second]).any():
        first, second = parents[first[apart]], parents[second[apart]]
        np.minimum.at(parents, np.maximum(first, second), np.minimum(first, second))
        while not np.array_equal(parents, higher := parents[parents]):
            parents = higher
    return parents


def neighbours(edges: Iterable[tuple[N, N]]) -> dict[N, list[N]]:
    found = defaultdict(list)
    for one, other in edges:
        found[one].append(other)
        found[other].append(one)
    return dict(found)


class Reached(NamedTuple):
    start: Any
    steps: int


def walk(graph: Mapping[N, list[N]], starts: Iterable[N]) -> dict[N, Reached]:
    """Every node that can be reached, the nearest first. Of starts that are equally near, the earlier counts."""
    reached = {start: Reached(start, 0) for start in starts}
    for node in (waiting := list(reached)):
        for other in graph.get(node, ()):
            if other not in reached:
                reached[other] = Reached(reached[node].start, reached[node].steps + 1)
                waiting.append(other)
    return reached


def parts(graph: Mapping[N, list[N]], nodes: Iterable[N]) -> list[dict[N, Reached]]:
    """The connected parts that hold these nodes, each as walked from its first."""
    found: list[dict[N, Reached]] = []
    seen: set[N] = set()
    for node in nodes:
        if node not in seen:
            found.append(walk(graph, [node]))
            seen.update(found[-1])
    return found
