"""The finished samples in counts and examples: all that the manifest and the report say of them."""

import itertools
import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from beam_pipeline.format.reasons import UNMATCHED
from beam_pipeline.format.samples import Sample, listing_hash
from beam_pipeline.options.limits import Shape
from beam_pipeline.options.split_names import split_order
from beam_pipeline.planning.dataset import DatasetPlan
from beam_pipeline.planning.duplicates import OTHER_ANNOTATIONS, Copy
from beam_pipeline.planning.look_alikes.counts import LookAlikeCounts
from beam_pipeline.planning.look_alikes.settling import OTHER_LABELS
from beam_pipeline.planning.poor_images import PoorImages
from beam_pipeline.planning.refusals import FileCounts
from beam_pipeline.planning.statistics import Moments, moments
from beam_pipeline.planning.target_counts import AllTargetCounts
from beam_pipeline.sources.inputs.companions import NAMED_AS_A_MASK
from beam_pipeline.tally import Smallest, Tally

EXAMPLES = 20
_COPIES_SHOWN = 4
_NARROW = 0.26  # of its range: 14 bits in 16, or fewer


@dataclass
class PixelSums(Tally):
    """Keyed by whether the images are in `train`, and by position: the pixel count, then the samples' sums."""

    totals: Counter[tuple[bool, int]] = field(default_factory=Counter)

    def add(self, samples: list[Sample]) -> None:
        for is_train in (True, False):
            table = [
                (math.prod(sample.geometry.size), *sample.stored.sums)
                for sample in samples
                if sample.stored and (sample.split == "train") == is_train
            ]
            for position, column in enumerate(zip(*table, strict=True)):
                self.totals[is_train, position] += sum(column)

    def vector(self, is_train: bool, channels: int) -> list[int]:
        return [self.totals[is_train, position] for position in range(1 + 2 * channels)]

    def moments(self, channels: int) -> Moments:
        """Of `train` or, in a dataset that has none, of all images."""
        totals = np.array(self.vector(self.totals[True, 0] > 0, channels), np.float64)
        return Moments(*(values.tolist() for values in moments(np, totals)))


