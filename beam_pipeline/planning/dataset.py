"""Fixing a dataset's classes and buckets, and placing images in them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from beam_pipeline.format.manifest import Overview
from beam_pipeline.format.samples import Geometry, Placement, Sample
from beam_pipeline.imaging.geometry import kept_shares
from beam_pipeline.planning.buckets import plan_buckets
from beam_pipeline.planning.placement import Histogram, place
from beam_pipeline.planning.refusals import FileCounts
from beam_pipeline.settings import Settings, Shape
from beam_pipeline.sources.folders import class_order, names_a_class
from beam_pipeline.tally import Tally


@dataclass(frozen=True)
class DatasetPlan:
    """The classes in the order of their ids, the buckets, and what the top folders are. An update only adds classes."""

    classes: list[str]
    buckets: list[Shape]
    layout: str = "classes"


@dataclass
class ImageCounts(Tally):
    """Images by class and by size."""

    labels: Counter[str] = field(default_factory=Counter)
    sizes: Counter[Shape] = field(default_factory=Counter)
    train_sizes: Counter[Shape] = field(default_factory=Counter)
    files: FileCounts = field(default_factory=FileCounts)

    def add(self, samples: list[Sample], settings: Settings) -> None:
        for sample in samples:
            if (label := sample.label) and names_a_class(sample, settings):
                self.labels[label] += sample.is_image
        new = [sample for sample in samples if sample.is_new_image]  # all, whenever buckets are planned
        self.sizes.update(sample.size for sample in new)
        self.train_sizes.update(sample.size for sample in new if sample.split == "train")
        self.files.add(samples)

    def plan(self, settings: Settings, previous: Overview | None = None, layout: str = "classes") -> DatasetPlan:
        found = set(self.labels) if self.labels.total() else set()  # a flat folder's empty subfolders are no classes
        if previous:
            return DatasetPlan(previous.classes + class_order(found - set(previous.classes)), previous.buckets, layout)
        histogram = Histogram.of(self.sizes)
        buckets = plan_buckets(histogram, settings, histogram.counted_in(self.train_sizes))
        return DatasetPlan(class_order(found), buckets, layout)


def placed(samples: list[Sample], buckets: Sequence[Shape], settings: Settings) -> list[Sample]:
    """Gives each new image its bucket and its geometry."""
    new = [sample for sample in samples if sample.is_new_image]
    sizes = np.array([sample.size for sample in new]).reshape(-1, 2)
    positions, stored = place(sizes, buckets, settings)
    crops = kept_shares(np, sizes.astype(np.float32), stored.astype(np.float32), settings)
    result = [sample for sample in samples if not sample.is_new_image]
    for sample, bucket, crop, size in zip(new, positions.tolist(), crops.tolist(), stored.tolist(), strict=True):
        assert sample.header
        geometry = Geometry(sample.header.orientation, tuple(crop), tuple(size))
        result.append(sample._replace(placement=Placement(sample.split, bucket, geometry)))
    return result
