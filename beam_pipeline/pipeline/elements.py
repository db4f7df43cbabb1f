"""The types of the graph's edges. A large collection holds blocks, whose type says which parts their samples have."""

import itertools
import pickle
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar

from beam_pipeline.format.manifest import ShardEntry
from beam_pipeline.format.samples import PARTS, Geometry, Placement, RawLabels, Sample
from beam_pipeline.imaging.looks.linking import Keys
from beam_pipeline.pipeline.flow import Many
from beam_pipeline.pipeline.flow.blocks import Block, Packable
from beam_pipeline.planning.duplicates import Copy
from beam_pipeline.planning.shards import Edit, OldShard
from beam_pipeline.sources.annotations.source import Annotation
from beam_pipeline.sources.tables.table import Row
from beam_pipeline.targets import Targets

B = TypeVar("B", bound="Block[Any]")
R = TypeVar("R", bound=tuple[Any, ...])
_make: Any = tuple.__new__  # a named tuple's own constructor takes twice as long


class Samples(Block[Sample]):
    """Packed as a column for each part, which is faster and smaller than row by row."""

    def to_plain(self) -> list[Any]:
        columns = _columns(self, Sample)
        placement, raw = _columns(columns.pop("placement"), Placement), columns.pop("raw")
        plain = {name: _bare(column) for name, column in columns.items()}
        plain["placement"] = [placement["split"], placement["bucket"], _bare(placement["geometry"])]
        plain["raw"] = [part and tuple(part._replace(targets=tuple(part.targets))) for part in raw]
        return [plain[name] for name in PARTS]  # a block may be small, so without the names

    @classmethod
    def from_plain(cls, plain: list[Any]) -> Iterator[Sample]:
        columns = dict(zip(PARTS, plain, strict=True))
        split, bucket, geometry = columns.pop("placement")
        columns["placement"] = zip(split, bucket, _named(geometry, Geometry), strict=True)
        parts = {name: _named(columns[name], kind) for name, kind in PARTS.items()}
        parts["raw"] = [part and part._replace(targets=_make(Targets, part.targets)) for part in parts["raw"]]
        return (_make(Sample, values) for values in zip(*parts.values(), strict=True))


def _columns(rows: Iterable[Any], kind: Any) -> dict[str, Any]:
    """From named tuples to a column for each field."""
    return dict(zip(kind._fields, list(zip(*rows, strict=True)) or [()] * len(kind._fields), strict=True))


def _rows(columns: dict[str, Any], kind: Any) -> Iterator[Any]:
    return map(_make, itertools.repeat(kind), zip(*map(columns.__getitem__, kind._fields), strict=True))


def _bare(column: Iterable[Any]) -> list[Any]:
    return [part and tuple(part) for part in column]


def _named(column: Iterable[Any], kind: type) -> list[Any]:
    return [part and _make(kind, part) for part in column]


class Listed(Samples):
    """Each has its source."""


class Inspected(Listed):
    """Each also has its change, and a file has a header or is left out. An unchanged one has all that it had before."""


class Labelled(Inspected):
    """Each also has its targets, and its split unless --split is to choose one."""


class Hashed(Labelled):
    """Each image that can be decoded also has its look-alike hash."""


class Placed(Labelled):
    """Each image also has its whole placement: split, bucket and geometry."""


class Finished(Placed):
    """Each image is also stored."""


NewAndRest = tuple[Many[Labelled], Many[Labelled]]  # the images that need a record, and all other samples


class Rows(Block[Row]):
    """Of users' tables."""

    def to_plain(self) -> list[Any]:
        rows = _columns(self, Row)
        raw = _columns(rows.pop("raw"), RawLabels)
        return [rows, raw, _columns(raw.pop("targets"), Targets)]

    @classmethod
    def from_plain(cls, plain: list[Any]) -> Iterator[Row]:
        rows, raw, targets = plain
        return _rows(rows | {"raw": _rows(raw | {"targets": _rows(targets, Targets)}, RawLabels)}, Row)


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


class _Records(Block[R]):
    """Named tuples of plain values."""

    record: type[R]

    def to_plain(self) -> list[Any]:
        return list(map(tuple, self))

    @classmethod
    def from_plain(cls, plain: list[Any]) -> Iterator[R]:
        return (_make(cls.record, values) for values in plain)


class Copies(_Records[Copy]):
    record = Copy


class SamplesAndCopies(_SamplesAnd[Copies]):
    others = Copies


class KeyBlock(_Records[Keys]):
    """The short keys of look-alike hashes."""

    record = Keys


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