@dataclass
class Summary(Tally):
    files: FileCounts = field(default_factory=FileCounts)
    pixels: PixelSums = field(default_factory=PixelSums)
    targets: AllTargetCounts = field(default_factory=AllTargetCounts)
    look_alikes: LookAlikeCounts = field(default_factory=LookAlikeCounts)
    poor: PoorImages = field(default_factory=PoorImages)
    sizes: Counter[Shape] = field(default_factory=Counter)
    classes: Counter[tuple[str | None, str | None]] = field(default_factory=Counter)  # by split and label
    train_classes: Counter[tuple[int | None, str | None]] = field(default_factory=Counter)  # by bucket and label
    narrow_ends: Smallest[float] = field(default_factory=lambda: Smallest(1))
    reasons: Counter[str] = field(default_factory=Counter)
    repairs: Counter[str] = field(default_factory=Counter)
    changes: Counter[str] = field(default_factory=Counter)
    duplicates: Counter[str] = field(default_factory=Counter)
    totals: Counter[str] = field(default_factory=Counter)
    examples: Smallest[tuple[str, str]] = field(default_factory=lambda: Smallest(EXAMPLES))  # paths, with a detail
    copies: Smallest[tuple[int, list[Copy]]] = field(default_factory=lambda: Smallest(EXAMPLES))

    def add(self, samples: list[Sample]) -> None:
        self.files.add(samples)
        self.pixels.add(samples)
        self.targets.add(images := [sample for sample in samples if sample.is_image])
        self.poor.add(images)
        present = [sample for sample in samples if not sample.is_removed and sample.status != UNMATCHED]
        self.totals["listing"] += sum(listing_hash(sample.source) for sample in present)
        for sample in samples:
            if sample.is_image:
                self._add_image(sample)
                continue
            if sample.change and sample.change.shard:  # it was in the previous version, and is not in this one
                self._note(self.changes, "removed", sample)
            if sample.left_out:
                self._note(self.reasons, sample.left_out.reason, sample)
            if sample.detail == NAMED_AS_A_MASK:
                self._note(self.totals, NAMED_AS_A_MASK, sample)
            if sample.reason == "duplicate" and (sample.detail or "").endswith(OTHER_ANNOTATIONS):
                self._note(self.totals, OTHER_ANNOTATIONS, sample)
            if sample.reason == "look_alike" and (sample.detail or "").endswith(OTHER_LABELS):
                self._note(self.totals, OTHER_LABELS, sample)

    def add_all_but_images(self, samples: list[Sample]) -> None:
        self.add([sample for sample in samples if not sample.is_image])

    def _add_image(self, sample: Sample) -> None:
        assert sample.header
        self.sizes[sample.size] += 1
        self.classes[sample.split, sample.label] += 1
        self.totals["non_srgb"] += sample.header.non_srgb
        if sample.split == "train":
            self.train_classes[sample.placement.bucket, sample.label] += 1
        if sample.stored and sample.stored.levels:
            least, greatest, share = sample.stored.levels
            self.totals["deep"] += 1
            if share <= _NARROW:
                self.totals["narrow"] += 1
                self.narrow_ends.add("least", least)
                self.narrow_ends.add("greatest", -greatest)
        for repair in sample.header.repairs:
            self._note(self.repairs, repair, sample)
        if sample.change:
            self._note(self.changes, "changed" if sample.is_moved else sample.change.kind, sample)
        if sample.targets.unlisted:
            self._note(self.totals, "unlisted", sample)

    @property
    def without_row(self) -> int:
        """Images that no table or annotation names, left out or not."""
        return self.reasons["unlisted"] + self.totals["unlisted"]

    def splits(self) -> list[str]:
        return sorted({split for split, _ in self.classes if split}, key=split_order)

    def split_counts(self) -> dict[str, int]:
        return {name: sum(n for (split, _), n in self.classes.items() if split == name) for name in self.splits()}

    def described_look_alikes(self, dataset: DatasetPlan) -> dict[str, Any] | None:
        return self.look_alikes.describe(self.splits()) if dataset.reading.seeks_look_alikes else None

    def class_counts(self, names: list[str]) -> dict[str, list[int]]:
        return {split: [self.classes[split, name] for name in names] for split in self.splits()}

    def narrow_range(self) -> tuple[float, float]:
        """The least and greatest value in the deep images that use little of their range."""
        return self.narrow_ends["least"][0], -self.narrow_ends["greatest"][0]

    def _note(self, counter: Counter[str], key: str, sample: Sample) -> None:
        counter[key] += 1
        self.examples.add(key, (sample.path, sample.detail or ""))

    def add_groups(self, members: list[Copy]) -> None:
        """`members` holds every split of each group that it holds at all."""
        for group, splits in Counter(member.path for member in set(members)).items():
            if splits > 1:
                self.duplicates["groups_across_splits"] += 1
                self.examples.add("groups_across_splits", (group, ""))

    def add_copies(self, copies: list[Copy]) -> None:
        """`copies` holds every written file of each digest that it holds at all."""
        for _, members in itertools.groupby(sorted(copies, key=lambda copy: copy[:2]), lambda copy: copy.digest):
            if len(group := list(members)) == 1:
                continue
            kinds = {
                "across_splits": len({copy.split for copy in group}) > 1,
                "across_classes": len({copy.label for copy in group}) > 1,
                "across_annotations": len({copy.annotations for copy in group}) > 1,
            }
            found = [kind for kind, applies in kinds.items() if applies] or ["harmless"]
            self.duplicates.update(["groups", *found])
            self.duplicates["extra_copies"] += len(group) - 1
            one_of_each = list({(copy.split, copy.label, copy.annotations): copy for copy in reversed(group)}.values())
            shown = sorted((one_of_each if len(one_of_each) > 1 else group)[:_COPIES_SHOWN])
            for kind in found:
                self.copies.add(kind, (-len(group), shown))
