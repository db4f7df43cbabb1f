"""The boxes around an image's objects, with their classes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from beam_pipeline.tally import Smallest
from beam_pipeline.targets.batch_keys import BatchKey, ObjectRasters, PerObject
from beam_pipeline.targets.features import Feature, Features
from beam_pipeline.targets.kind import ColumnType, StoredImage, TargetCounts, TargetKind, View
from beam_pipeline.text import counted

if TYPE_CHECKING:
    from beam_pipeline.format.manifest import Overview
    from beam_pipeline.planning.dataset import DatasetPlan

LEAST_SIDE = 0.01  # pixels. The corners of a thinner box may be equal in float32
UNNAMED_CLASS = "object"
OUTLINED, SWAPPED, REPEATED, TURNED = "outlined", "swapped", "repeated", "turned"  # notes on an image's boxes
BOX_COUNTS = {
    "clipped": "Reached a pixel or more outside the image, and were clipped to it",
    "empty": "Had no width or no height, and were dropped",
    SWAPPED: "Had their corners the wrong way round, and were put right",
    REPEATED: "Repeated another box exactly, and were dropped",
    "unread": "Shapes without an area, such as lines and points, which are left out",
    OUTLINED: "Have a polygon or a mask, which --segment draws",
    "crowd": "Cover a crowd: flagged in the record, and in no batch",
    "cut": "Clipped by the crop",
    "cropped_away": "Removed by the crop",
}
ANNOTATED = "annotated"  # images with an annotation of boxes, even an empty one
FILLED = "filled"  # objects whose mask is their box


class Boxes(NamedTuple):
    """The objects of an annotated image, which may be none."""

    names: tuple[str, ...] = ()  # each one's class
    corners: tuple[float, ...] = ()  # x0, y0, x1 and y1 of each in turn, in the upright source's pixels
    crowd: tuple[int, ...] = ()  # the positions of those that cover a crowd of objects
    difficult: tuple[int, ...] = ()  # of those that Pascal VOC calls so
    clipped: int = 0  # boxes that reached outside the source
    empty: int = 0  # boxes without an area, which are not among the above
    outlines: tuple[bytes, ...] = ()  # with --segment: each one's `segmentation` as in COCO, or nothing for its box
    notes: tuple[str, ...] = ()  # one for each box that it applies to. TURNED is for a turned image of unstated size
    unread: tuple[str, ...] = ()  # the kind and the class of each shape that is no object, such as "polyline crack"
    # With --segment, the outlines of areas that are no object, and lie on top in a mask of classes:
    holes: tuple[bytes, ...] = ()  # of background
    ignored: tuple[bytes, ...] = ()

    def objects(self) -> Iterator[tuple[Any, ...]]:
        """All that tells each from another."""
        for at, name in enumerate(self.names):
            yield name, self.corners[4 * at : 4 * at + 4], self.outlines[at : at + 1]


class ShownBox(NamedTuple):
    position: int  # among the image's `Boxes`
    corners: tuple[float, float, float, float]  # as shares of the stored width and height
    is_cut: bool


def shown_boxes(boxes: Boxes, view: View) -> list[ShownBox]:
    """Those that the window leaves something of, clipped to it."""
    (left, top, right, bottom), shown = view.window, []
    width, height = right - left, bottom - top
    least_width, least_height = LEAST_SIDE * width / view.size[1], LEAST_SIDE * height / view.size[0]
    for position in range(len(boxes.names)):
        x0, y0, x1, y1 = own = boxes.corners[4 * position : 4 * position + 4]
        x0, y0, x1, y1 = kept = max(x0, left), max(y0, top), min(x1, right), min(y1, bottom)
        if x1 - x0 >= least_width and y1 - y0 >= least_height:
            shares = (x0 - left) / width, (y0 - top) / height, (x1 - left) / width, (y1 - top) / height
            shown.append(ShownBox(position, shares, kept != own))
    return shown


@dataclass
class BoxCounts(TargetCounts):
    objects: Counter[tuple[str | None, str]] = field(default_factory=Counter)  # in batches, by split and class
    most: Smallest[int] = field(default_factory=lambda: Smallest(1))  # in one image, negated, by split
    totals: Counter[str] = field(default_factory=Counter)  # by a key of BOX_COUNTS, ANNOTATED and FILLED
    examples: Smallest[str] = field(default_factory=Smallest)  # paths, by a key of BOX_COUNTS
    unread: Counter[str] = field(default_factory=Counter)  # as `Boxes` names them

    def add(self, kind: TargetKind, pairs: Sequence[tuple[Any, StoredImage]]) -> None:
        self.totals[ANNOTATED] += len(pairs)
        for boxes, image in pairs:
            assert image.view
            shown, crowd = shown_boxes(boxes, image.view), set(boxes.crowd)
            names = [boxes.names[box.position] for box in shown if box.position not in crowd]
            self.objects.update((image.split, name) for name in names)
            self.most.add(image.split, -len(names))
            self.having[image.split] += bool(names)
            self._note("clipped", boxes.clipped, image)
            self._note("empty", boxes.empty, image)
            for key in (SWAPPED, REPEATED, OUTLINED):
                self._note(key, boxes.notes.count(key), image)
            self._note("unread", len(boxes.unread), image)
            self._note(FILLED, boxes.outlines.count(b""), image)
            self.unread.update(boxes.unread)
            self._note("crowd", len(shown) - len(names), image)
            self._note("cut", sum(box.is_cut for box in shown), image)
            self._note("cropped_away", len(boxes.names) - len(shown), image)

    def _note(self, key: str, count: int, image: StoredImage) -> None:
        if count:
            self.totals[key] += count
            self.examples.add(key, image.path)

    def describe(self, splits: list[str], dataset: DatasetPlan) -> dict[str, Any]:
        classes, with_boxes = dataset.object_classes, splits * (Objects.name in dataset.kinds)
        return {
            "object_classes": classes,
            "object_counts": {split: [self.objects[split, name] for name in classes] for split in splits if classes},
            "category_ids": {split: dataset.category_ids(split) for split in with_boxes},
            "most_boxes": {split: -min(self.most[split], default=0) for split in with_boxes},
            "box_counts": {key: self.totals[key] for key in BOX_COUNTS if with_boxes},
        }


class Objects(TargetKind):
    """As the TensorFlow Object Detection API has them: corners from 0 to 1, and class ids from 1."""

    CORNERS = tuple(Feature(f"image/object/bbox/{side}", "float32") for side in ("xmin", "ymin", "xmax", "ymax"))
    IDS = Feature("image/object/class/label", "int64")
    TEXTS = Feature("image/object/class/text", "string")
    IS_CROWD = Feature("image/object/is_crowd", "int64")
    IS_DIFFICULT = Feature("image/object/difficult", "int64")
    MASKS = Feature("image/object/mask", "string")  # with --segment instances. The shard writer adds them
    FIRST_ID = 1

    name = noun = "boxes"
    labels = "box_labels"
    value_class, names_key, counts_class = Boxes, "object_classes", BoxCounts
    column_type: ClassVar[ColumnType] = {
        "names": ["string"],
        "corners": ["double"],
        "crowd": ["int64"],
        "difficult": ["int64"],
        "clipped": "int64",
        "empty": "int64",
        "outlines": ["binary"],
        "notes": ["string"],
        "unread": ["string"],
        "holes": ["binary"],
        "ignored": ["binary"],
    }

    def features(self, value: Boxes | None, ids: Mapping[str, int], image: StoredImage) -> Features:
        boxes = value or Boxes()
        shown = shown_boxes(boxes, image.view) if image.view else []
        names, crowd, difficult = [boxes.names[box.position] for box in shown], set(boxes.crowd), set(boxes.difficult)
        return {
            **{feature: [box.corners[side] for box in shown] for side, feature in enumerate(self.CORNERS)},
            self.IDS: [ids[name] + self.FIRST_ID for name in names],
            self.TEXTS: [name.encode() for name in names],
            self.IS_CROWD: [int(box.position in crowd) for box in shown],
            self.IS_DIFFICULT: [int(box.position in difficult) for box in shown],
            self.MASKS: [],
        }

    def batch_keys(self, dataset: Overview) -> Sequence[BatchKey]:
        masks = [ObjectRasters("box_masks", self.MASKS, self.IS_CROWD)] * (dataset.settings.segment == "instances")
        return [
            PerObject(self.name, self.CORNERS, self.IS_CROWD, moves_as="boxes"),
            PerObject(self.labels, (self.IDS,), self.IS_CROWD, first_id=self.FIRST_ID),
            *masks,
        ]

    def is_present(self, value: Boxes | None) -> bool:
        return bool(value and value.names)

    def names_in(self, value: Boxes) -> Iterable[str]:
        return value.names

    def summary(self, manifest: Mapping[str, Any]) -> str:
        objects = sum(map(sum, manifest["object_counts"].values()))
        return f"{counted(objects, 'box')} of {counted(len(manifest['object_classes']), 'class')}"
