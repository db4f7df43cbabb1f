"""Numbers to regress."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from beam_pipeline.tally import Smallest
from beam_pipeline.targets.batch_keys import BatchKey, Vector
from beam_pipeline.targets.features import Feature, Features
from beam_pipeline.targets.kind import ColumnType, StoredImage, TargetCounts, TargetKind
from beam_pipeline.text import counted

if TYPE_CHECKING:
    from beam_pipeline.format.manifest import Overview
    from beam_pipeline.planning.dataset import DatasetPlan


@dataclass
class ValueCounts(TargetCounts):
    present: Counter[int] = field(default_factory=Counter)  # by position, those that are not empty
    ends: Smallest[float] = field(default_factory=lambda: Smallest(1))  # by position and sign

    def add(self, kind: TargetKind, pairs: Sequence[tuple[Any, StoredImage]]) -> None:
        super().add(kind, pairs)
        for at, column in enumerate(zip(*(values for values, _ in pairs), strict=True)):
            if present := [value for value in column if value is not None]:
                self.present[at] += len(present)
                self.ends.add((at, 1), min(present))
                self.ends.add((at, -1), -max(present))

    def describe(self, splits: list[str], dataset: DatasetPlan) -> dict[str, Any]:
        return {"values": dataset.values, "value_ranges": list(map(self._range, range(len(dataset.values))))}

    def _range(self, at: int) -> dict[str, Any]:
        least, greatest = (sign * self.ends[at, sign][0] + 0.0 if self.present[at] else None for sign in (1, -1))
        return {"images": self.present[at], "least": least, "greatest": greatest}


class Values(TargetKind):
    NUMBERS = Feature("image/values", "float32")

    name = noun = "values"
    cells, counts_class = "numbers", ValueCounts
    column_type: ClassVar[ColumnType] = ["double"]

    def features(self, value: tuple[float | None, ...], ids: Mapping[str, int], image: StoredImage) -> Features:
        return {self.NUMBERS: [math.nan if number is None else number for number in value]}

    def batch_keys(self, dataset: Overview) -> Sequence[BatchKey]:
        return [Vector(self.name, self.NUMBERS, len(dataset.values))]

    def summary(self, manifest: Mapping[str, Any]) -> str:
        return counted(len(manifest["values"]), "value")
