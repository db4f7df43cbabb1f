"""What a model learns to predict. Each kind of target is defined here once, for writer, table and reader."""

import abc
import math
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

from beam_pipeline.format.records import Feature, Features
from beam_pipeline.format.samples import Boxes, MaskFile, Targets, View

Ids = Mapping[str, Mapping[str, int]]  # for each kind that numbers its names, the id of each name
# Arrow's name for a type; a list of one such, for a list; or a dict of them, for a struct.
ColumnType = str | list["ColumnType"] | dict[str, "ColumnType"]

# In a dataset with annotations or masks, a record says which image it is and which part of that it shows.
SOURCE_ID = Feature("image/source_id", "string")
SOURCE_WINDOW = Feature("image/source_window", "float32")
LEAST_SIDE = 0.01  # pixels. The corners of a thinner box may be equal in float32


class TargetKind(abc.ABC):
    name: ClassVar[str]  # its field in `Targets`, its column in the files table, and its key in a batch
    column_type: ClassVar[ColumnType]

    @abc.abstractmethod
    def features(self, value: Any, ids: Ids, view: View | None) -> Features:
        """The value as a record holds it; an empty list is left out. A place in the image follows `view`."""


class Label(TargetKind):
    ID = Feature("image/class/label", "int64")
    TEXT = Feature("image/class/text", "string")
    NONE = -1

    name = "label"
    column_type = "string"

    def features(self, value: str | None, ids: Ids, view: View | None) -> Features:
        return {self.ID: ids[self.name][value] if value else self.NONE, self.TEXT: (value or "").encode()}


class Tags(TargetKind):
    IDS = Feature("image/tags/label", "int64")
    TEXTS = Feature("image/tags/text", "string")

    name = "tags"
    column_type: ClassVar[ColumnType] = ["string"]

    def features(self, value: tuple[str, ...], ids: Ids, view: View | None) -> Features:
        return {self.IDS: [ids[self.name][tag] for tag in value], self.TEXTS: [tag.encode() for tag in value]}


class Values(TargetKind):
    NUMBERS = Feature("image/values", "float32")

    name = "values"
    column_type: ClassVar[ColumnType] = ["double"]

    def features(self, value: tuple[float | None, ...], ids: Ids, view: View | None) -> Features:
        return {self.NUMBERS: [math.nan if number is None else number for number in value]}


class Text(TargetKind):
    TEXT = Feature("image/text", "string")

    name = "text"
    column_type = "string"

    def features(self, value: str | None, ids: Ids, view: View | None) -> Features:
        return {self.TEXT: [value.encode()] if value else []}


class ImageId(TargetKind):
    name = "image_id"
    column_type = "string"

    def features(self, value: str | None, ids: Ids, view: View | None) -> Features:
        return {SOURCE_ID: [value.encode()] if value else []}


class Captions(TargetKind):
    TEXTS = Feature("image/caption", "string")

    name = "captions"
    column_type: ClassVar[ColumnType] = ["string"]

    def features(self, value: tuple[str, ...], ids: Ids, view: View | None) -> Features:
        return {self.TEXTS: [text.encode() for text in value]}


class ShownBox(NamedTuple):
    position: int  # among the image's `Boxes`
    corners: tuple[float, float, float, float]  # as shares of the stored width and height
    is_cut: bool


class Objects(TargetKind):
    """As the TensorFlow Object Detection API has them: corners from 0 to 1, and class ids from 1."""

    CORNERS = tuple(Feature(f"image/object/bbox/{side}", "float32") for side in ("xmin", "ymin", "xmax", "ymax"))
    IDS = Feature("image/object/class/label", "int64")
    TEXTS = Feature("image/object/class/text", "string")
    IS_CROWD = Feature("image/object/is_crowd", "int64")
    IS_DIFFICULT = Feature("image/object/difficult", "int64")
    FIRST_ID = 1
    NONE = -1  # pads a batch's boxes and their labels

    name = "boxes"
    labels = "box_labels"
    column_type: ClassVar[ColumnType] = {
        "names": ["string"],
        "corners": ["double"],
        "crowd": ["int64"],
        "difficult": ["int64"],
        "clipped": "int64",
        "empty": "int64",
    }

    def features(self, value: Boxes | None, ids: Ids, view: View | None) -> Features:
        assert view
        boxes = value or _NO_BOXES
        shown, crowd, difficult = self.shown(boxes, view), set(boxes.crowd), set(boxes.difficult)
        names = [boxes.names[box.position] for box in shown]
        return {
            **{feature: [box.corners[side] for box in shown] for side, feature in enumerate(self.CORNERS)},
            self.IDS: [ids[self.name][name] + self.FIRST_ID for name in names],
            self.TEXTS: [name.encode() for name in names],
            self.IS_CROWD: [int(box.position in crowd) for box in shown],
            self.IS_DIFFICULT: [int(box.position in difficult) for box in shown],
        }

    @staticmethod
    def shown(boxes: Boxes, view: View) -> list[ShownBox]:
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


class Segmentation(TargetKind):
    """A grey PNG of the stored image's size, under DeepLab's names. imaging/masks.py makes it."""

    ENCODED = Feature("image/segmentation/class/encoded", "string")
    FORMAT = Feature("image/segmentation/class/format", "string")
    NONE = 255  # in padding, and all over an image without a mask

    name = "segmentation"
    column_type: ClassVar[ColumnType] = {
        "path": "binary",
        "size": "int64",
        "mtime_ns": "int64",
        "etag": "string",
        "ctime_ns": "int64",
        "sha256": "string",
    }

    def features(self, value: MaskFile | None, ids: Ids, view: View | None) -> Features:
        return {self.FORMAT: b"png"} if value else {self.FORMAT: [], self.ENCODED: []}


_OF_ANY_DATASET: tuple[TargetKind, ...] = (Label(), Tags(), Values(), Text())
KINDS: tuple[TargetKind, ...] = (*_OF_ANY_DATASET, ImageId(), Captions(), Objects(), Segmentation())
_NO_BOXES = Boxes()


def target_features(targets: Targets, ids: Ids, view: View | None) -> Features:
    """Without a `view`, those that come from annotations are neither given nor cleared."""
    features: Features = {}
    for kind in KINDS if view else _OF_ANY_DATASET:
        features |= kind.features(getattr(targets, kind.name), ids, view)
    return features
