"""An image's one class."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from beam_pipeline.targets.batch_keys import BatchKey, Scalar
from beam_pipeline.targets.features import Feature, Features
from beam_pipeline.targets.kind import StoredImage, TargetKind

if TYPE_CHECKING:
    from beam_pipeline.format.manifest import Overview


class Label(TargetKind):
    ID = Feature("image/class/label", "int64")
    TEXT = Feature("image/class/text", "string")
    NONE = -1

    name, noun = "label", "a class"
    cells, column_type, names_key = "name", "string", "classes"
    is_optional = False

    def features(self, value: str | None, ids: Mapping[str, int], image: StoredImage) -> Features:
        return {self.ID: ids[value] if value else self.NONE, self.TEXT: (value or "").encode()}

    def batch_keys(self, dataset: Overview) -> Sequence[BatchKey]:
        return [Scalar(self.name, self.ID, self.NONE)]

    def is_in(self, dataset: Overview) -> bool:
        return True

    def names_in(self, value: str) -> Iterable[str]:
        return [value]
