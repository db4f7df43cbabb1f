"""Elements that hold many items, and how they are packed to travel between processes."""

import itertools
import pickle
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import zstandard

T = TypeVar("T")


class Packable:
    """An element that has its own compact form, since the local runner keeps every shuffle in memory."""

    def __len__(self) -> int:
        raise NotImplementedError

    def pack(self) -> bytes:
        raise NotImplementedError

    @classmethod
    def unpack(cls, data: bytes) -> Self:
        raise NotImplementedError


class Block(list[T], Packable):
    """Items that travel as one element."""

    @classmethod
    def of(cls, items: Iterable[T], size: int) -> Iterator[Self]:
        remaining = iter(items)
        while block := cls(itertools.islice(remaining, size)):
            yield block

    def pack(self) -> bytes:
        return zstandard.compress(pickle.dumps(self.to_plain(), pickle.HIGHEST_PROTOCOL), level=1)

    @classmethod
    def unpack(cls, data: bytes) -> Self:
        return cls(cls.from_plain(pickle.loads(zstandard.decompress(data))))

    def to_plain(self) -> list[Any]:
        """Subclasses with many items give bare tuples here, which pickle faster and without the names of classes."""
        return list(self)

    @classmethod
    def from_plain(cls, plain: list[Any]) -> Iterable[T]:
        return plain


@dataclass(frozen=True)
class PackedBlock:
    """An element that stays packed until a step needs its items. A local run's main process only passes these on."""

    kind: type[Packable]
    parts: list[bytes]  # several only for a block, which is all of them joined
    count: int  # of its items, or an estimate

    def __len__(self) -> int:
        return self.count


def packed(element: Any) -> Any:
    return PackedBlock(type(element), [element.pack()], len(element)) if isinstance(element, Packable) else element


def unpacked(element: Any) -> Any:
    if not isinstance(element, PackedBlock):
        return element
    whole: Any = element.kind.unpack(element.parts[0])
    for part in element.parts[1:]:
        whole += element.kind.unpack(part)
    return whole


def kind_of(element: Any) -> type:
    return element.kind if isinstance(element, PackedBlock) else type(element)


def is_packable(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Packable)
