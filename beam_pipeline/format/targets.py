"""What a model learns to predict. Each kind of target is defined here once, for writer, table and reader."""

import abc
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

from beam_pipeline.format.features import Feature, Features
from beam_pipeline.format.placement import Geometry


class Targets(NamedTuple):
    """One image's targets as the input gives them: a field for each of `KINDS`."""

    label: str | None = None


class Vocabulary(NamedTuple):
    """The numbers that stand for names in records."""

    class_ids: Mapping[str, int]


class TargetKind(abc.ABC):
    name: ClassVar[str]  # its field in `Targets`, and its column in the files table
    column_type: ClassVar[str]  # Arrow's name for it
    batch_keys: ClassVar[Mapping[str, Feature]]  # what the reader puts into a batch

    @abc.abstractmethod
    def features(self, value: Any, vocabulary: Vocabulary, geometry: Geometry) -> Features:
        """The value as a record holds it. One that has a place in the image follows `geometry`."""


class Label(TargetKind):
    ID = Feature("image/class/label", "int64")
    TEXT = Feature("image/class/text", "string")
    NONE = -1

    name = "label"
    column_type = "string"
    batch_keys: ClassVar = {"label": ID}

    def features(self, value: str | None, vocabulary: Vocabulary, geometry: Geometry) -> Features:
        return {self.ID: vocabulary.class_ids[value] if value else self.NONE, self.TEXT: (value or "").encode()}


KINDS: tuple[TargetKind, ...] = (Label(),)


def target_features(targets: Targets, vocabulary: Vocabulary, geometry: Geometry) -> Features:
    features: Features = {}
    for kind in KINDS:
        features |= kind.features(getattr(targets, kind.name), vocabulary, geometry)
    return features
