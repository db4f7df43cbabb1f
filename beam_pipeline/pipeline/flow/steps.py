"""What each operation does with a bundle of elements. A step needs no Beam, so any process can run one."""

import copy
import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from beam_pipeline.pipeline.flow.blocks import Block, PackedBlock, is_packable, kind_of, unpacked
from beam_pipeline.pipeline.sizes import Partitions
from beam_pipeline.tally import Tally

_PACKED_BYTES = 40  # about, for a sample


class Step:
    takes: Any = object  # the type of its input's elements
    gives: tuple[Any, ...]  # that of each output's

    # These tell a local run where to run it.
    is_light = False  # it is not worth sending to another process
    needs_tensorflow = False
    gathers = False  # a longer bundle gives less output

    def start_bundle(self) -> None:
        """Forgets the bundle before."""

    def process(self, element: Any, *sides: Any) -> Iterable[Any]:
        raise NotImplementedError

    def finish_bundle(self) -> Iterable[Any]:
        return ()

    def run(self, bundle: Iterable[Any], sides: Iterable[Any]) -> Iterator[Any]:
        own = copy.copy(self)  # other threads may be running other bundles
        own.start_bundle()
        for element in bundle:
            yield from own.process(element, *sides)
        yield from own.finish_bundle()

    def output_of(self, result: Any) -> int:
        """A position in `gives`."""
        return self.gives.index(kind_of(result)) if len(self.gives) > 1 else 0


class Mapper(Step):
    def __init__(
        self, function: Callable[..., Any], takes: Any, gives: tuple[Any, ...], is_flat: bool, needs_tensorflow: bool
    ) -> None:
        self._function, self._is_flat = function, is_flat
        self.takes, self.gives, self.needs_tensorflow = takes, gives, needs_tensorflow
        self.is_light = not (is_flat or needs_tensorflow or is_packable(takes))  # from one small value to another

    def process(self, element: Any, *sides: Any) -> Iterable[Any]:
        result = self._function(unpacked(element), *map(_unpacked_side, sides))
        return result if self._is_flat else [result]


def _unpacked_side(side: Any) -> Any:
    return list(map(unpacked, side)) if type(side) is list else side  # that of an `All`


class Passer(Step):
    is_light = True

    def __init__(self, kind: type) -> None:
        self.gives = (kind,)

    def process(self, element: Any, *sides: Any) -> Iterable[Any]:
        return [element]


class Tallier(Step):
    """Gives one tally for each bundle, all under one key."""

    gathers = True

    def __init__(self, kind: type[Tally], add: Callable[..., None]) -> None:
        self._kind, self._add, self.gives = kind, add, (tuple[int, kind],)  # type: ignore[valid-type]

    def start_bundle(self) -> None:
        self._tally = self._kind()

    def process(self, element: Any, *sides: Any) -> Iterable[Any]:
        self._add(self._tally, unpacked(element), *sides)
        return ()

    def finish_bundle(self) -> Iterable[Any]:
        return [(0, self._tally)]


class Totaller(Step):
    is_light = True

    def __init__(self, kind: type[Tally]) -> None:
        self._kind, self.gives = kind, (kind,)

    def process(self, element: Any, *sides: Any) -> Iterable[Any]:
        _, tallies = element
        return [functools.reduce(self._kind.update, tallies, self._kind())]


class Sender(Step):
    """Gathers items by key, since small blocks cost more. It packs them, or a runner would unpack each to group it."""

    gives, gathers = (tuple[int, bytes],), True

    def __init__(self, kind: type, keyed: Callable[..., Iterable[tuple[int, Any]]], blocks_per_key: int = 1) -> None:
        self._kind, self._keyed, self._blocks_per_key = kind, keyed, blocks_per_key

    def start_bundle(self) -> None:
        self._waiting: dict[int, Block[Any]] = defaultdict(self._kind)
        self._count = 0

    def process(self, element: Any, *sides: Any) -> Iterator[tuple[int, bytes]]:
        partitions: Partitions = sides[0]
        keys, sizes = partitions.count(self._blocks_per_key), partitions.sizes
        for number, item in self._keyed(unpacked(element), *sides[1:]):
            self._waiting[number % keys].append(item)
            self._count += 1
        if self._count >= max(sizes.buffered, sizes.buffered_per_key * len(self._waiting)):
            yield from self._flush()

    def finish_bundle(self) -> Iterator[tuple[int, bytes]]:
        return self._flush()

    def _flush(self) -> Iterator[tuple[int, bytes]]:
        waiting = self._waiting
        self.start_bundle()
        return ((key, block.pack()) for key, block in waiting.items())


class Receiver(Step):
    """Makes one block of all that was sent under a key."""

    is_light = True

    def __init__(self, kind: type[Block[Any]]) -> None:
        self._kind, self.gives = kind, (kind,)

    def process(self, element: Any, *sides: Any) -> Iterable[Any]:
        _, sent = element
        parts = list(sent)
        return [PackedBlock(self._kind, parts, sum(map(len, parts)) // _PACKED_BYTES)]
