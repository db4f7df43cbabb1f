"""The types of the graph's edges. A large collection holds blocks, whose type says which parts their samples have."""

import itertools
import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar

from beam_pipeline.format.manifest import ShardEntry
from beam_pipeline.format.samples import (
    Change,
    Digests,
    Geometry,
    Given,
    Header,
    LeftOut,
    Placement,
    Sample,
    Source,
    Stored,
    Targets,
)
from beam_pipeline.pipeline.flow import Many
from beam_pipeline.pipeline.flow.blocks import Block, Packable
from beam_pipeline.planning.duplicates import Copy
from beam_pipeline.planning.shards import Edit, OldShard
from beam_pipeline.sources.annotations.source import Annotation
from beam_pipeline.sources.tables.table import Row

B = TypeVar("B", bound="Block[Any]")
_PARTS = Geometry, Source, Header, Digests, Targets, Stored, LeftOut, Change, Given
_make: Any = tuple.__new__  # a named tuple's own constructor takes twice as long


class Samples(Block[Sample]):
    """Packed as a column for each part, which is faster and smaller than row by row."""

    def to_plain(self) -> list[Any]:
        if not self:
            return [()] * (2 + len(_PARTS))
        source, header, digests, targets, placement, *rest = zip(*self, strict=True)
        split, bucket, geometry = zip(*placement, strict=True)
        columns = geometry, source, header, digests, targets, *rest
        return [split, bucket, *([part and tuple(part) for part in column] for column in columns)]

    @classmethod
    def from_plain(cls, plain: list[Any]) -> Iterator[Sample]:
        split, bucket, *columns = plain
        geometry, *parts = ([p and _make(kind, p) for p in ps] for kind, ps in zip(_PARTS, columns, strict=True))
        placement = [_make(Placement, values) for values in zip(split, bucket, geometry, strict=True)]
        return (_make(Sample, values) for values in zip(*parts[:4], placement, *parts[4:], strict=True))


class Listed(Samples):
    """Each has its source."""


class Inspected(Listed):
    """Each also has its change, and a file has a header or is left out. An unchanged one has all that it had before."""


class Labelled(Inspected):
    """Each also has its targets, and its split unless --split is to choose one."""


class Placed(Labelled):
    """Each image also has its whole placement: split, bucket and geometry."""


class Finished(Placed):
    """Each image is also stored."""


NewAndRest = tuple[Many[Labelled], Many[Labelled]]  # the images that need a record, and all other samples


class Rows(Block[Row]):
    """Of users' tables."""

    def to_plain(self) -> list[Any]:
        *columns, given = list(zip(*self, strict=True)) or [()] * len(Row._fields)
        return [*columns, *zip(*given, strict=True)]

    @classmethod
    def from_plain(cls, plain: list[Any]) -> Iterator[Row]:
        own = len(Row._fields) - 1
        given = map(_make, itertools.repeat(Given), zip(*plain[own:], strict=True))
        return map(_make, itertools.repeat(Row), zip(*plain[:own], given, strict=True))


class Annotations(Block[Annotation]):
    """Of COCO, Pascal VOC, YOLO and folders of masks."""


class _SamplesAnd(Block[Any], Generic[B]):
    """Samples and the items of another kind of block, as they meet in a shuffle."""

    others: type[B]

    def apart(self) -> tuple[Inspected, B]:
        others = self.others([item for item in self if type(item) is not Sample])
        return Inspected([item for item in self if type(item) is Sample]), others

    def to_plain(self) -> list[Any]:
        return [block.to_plain() for block in self.apart()]

    @classmethod
    def from_plain(cls, plain: list[Any]) -> Iterator[Any]:
        return itertools.chain(Samples.from_plain(plain[0]), cls.others.from_plain(plain[1]))


class SamplesAndRows(_SamplesAnd[Rows]):
    others = Rows


class SamplesAndAnnotations(_SamplesAnd[Annotations]):
    others = Annotations


class Copies(Block[Copy]):
    def to_plain(self) -> list[Any]:
        return list(map(tuple, self))

    @classmethod
    def from_plain(cls, plain: list[Any]) -> Iterator[Copy]:
        return (_make(Copy, values) for values in plain)


class ShardNotes(Block[OldShard | Edit]):
    """The previous version's shards and the edits to them, as they meet in a shuffle."""


class OldShards(Block[OldShard]):
    """The previous version's shards."""


class ShardEntries(Block[ShardEntry]):
    """Shards of the new version."""


@dataclass(frozen=True)
class ShardTask(Packable):
    """The work of one writer: the images of one split and bucket for a new shard, or an old shard to write again."""

    samples: Placed
    old: OldShard | None = None

    def __len__(self) -> int:
        return len(self.samples)

    def pack(self) -> bytes:
        return pickle.dumps((self.samples.pack(), self.old))

    @classmethod
    def unpack(cls, data: bytes) -> Self:
        samples, old = pickle.loads(data)
        return cls(Placed.unpack(samples), old)


def no_files(run: object) -> Inspected:
    """A count gives a tally only if it has a block, so a stage adds this one."""
    return Inspected()
