"""What each transform does with a bundle of elements. A step needs no Beam, so any process can run one."""

import functools
import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from beam_pipeline.pipeline.elements import Block, opened, sealed
from beam_pipeline.pipeline.flow import Partitions
from beam_pipeline.tally import Tally


class Step:
    gathers = False  # whether a longer bundle gives less output

    def start_bundle(self) -> None:
        """Forgets the bundle before."""

    def process(self, element: Any, *sides: Any) -> Iterable[Any]:
        raise NotImplementedError

    def finish_bundle(self) -> Iterable[Any]:
        return ()


class Mapper(Step):
    def __init__(self, function: Callable[..., Any], is_flat: bool) -> None:
        self._function, self._is_flat = function, is_flat

    def process(self, element: Any, *sides: Any) -> Iterable[Any]:
        result = self._function(element, *sides)
        return result if self._is_flat else [result]


class Counter(Step):
    gathers = True

    def __init__(self, kind: type[Tally], add: Callable[..., None]) -> None:
        self._kind, self._add = kind, add

    def start_bundle(self) -> None:
        self._tally = self._kind()

    def process(self, element: Any, *sides: Any) -> Iterable[Any]:
        self._add(self._tally, element, *sides)
        return ()

    def finish_bundle(self) -> Iterable[Any]:
        return [self._tally]


class Sender(Step):
    """Gathers items by key, since small blocks cost more. It packs them, or a runner would unpack each to group it."""

    gathers = True

    def __init__(self, kind: type, keyed: Callable[..., Iterable[tuple[int, Any]]], blocks_a_key: int = 1) -> None:
        self._kind, self._keyed, self._blocks_a_key = kind, keyed, blocks_a_key

    def start_bundle(self) -> None:
        self._waiting: dict[int, Block[Any]] = defaultdict(self._kind)
        self._count = 0

    def process(self, element: Any, *sides: Any) -> Iterator[tuple[int, bytes]]:
        partitions: Partitions = sides[0]
        keys, sizes = partitions.count(self._blocks_a_key), partitions.sizes
        for number, item in self._keyed(element, *sides[1:]):
            self._waiting[number % keys].append(item)
            self._count += 1
        if self._count >= max(sizes.buffered, sizes.buffered_a_key * len(self._waiting)):
            yield from self._flush()

    def finish_bundle(self) -> Iterator[tuple[int, bytes]]:
        return self._flush()

    def _flush(self) -> Iterator[tuple[int, bytes]]:
        waiting = self._waiting
        self.start_bundle()
        return ((key, block.pack()) for key, block in waiting.items())


class Bundles:
    """A step with its side inputs, for a local run to hand out. It is pickled once, however many bundles there are."""

    def __init__(self, make_step: Callable[[], Step], sides: tuple[Any, ...], is_copy: bool = False) -> None:
        self._make_step, self._sides, self._is_copy = make_step, sides, is_copy

    def run(self, elements: list[Any]) -> list[Any]:
        """In another process, the results come back sealed."""
        step, results, keep = self._make_step(), list[Any](), sealed if self._is_copy else opened
        step.start_bundle()
        for element in elements:
            results += map(keep, step.process(opened(element), *self._sides))
        return [*results, *step.finish_bundle()]

    @functools.cached_property
    def _pickled(self) -> bytes:
        return pickle.dumps((self._make_step, self._sides))

    def __reduce__(self) -> tuple[Any, ...]:
        return _copy, (self._pickled,)


@functools.lru_cache(maxsize=8)  # the steps of one fused stage take turns
def _copy(pickled: bytes) -> Bundles:
    make_step, sides = pickle.loads(pickled)
    return Bundles(make_step, sides, is_copy=True)
