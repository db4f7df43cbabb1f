"""What a model learns to predict. Each kind of target is defined here once, for writer, table and reader."""

import abc
import math
from collections.abc import Mapping
from typing import Any, ClassVar

from beam_pipeline.format.records import Feature, Features
from beam_pipeline.format.samples import Geometry, Targets

Ids = Mapping[str, Mapping[str, int]]  # for each kind that numbers its names, the id of each name


class TargetKind(abc.ABC):
    name: ClassVar[str]  # its field in `Targets`, its column in the files table, and its key in a batch
    column_type: ClassVar[str]  # Arrow's name for it, or for its items if it is a tuple

    @abc.abstractmethod
    def features(self, value: Any, ids: Ids, geometry: Geometry) -> Features:
        """The value as a record holds it; an empty list is left out. A place in the image follows `geometry`."""


class Label(TargetKind):
    ID = Feature("image/class/label", "int64")
    TEXT = Feature("image/class/text", "string")
    NONE = -1

    name = "label"
    column_type = "string"

    def features(self, value: str | None, ids: Ids, geometry: Geometry) -> Features:
        return {self.ID: ids[self.name][value] if value else self.NONE, self.TEXT: (value or "").encode()}


class Tags(TargetKind):
    IDS = Feature("image/tags/label", "int64")
    TEXTS = Feature("image/tags/text", "string")

    name = "tags"
    column_type = "string"

    def features(self, value: tuple[str, ...], ids: Ids, geometry: Geometry) -> Features:
        return {self.IDS: [ids[self.name][tag] for tag in value], self.TEXTS: [tag.encode() for tag in value]}


class Values(TargetKind):
    NUMBERS = Feature("image/values", "float32")

    name = "values"
    column_type = "double"

    def features(self, value: tuple[float | None, ...], ids: Ids, geometry: Geometry) -> Features:
        return {self.NUMBERS: [math.nan if number is None else number for number in value]}


class Text(TargetKind):
    TEXT = Feature("image/text", "string")

    name = "text"
    column_type = "string"

    def features(self, value: str | None, ids: Ids, geometry: Geometry) -> Features:
        return {self.TEXT: [value.encode()] if value else []}


KINDS: tuple[TargetKind, ...] = (Label(), Tags(), Values(), Text())


def target_features(targets: Targets, ids: Ids, geometry: Geometry) -> Features:
    features: Features = {}
    for kind in KINDS:
        features |= kind.features(getattr(targets, kind.name), ids, geometry)
    return features
