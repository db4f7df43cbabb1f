"""Any number of classes for an image."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from beam_pipeline.targets.batch_keys import BatchKey, MultiHot
from beam_pipeline.targets.features import Feature, Features
from beam_pipeline.targets.kind import ColumnType, StoredImage, TargetCounts, TargetKind
from beam_pipeline.text import counted

if TYPE_CHECKING:
    from beam_pipeline.format.manifest import Overview
    from beam_pipeline.planning.dataset import DatasetPlan


@dataclass
class TagCounts(TargetCounts):
    tags: Counter[tuple[str | None, str]] = field(default_factory=Counter)  # by split and tag

    def add(self, kind: TargetKind, pairs: Sequence[tuple[Any, StoredImage]]) -> None:
        super().add(kind, pairs)
        self.tags.update([(image.split, tag) for tags, image in pairs for tag in tags])

    def describe(self, splits: list[str], dataset: DatasetPlan) -> dict[str, Any]:
        tags = dataset.tags
        return {"tags": tags, "tag_counts": {split: [self.tags[split, it] for it in tags] for split in splits if tags}}


class Tags(TargetKind):
    IDS = Feature("image/tags/label", "int64")
    TEXTS = Feature("image/tags/text", "string")

    name = noun = names_key = "tags"
    cells, counts_class = "names", TagCounts
    column_type: ClassVar[ColumnType] = ["string"]

    def features(self, value: tuple[str, ...], ids: Mapping[str, int], image: StoredImage) -> Features:
        return {self.IDS: [ids[tag] for tag in value], self.TEXTS: [tag.encode() for tag in value]}

    def batch_keys(self, dataset: Overview) -> Sequence[BatchKey]:
        return [MultiHot(self.name, self.IDS, len(dataset.tags))]

    def names_in(self, value: tuple[str, ...]) -> Iterable[str]:
        return value

    def summary(self, manifest: Mapping[str, Any]) -> str:
        return counted(len(manifest["tags"]), "tag")
