"""What a model learns to predict. Each kind of target is defined here once, for writer, table and reader."""

import abc
from collections.abc import Mapping
from typing import Any, ClassVar

from beam_pipeline.format.records import Feature, Features
from beam_pipeline.format.samples import Geometry, Targets


class TargetKind(abc.ABC):
    name: ClassVar[str]  # its field in `Targets`, and its column in the files table
    column_type: ClassVar[str]  # Arrow's name for it
    batch_keys: ClassVar[Mapping[str, Feature]]  # what the reader puts into a batch

    @abc.abstractmethod
    def features(self, value: Any, ids: Mapping[str, int], geometry: Geometry) -> Features:
        """The value as a record holds it. `ids` numbers the classes. A place in the image follows `geometry`."""


class Label(TargetKind):
    ID = Feature("image/class/label", "int64")
    TEXT = Feature("image/class/text", "string")
    NONE = -1

    name = "label"
    column_type = "string"
    batch_keys: ClassVar = {"label": ID}

    def features(self, value: str | None, ids: Mapping[str, int], geometry: Geometry) -> Features:
        return {self.ID: ids[value] if value else self.NONE, self.TEXT: (value or "").encode()}


KINDS: tuple[TargetKind, ...] = (Label(),)


def target_features(targets: Targets, ids: Mapping[str, int], geometry: Geometry) -> Features:
    found = (kind.features(getattr(targets, kind.name), ids, geometry) for kind in KINDS)
    return {feature: value for features in found for feature, value in features.items()}
