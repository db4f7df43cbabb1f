"""Counting every kind of target that the finished images have."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, TypeVar

from beam_pipeline.format.samples import Sample, Stored
from beam_pipeline.imaging.views import view_of
from beam_pipeline.planning.dataset import DatasetPlan
from beam_pipeline.tally import Smallest, Tally
from beam_pipeline.targets import ANNOTATION_KINDS, KINDS, Targets
from beam_pipeline.targets.boxes import TURNED, Boxes
from beam_pipeline.targets.kind import StoredImage, TargetCounts

C = TypeVar("C", bound=TargetCounts)
_COUNTED = [kind for kind in KINDS if kind.is_optional]


class _ByKind(dict[str, TargetCounts]):
    def update(self, other: Any) -> None:  # type: ignore[override]
        for name, counts in other.items():
            self[name].update(counts)


@dataclass
class AllTargetCounts(Tally):
    kinds: _ByKind = field(default_factory=lambda: _ByKind({kind.name: kind.counts_class() for kind in _COUNTED}))
    # Annotated images that EXIF turns, where no size shows which way up they were annotated.
    turned: Counter[None] = field(default_factory=Counter)
    turned_examples: Smallest[tuple[str, Stored | None]] = field(default_factory=lambda: Smallest(6))

    def add(self, images: list[Sample]) -> None:
        columns = dict(zip(Targets._fields, zip(*(image.targets for image in images), strict=True), strict=False))
        if not (kinds := [kind for kind in _COUNTED if any(columns.get(kind.name, ()))]):
            return
        spatial_kinds = [kind for kind in kinds if kind in ANNOTATION_KINDS]
        stored = [stored_image(image, with_view=bool(spatial_kinds)) for image in images]
        for kind in kinds:
            self.kinds[kind.name].add(kind, [pair for pair in zip(columns[kind.name], stored, strict=True) if pair[0]])
        for image in filter(_is_turned_unchecked, images):
            if any(kind.is_present(getattr(image.targets, kind.name)) for kind in spatial_kinds):
                self.turned[None] += 1
                self.turned_examples.add(None, (image.path, image.stored))

    def of(self, counts_class: type[C]) -> C:
        return next(counts for counts in self.kinds.values() if isinstance(counts, counts_class))

    def has_any(self) -> bool:
        return any(counts.having for counts in self.kinds.values())

    def describe(self, splits: list[str], dataset: DatasetPlan) -> dict[str, Any]:
        """Keys of the manifest."""
        keys = {
            "target_counts": {name: {it: self.kinds[name].having[it] for it in splits} for name in dataset.kinds},
            "annotations": [
                {"path": source.name, "format": source.format, **({"unit": "shares"} if survey.in_shares else {})}
                for source, survey in dataset.annotations
            ],
        }
        for counts in self.kinds.values():
            keys |= counts.describe(splits, dataset)
        return keys


def stored_image(sample: Sample, with_view: bool) -> StoredImage:
    return StoredImage(sample.path, sample.placement.split, view_of(sample) if with_view else None, sample.mask_classes)


def _is_turned_unchecked(image: Sample) -> bool:
    assert image.header
    keeps_size = image.header.orientation > 1 and (image.header.orientation < 5 or image.size[0] == image.size[1])
    return keeps_size or TURNED in (image.targets.boxes or Boxes()).notes
