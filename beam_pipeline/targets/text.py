"""An image's caption; and all its captions, where COCO has several."""

from __future__ import annotations

import heapq
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from beam_pipeline.tally import Smallest
from beam_pipeline.targets.batch_keys import BatchKey, Scalar
from beam_pipeline.targets.features import Feature, Features
from beam_pipeline.targets.kind import ColumnType, StoredImage, TargetCounts, TargetKind
from beam_pipeline.text import stable_hash, stored_name

if TYPE_CHECKING:
    from beam_pipeline.format.manifest import Overview
    from beam_pipeline.planning.dataset import DatasetPlan

_SHOWN, _SHOWN_LENGTH = 5, 300


@dataclass
class TextCounts(TargetCounts):
    examples: Smallest[tuple[int, str, str]] = field(default_factory=lambda: Smallest(_SHOWN))  # hash, path and text

    def add(self, kind: TargetKind, pairs: Sequence[tuple[Any, StoredImage]]) -> None:
        super().add(kind, pairs)
        for number, path, text in heapq.nsmallest(
            _SHOWN, ((stable_hash(it.path), it.path, text) for text, it in pairs)
        ):
            self.examples.add(
                None, (number, path, text if len(text) <= _SHOWN_LENGTH else f"{text[:_SHOWN_LENGTH]}...")
            )

    def describe(self, splits: list[str], dataset: DatasetPlan) -> dict[str, Any]:
        return {"sample_texts": [{"path": stored_name(path), "text": text} for _, path, text in self.examples[None]]}


class Text(TargetKind):
    TEXT = Feature("image/text", "string")

    name, noun = "text", "a caption"
    cells, column_type, counts_class = "text", "string", TextCounts

    def features(self, value: str | None, ids: Mapping[str, int], image: StoredImage) -> Features:
        return {self.TEXT: [value.encode()] if value else []}

    def batch_keys(self, dataset: Overview) -> Sequence[BatchKey]:
        return [Scalar(self.name, self.TEXT, "")]


class Captions(TargetKind):
    TEXTS = Feature("image/caption", "string")

    name = noun = "captions"
    column_type: ClassVar[ColumnType] = ["string"]
    is_optional = False

    def features(self, value: tuple[str, ...], ids: Mapping[str, int], image: StoredImage) -> Features:
        return {self.TEXTS: [text.encode() for text in value]}

    def batch_keys(self, dataset: Overview) -> Sequence[BatchKey]:
        return ()
