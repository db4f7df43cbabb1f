"""Fixing a dataset's classes and buckets, and placing images in them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from beam_pipeline.errors import BuildError
from beam_pipeline.format.buckets import Buckets
from beam_pipeline.format.decisions import IGNORE, MaskRule
from beam_pipeline.format.manifest import Overview
from beam_pipeline.format.samples import Geometry, ListingHashes, Placement, Sample
from beam_pipeline.imaging.geometry import kept_shares
from beam_pipeline.options.limits import Shape
from beam_pipeline.options.settings import Settings
from beam_pipeline.planning.buckets.choosing import plan_buckets
from beam_pipeline.planning.placement import Histogram, place
from beam_pipeline.planning.refusals import FileCounts
from beam_pipeline.sources.annotations.source import Surveyed
from beam_pipeline.sources.inputs.selection import Selection, matches_any
from beam_pipeline.sources.labels.folders import Reading, class_order, names_a_class
from beam_pipeline.sources.tables.table import Table, plain_class
from beam_pipeline.tally import Tally
from beam_pipeline.targets import KINDS


@dataclass(frozen=True)
class DatasetPlan:
    """What is fixed before writing. Classes and tags are in the order of their ids, and an update only adds to them."""

    classes: list[str]
    buckets: Buckets
    reading: Reading = field(default_factory=Reading)
    tags: list[str] = field(default_factory=list)
    tables: list[dict[str, Any]] = field(default_factory=list)  # as the manifest has them
    label_hashes: ListingHashes = field(default_factory=ListingHashes)  # of tables and annotations
    idle_patterns: list[str] = field(default_factory=list)  # of --include and --exclude, which match no file
    object_classes: list[str] = field(default_factory=list)
    annotations: Sequence[Surveyed] = ()
    values: list[str] = field(default_factory=list)
    kinds: list[str] = field(default_factory=list)  # the optional kinds of target that it has
    draws_classes: bool = False  # its masks come from its objects

    def mask_classes(self, stored_values: list[int]) -> list[str]:
        if self.draws_classes:
            return ["background", *self.object_classes]
        return (self.reading.decided.masks or MaskRule()).class_names(stored_values)

    def category_ids(self, split: str) -> list[int | None]:
        """Files may number the same classes differently, so a split's own file counts first, and then that of train."""
        surveys, ids = [survey for _, survey in self.annotations], dict[str, int]()
        for survey in sorted(surveys, key=lambda it: (it.split != split, it.split not in (None, "train"))):
            ids = {name: number for number, name in survey.categories.items()} | ids
        return [ids.get(name) for name in self.object_classes]


def kinds_given(settings: Settings, annotations: Sequence[Surveyed], of_records: Sequence[str]) -> list[str]:
    """`of_records` are the roles that Parquet's rows and a WebDataset's keys have fields for."""
    given = {
        *settings.roles,
        *of_records,
        *["text"] * settings.captions,
        *(it for _, survey in annotations for it in survey.gives),
    }
    if settings.draws_classes and "boxes" in given:
        given.add("segmentation")
    return [kind.name for kind in KINDS if kind.is_optional and kind.name in given]


@dataclass
class ImageCounts(Tally):
    """Images by class and by size."""

    labels: Counter[str] = field(default_factory=Counter)
    tags: set[str] = field(default_factory=set)
    object_classes: set[str] = field(default_factory=set)
    used_patterns: set[str] = field(default_factory=set)
    sizes: Counter[Shape] = field(default_factory=Counter)
    files: FileCounts = field(default_factory=FileCounts)

    def add(self, samples: list[Sample], settings: Settings) -> None:
        for sample in samples:
            if (label := sample.label) and names_a_class(sample, settings):
                self.labels[label] += sample.is_image
        if "tags" in settings.roles:
            self.tags.update(tag for sample in samples if sample.is_image for tag in sample.targets.tags)
        if settings.is_annotated:
            self.object_classes.update(*(s.targets.boxes.names for s in samples if s.is_image and s.targets.boxes))
        if unused := set(Selection.of(settings).patterns) - self.used_patterns:
            paths = [sample.path for sample in samples if not sample.is_removed]
            self.used_patterns.update(pattern for pattern in unused if matches_any(pattern, paths))
        self.sizes.update(sample.size for sample in samples if sample.is_new_image)  # all, whenever buckets are planned
        self.files.add(samples)

    def plan(
        self,
        settings: Settings,
        previous: Overview | None = None,
        reading: Reading | None = None,
        tables: Sequence[Table] = (),
        annotations: Sequence[Surveyed] = (),
    ) -> DatasetPlan:
        found = set(self.labels) if self.labels.total() else set()  # a flat folder's empty subfolders are no classes
        buckets = previous.buckets if previous else plan_buckets(Histogram.of(self.sizes), settings)
        classes, tags = (previous.classes, previous.tags) if previous else ([], [])
        reading = reading or Reading()
        archives, has_own_labels = (
            reading.archives,
            not (settings.label_pattern or (settings.table and "label" in settings.roles)),
        )
        classes = list(dict.fromkeys([*classes, *map(plain_class, archives.classes * has_own_labels)]))
        tags = tags or (tables[0].tag_columns if tables else list(archives.tag_columns))
        declared = [name for _, survey in annotations for name in survey.categories.values()]
        objects = [*(previous.object_classes if previous else ()), *declared, *class_order(self.object_classes)]
        objects = list(dict.fromkeys(objects))
        if settings.draws_classes and len(objects) >= IGNORE:
            raise BuildError(
                f"A mask holds up to 254 classes beside the background, and the annotations have {len(objects):,}. "
                "Give --segment instances."
            )
        return DatasetPlan(
            classes + class_order(found - set(classes)),
            buckets,
            reading,
            tags + class_order(self.tags - set(tags)),
            [table.to_json() for table in tables],
            sum([*(it.grid.file.hashes for it in tables), *(it.survey.hashes for it in annotations)], archives.hashes),
            [pattern for pattern in Selection.of(settings).patterns if pattern not in self.used_patterns],
            objects,
            annotations,
            list(settings.roles.get("values", ())),
            kinds_given(settings, annotations, archives.gives),
            settings.draws_classes,
        )


def placed(samples: list[Sample], buckets: Buckets, settings: Settings) -> list[Sample]:
    """Gives each new image its bucket and its geometry. One that only moves to another split has them."""
    new = [sample for sample in samples if sample.is_new_image and not sample.stored]
    sizes = np.array([sample.size for sample in new]).reshape(-1, 2)
    positions, stored = place(sizes, buckets, settings)
    crops = kept_shares(np, sizes.astype(np.float32), stored.astype(np.float32), settings)
    result = [sample for sample in samples if not sample.is_new_image or sample.stored]
    for sample, bucket, crop, size in zip(new, positions.tolist(), crops.tolist(), stored.tolist(), strict=True):
        assert sample.header
        geometry = Geometry(sample.header.orientation, tuple(crop), tuple(size))
        result.append(sample._replace(placement=Placement(sample.split, bucket, geometry)))
    return result
