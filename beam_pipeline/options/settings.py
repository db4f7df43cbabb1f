"""The options that shape a dataset. They are checked once, and stored in its manifest.

A field here is also a keyword of `build`, a flag of the commands `build` and `plan`, and a key in the manifest.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from beam_pipeline.options.declaration import option, options_of
from beam_pipeline.options.label_types import COLUMNS, GLOBS, LABEL_PATTERN, ROLES, Columns, paths
from beam_pipeline.options.limits import MAX_BUCKETS, MAX_MEGAPIXELS, MAX_RESOLUTION, MAX_SIDE, Shape
from beam_pipeline.options.value_types import SHAPES, SHARES, SWITCH, TEXT_ENCODING, VALUE_RANGE, choice, number

UTF8 = "utf-8"
WASTE_KINDS = {"pad": "padding", "crop": "cut away", "stretch": "distortion", "letterbox": "padding"}  # by fit
LOSS_KINDS = WASTE_KINDS | {"pad": "below the budget"}  # by fit, the words for what one image loses
# The options that say which images belong, and what each has for one. A relative path in them is below the input.
PATH_OPTIONS = {"table": "row", "annotations": "annotation", "masks": "mask"}
FILE_OPTIONS = (*PATH_OPTIONS, "mask_classes")  # all that hold such paths


@dataclass(frozen=True)
class Settings:
    fit: str = option(
        "pad",  # the one fit that neither loses a part of an image nor enlarges it
        choice(*WASTE_KINDS),
        "pad scales only images above the budget to their bucket, and letterbox all; crop and stretch leave no padding",
    )
    resolution: int = option(512, number("N", int, 1, MAX_RESOLUTION), "pixel budget of N x N an image")
    buckets: int | None = option(
        None,
        number("K", int, 1, MAX_BUCKETS),
        "most shapes to plan (default: auto, up to 32, each of which saves pixels and holds 12 images)",
    )
    # 16 is the patch size of common vision transformers.
    multiple: int = option(16, number("M", int, 1, MAX_RESOLUTION), "planned sides are multiples of M")
    shapes: tuple[Shape, ...] | None = option(
        None, SHAPES, "fixed shapes, height first, in place of the three options above"
    )
    color: str = option("rgb", choice("rgb", "gray"), "3 channels or 1")
    normalize: str = option(
        "standard",
        choice("standard", "unit", "symmetric", "imagenet"),
        "the train split's z-score; [0, 1]; [-1, 1]; ImageNet's constants",
    )
    encoding: str = option(
        "auto",
        choice("auto", "jpeg", "png", "raw", "float16"),
        "auto keeps a JPEG or PNG that needs no change, and else uses JPEG or PNG to match the source",
    )
    jpeg_quality: int = option(95, number("Q", int, 1, 100), "for images encoded anew")

    label: str = option(
        "top",
        choice("top", "parent", "path", "none"),
        "the first folder under the root or split folder; the file's folder; its folder path; none",
    )
    label_pattern: str | None = option(
        None, LABEL_PATTERN, "the class is the first group of a search in the path below INPUT"
    )
    table: tuple[str, ...] | None = option(
        None, paths("FILE"), "CSV, TSV, Excel, JSON or Parquet, with a row for each image", adjustable=True
    )
    column: Columns | None = option(
        None,
        COLUMNS,
        f"what a column of a table or of Parquet, or a WebDataset's field, holds: {', '.join(ROLES)}; "
        "numbers if a table has no header",
        adjustable=True,  # but see `check_unchanged`
    )
    annotations: tuple[str, ...] | None = option(
        None,
        paths("PATH"),
        "objects from COCO, Pascal VOC, YOLO, CVAT, LabelMe or a table of boxes: the file, or the export's folder",
        adjustable=True,
    )
    masks: tuple[str, ...] | None = option(
        None, paths("FOLDER|GLOB"), "a mask for each image, named as it is or with a common suffix", adjustable=True
    )
    mask_classes: tuple[str, ...] | None = option(
        None,
        paths("FILE"),
        "a table that names, merges and ignores the masks' classes: name, and value or r, g, b",
        adjustable=True,  # a build refuses a table that would change a stored value
    )
    segment: str | None = option(
        None,
        choice("classes", "instances", unset="none"),
        "draw the polygons of --annotations into one mask of classes, or give each object a mask",
        adjustable=True,
    )
    unlisted: str = option(
        "ignore",  # such as a competition's test images
        choice("ignore", "unlabelled", "folder"),
        "images that no table or annotation names: left out, kept with no target, or classed by folder",
        adjustable=True,
    )
    captions: bool = option(
        False, SWITCH, "take each image's text from the .txt or .caption file with its stem", adjustable=True
    )
    text_encoding: str = option(
        UTF8,
        TEXT_ENCODING,
        "of tables and captions that have no byte order mark, such as windows-1252",
        adjustable=True,
    )
    include: tuple[str, ...] | None = option(
        None, GLOBS, "take only the files that match, in gitignore's syntax", adjustable=True
    )
    exclude: tuple[str, ...] | None = option(None, GLOBS, "leave out the files and folders that match", adjustable=True)

    split: tuple[tuple[str, float], ...] | None = option(
        None, SHARES, "such as train=0.8,val=0.2, stratified by class (default: split folders, else all train)"
    )
    drop_duplicates: bool = option(False, SWITCH, "keep one of each set of byte-identical files")
    # Training code usually ignores profiles, and serving code with it.
    convert_icc: bool = option(False, SWITCH, "convert embedded colour profiles to sRGB")
    value_range: tuple[float, float] | None = option(
        None, VALUE_RANGE, "in images deeper than 8 bits, the values that become 0 and 255 (default: those in use)"
    )
    alpha: str | None = option(
        None,
        choice("white", "drop"),
        "put a fourth band on white as transparency, or drop it (default: white, but a TIFF's data is dropped)",
    )
    layout: str = option(
        "auto",
        choice("auto", "splits", "classes"),
        "whether folders named train, val or test, or like training_set, are splits or classes",
        adjustable=True,
    )
    loose_images: str = option(
        "refuse",
        choice("refuse", "ignore", "unlabelled"),
        "what to do with images beside the class or split folders",
        adjustable=True,
    )
    look_alikes: str | None = option(
        None,
        choice("group", "drop", "ignore"),
        "resized or re-saved copies: keep them in one split, keep one of them, or do not look "
        "(default: group, if there are several splits)",
        adjustable=True,
    )
    min_side: int = option(
        1, number("N", int, 1, MAX_SIDE), "leave out images whose shorter side is below N pixels", adjustable=True
    )
    max_rejected: float = option(
        0.05, number("SHARE", float, 0, 1), "above this share of bad files, nothing is published", adjustable=True
    )
    # 250 is above the largest phone sensors.
    max_megapixels: float = option(
        250.0, number("MP", float, 1e-6, MAX_MEGAPIXELS), "reject larger images", adjustable=True
    )
    max_file_mb: float = option(1000.0, number("MB", float, 1e-6, 2000), "reject larger files", adjustable=True)
    shard_mb: float = option(128.0, number("MB", float, 1e-3, 2000), "most bytes in a shard", adjustable=True)

    def __post_init__(self) -> None:
        for name, declared in OPTIONS.items():
            object.__setattr__(self, name, declared.parse(getattr(self, name)))

    @property
    def channels(self) -> int:
        return 3 if self.color == "rgb" else 1

    @property
    def pads(self) -> bool:
        """Whether an image may be smaller than its bucket."""
        return self.fit in ("pad", "letterbox")

    @property
    def compares_files(self) -> bool:
        """Whether duplicates must be known before anything is written."""
        return self.split is not None or self.drop_duplicates

    @property
    def splits_look_alikes(self) -> bool:
        """Whether --split must know the look-alikes. It is then known before any file is listed."""
        return self.split is not None and self.look_alikes != "ignore"

    @functools.cached_property
    def roles(self) -> dict[str, tuple[str, ...]]:
        """The tables' columns, by what they hold."""
        return dict(self.column or ())

    @functools.cached_property
    def generated_splits(self) -> frozenset[str]:
        return frozenset(name for name, _ in self.split or ())

    @property
    def is_annotated(self) -> bool:
        return bool(self.annotations or self.masks)

    @property
    def has_class_masks(self) -> bool:
        """Whether --masks has a class for each pixel, and not an object."""
        return bool(self.masks) and self.segment != "instances"

    @property
    def draws_classes(self) -> bool:
        """Whether each image's mask of classes is drawn from its objects."""
        return self.segment == "classes" and bool(self.annotations) and not self.masks

    @property
    def lists_images(self) -> bool:
        """Whether tables, annotations or masks say which images belong to the dataset."""
        return bool(self.table or self.annotations or self.masks)

    @property
    def has_text(self) -> bool:
        return self.captions or "text" in self.roles

    def to_json(self) -> dict[str, Any]:
        return {name: declared.to_json(getattr(self, name)) for name, declared in OPTIONS.items()}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Settings":
        return cls(**{name: value for name, value in stored.items() if name in OPTIONS})


OPTIONS = options_of(Settings)


def naming_noun(settings: Mapping[str, Any]) -> str:
    """What names the images of a dataset with these options, in words."""
    return " or ".join(noun for name, noun in PATH_OPTIONS.items() if settings.get(name))
