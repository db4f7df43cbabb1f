"""What an evaluation tool calls an image: its id in COCO, or else its path."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from beam_pipeline.targets.batch_keys import BatchKey, Scalar
from beam_pipeline.targets.features import Feature, Features
from beam_pipeline.targets.kind import StoredImage, TargetKind
from beam_pipeline.text import stored_name

if TYPE_CHECKING:
    from beam_pipeline.format.manifest import Overview


class ImageId(TargetKind):
    ID = Feature("image/source_id", "string")

    name, noun = "image_id", "an id"
    column_type, is_optional = "string", False

    def features(self, value: str | None, ids: Mapping[str, int], image: StoredImage) -> Features:
        return {self.ID: (value or stored_name(image.path)).encode() if image.view else []}

    def batch_keys(self, dataset: Overview) -> Sequence[BatchKey]:
        return [Scalar(self.name, self.ID, "")]

    def is_in(self, dataset: Overview) -> bool:
        return dataset.settings.is_annotated
