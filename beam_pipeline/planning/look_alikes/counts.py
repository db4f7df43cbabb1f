"""The look-alikes of a finished dataset, and its smallest and blank images, in counts and examples."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from beam_pipeline.format.samples import Sample, Stored
from beam_pipeline.imaging.looks import twins
from beam_pipeline.options.limits import Shape
from beam_pipeline.options.split_names import split_order
from beam_pipeline.planning.duplicates import grouped
from beam_pipeline.tally import Smallest, Tally

_GROUPS_SHOWN, _MEMBERS_SHOWN = 12, 6


class Shown(NamedTuple):
    """An image for the report."""

    path: str
    split: str | None
    label: str | None
    size: Shape  # of its source
    stored: Stored | None

    @classmethod
    def of(cls, sample: Sample) -> "Shown":
        return cls(sample.path, sample.split, sample.label, sample.size, sample.stored)


class Verdict(NamedTuple):
    """On one group. The worst sorts first."""

    is_in_one_split: bool
    has_one_label: bool
    negated_count: int
    name: str

    @classmethod
    def of(cls, images: Sequence[Sample]) -> "Verdict":
        """An image without a label contradicts none."""
        labels = {(it.label, it.targets.tags) for it in images if it.label or it.targets.tags}
        return cls(len({it.split for it in images}) < 2, len(labels) < 2, -len(images), min(it.path for it in images))


def groups_in(samples: Iterable[Sample]) -> list[list[Sample]]:
    """Each is sorted by split, and then has the largest image first."""
    members = (sample for sample in samples if sample.look_group)
    ordered = sorted(members, key=lambda it: (split_order(it.split or ""), -math.prod(it.size), it.path))
    return [group for group in grouped(ordered, lambda sample: sample.look_group) if len(group) > 1]


@dataclass
class LookAlikeCounts(Tally):
    totals: Counter[str] = field(default_factory=Counter)
    twin_in_train: Counter[str | None] = field(default_factory=Counter)  # images by split
    extra: Counter[str | None] = field(default_factory=Counter)  # by split: all but one image of each group in it
    examples: Smallest[tuple[Verdict, list[Shown]]] = field(default_factory=lambda: Smallest(_GROUPS_SHOWN))

    def add(self, samples: list[Sample]) -> None:
        """`samples` has all of each group that it has any of."""
        for group in groups_in(sample for sample in samples if sample.is_image):
            verdict, leaks = Verdict.of(group), {}
            if not verdict.is_in_one_split:
                hashes = [sample.look.look_hash or b"" for sample in group if sample.look]
                leaks = twins.twins_among(hashes, np.array([sample.split == "train" for sample in group]))
            self.twin_in_train.update(group[at].split for at in leaks)
            self.totals.update(groups=1, images=len(group))
            self.extra.update(other.split for one, other in itertools.pairwise(group) if one.split == other.split)
            example = verdict, _to_show(group, next(iter(leaks.items()), ())[::-1])
            self.examples.add(None, example)
            for kind, is_fine in (("across_splits", verdict.is_in_one_split), ("across_labels", verdict.has_one_label)):
                self.totals[kind] += not is_fine
                if not is_fine and len({sample.sha256 for sample in group}) > 1:  # else it is reported as a duplicate
                    self.examples.add(kind, example)

    def shown(self) -> list[tuple[Verdict, list[Shown]]]:
        """Some with different labels are among them, however many groups leak."""
        return sorted(dict(self.examples[None] + self.examples["across_labels"][: _GROUPS_SHOWN // 2]).items())

    def describe(self, splits: Sequence[str]) -> dict[str, Any]:
        """As the manifest has it."""
        counts = {key: self.totals[key] for key in ("groups", "images", "across_splits", "across_labels")}
        others = [split for split in splits if split != "train" and "train" in splits]
        return counts | {"twin_in_train": {split: self.twin_in_train[split] for split in others}}


def _to_show(group: list[Sample], leak: Sequence[int]) -> list[Shown]:
    """Twins in train and another split come first, and then one of each split and label."""
    kinds = grouped(group, lambda sample: (sample.split, sample.label, sample.targets.tags))
    chosen = [*(group[at] for at in leak), *(kind[0] for kind in kinds), *group[:_MEMBERS_SHOWN]]
    return list({sample.path: Shown.of(sample) for sample in chosen}.values())[:_MEMBERS_SHOWN]
