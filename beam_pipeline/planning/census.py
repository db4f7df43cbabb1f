"""The labelled input in counts: all that is needed to fix classes and buckets."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from beam_pipeline.format.manifest import Manifest
from beam_pipeline.format.rows import PENDING, WRITTEN, Row
from beam_pipeline.imaging.encodings import estimated_bytes
from beam_pipeline.planning.buckets import plan_buckets
from beam_pipeline.planning.changes import Rejects
from beam_pipeline.planning.placement import Histogram, place
from beam_pipeline.planning.shards import Group
from beam_pipeline.settings import Settings, Shape
from beam_pipeline.sources.folders import class_order, names_a_class
from beam_pipeline.tally import Tally


@dataclass(frozen=True)
class Frame:
    """What a trained model relies on."""

    classes: list[str]
    buckets: list[Shape]


@dataclass
class Census(Tally):
    labels: Counter[str] = field(default_factory=Counter)
    sizes: Counter[Shape] = field(default_factory=Counter)
    train_sizes: Counter[Shape] = field(default_factory=Counter)
    rejects: Rejects = field(default_factory=Rejects)

    def add(self, rows: list[Row], settings: Settings) -> None:
        for row in rows:
            if row.label and names_a_class(row, settings):
                self.labels[row.label] += row.is_image
        self.sizes.update(row.size for row in rows if row.is_image)
        self.train_sizes.update(row.size for row in rows if row.is_image and row.split == "train")
        self.rejects.add(rows)

    def frame(self, settings: Settings, previous: Manifest | None = None) -> Frame:
        found = set(self.labels) if self.labels.total() else set()  # a flat folder's empty subfolders are no classes
        if previous:
            return Frame(previous.classes + class_order(found - set(previous.classes)), previous.buckets)
        in_train = Histogram.of({size: self.train_sizes[size] for size in self.sizes}).counts
        return Frame(class_order(found), plan_buckets(Histogram.of(self.sizes), settings, in_train))


def placed(rows: list[Row], buckets: Sequence[Shape], settings: Settings) -> list[Row]:
    """Gives each new image its bucket and its stored size."""
    new = [row for row in rows if row.status == PENDING]
    bucket, stored = place([row.size for row in new], buckets, settings)
    return [row for row in rows if row.status != PENDING] + [
        row._replace(bucket=position, stored_height=height, stored_width=width)
        for row, position, (height, width) in zip(new, bucket.tolist(), stored.tolist(), strict=True)
    ]


@dataclass
class Load(Tally):
    """The images to write, and those that the old shards keep."""

    images: Counter[Group] = field(default_factory=Counter)
    bytes: Counter[Group] = field(default_factory=Counter)
    staying: Counter[str] = field(default_factory=Counter)

    def add(self, rows: list[Row], settings: Settings) -> None:
        for row in rows:
            if row.status == PENDING:
                assert row.split is not None and row.bucket is not None
                self.images[row.split, row.bucket] += 1
                self.bytes[row.split, row.bucket] += estimated_bytes(row, settings)
            elif row.status == WRITTEN and row.shard:
                self.staying[row.shard] += 1
