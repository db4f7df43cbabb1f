"""The boxes and masks of the finished images, in counts and examples."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from beam_pipeline.format.samples import Boxes, Sample
from beam_pipeline.format.targets import Objects
from beam_pipeline.imaging.views import view_of
from beam_pipeline.planning.dataset import DatasetPlan
from beam_pipeline.sources.annotations.source import Survey
from beam_pipeline.tally import Smallest, Tally

BOX_COUNTS = {
    "clipped": "Reached outside the image, and were clipped to it",
    "empty": "Had no width or no height, and were dropped",
    "crowd": "Cover a crowd: flagged in the record, and in no batch",
    "cut": "Clipped by the crop",
    "cropped_away": "Removed by the crop",
}
# What is counted of images:
WITH_BOXES, WITH_MASK, TURNED_UNSEEN = "annotated", "masked", "turned_unseen"


@dataclass
class ObjectCounts(Tally):
    objects: Counter[tuple[str | None, str]] = field(default_factory=Counter)  # in batches, by split and class
    most: Smallest[int] = field(default_factory=lambda: Smallest(1))  # in one image, negated, by split
    mask_values: Counter[tuple[str | None, int]] = field(default_factory=Counter)  # images, by split and value
    having: Counter[tuple[str | None, str]] = field(default_factory=Counter)  # images, by split and key of a batch
    totals: Counter[str] = field(default_factory=Counter)
    examples: Smallest[str] = field(default_factory=Smallest)  # paths, by a key of `totals`

    def add(self, images: list[Sample]) -> None:
        for image in images:
            targets = image.targets
            if targets.boxes:
                self._add_boxes(image, targets.boxes)
            if targets.segmentation:
                self.totals[WITH_MASK] += 1
                self.having[image.split, "segmentation"] += 1
                self.mask_values.update((image.split, it) for it in (image.stored.mask_values if image.stored else ()))
            if (targets.boxes and targets.boxes.names) or targets.segmentation:
                self._note(TURNED_UNSEEN, _is_turned_unseen(image), image)

    def _add_boxes(self, image: Sample, boxes: Boxes) -> None:
        shown, crowd = Objects.shown(boxes, view_of(image)), set(boxes.crowd)
        names = [boxes.names[box.position] for box in shown if box.position not in crowd]
        self.objects.update((image.split, name) for name in names)
        self.most.add(image.split, -len(names))
        self.having[image.split, "boxes"] += bool(names)
        self.totals[WITH_BOXES] += 1
        self._note("clipped", boxes.clipped, image)
        self._note("empty", boxes.empty, image)
        self._note("crowd", len(shown) - len(names), image)
        self._note("cut", sum(box.is_cut for box in shown), image)
        self._note("cropped_away", len(boxes.names) - len(shown), image)

    def _note(self, key: str, count: int, image: Sample) -> None:
        if count:
            self.totals[key] += count
            self.examples.add(key, image.path)

    def describe(self, splits: list[str], dataset: DatasetPlan) -> dict[str, Any]:
        """Keys of the manifest."""
        classes, values = dataset.object_classes, sorted({value for _, value in self.mask_values})
        with_boxes, surveys = splits * ("boxes" in dataset.annotated), [survey for _, survey in dataset.annotations]
        return {
            "annotations": [{"path": source.name, "format": source.format} for source, _ in dataset.annotations],
            "object_classes": classes,
            "object_counts": {split: [self.objects[split, name] for name in classes] for split in splits if classes},
            "category_ids": {split: _category_ids(classes, surveys, split) for split in with_boxes},
            "most_boxes": {split: -min(self.most[split], default=0) for split in with_boxes},
            "box_counts": {key: self.totals[key] for key in BOX_COUNTS if with_boxes},
            "mask_values": values,
            "mask_counts": {split: [self.mask_values[split, it] for it in values] for split in splits if values},
        }


def _is_turned_unseen(image: Sample) -> bool:
    """Whether an EXIF turn leaves its size as it is, so that no size shows which way up it was annotated."""
    assert image.header
    return image.header.orientation > 1 and (image.header.orientation < 5 or image.size[0] == image.size[1])


def _category_ids(classes: list[str], surveys: Sequence[Survey], split: str) -> list[int | None]:
    """Files may number the same classes differently, so a split's own file counts first, and then that of train."""
    ids: dict[str, int] = {}
    for survey in sorted(surveys, key=lambda it: (it.split != split, it.split not in (None, "train"))):
        ids = {name: number for number, name in survey.categories.items()} | ids
    return [ids.get(name) for name in classes]
