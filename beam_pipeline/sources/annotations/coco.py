"""A COCO JSON file of instances, or of captions."""

import contextlib
import math
import re
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec

from beam_pipeline.filesystems.folder import Stamp
from beam_pipeline.format.samples import ListingHashes, Source
from beam_pipeline.sources.annotations import conventions
from beam_pipeline.sources.annotations.conventions import StatedBox
from beam_pipeline.sources.annotations.json_files import decoded_json
from beam_pipeline.sources.annotations.objects import BadAnnotation, Drawing, distinct_names, polygons_in, stated_size
from beam_pipeline.sources.annotations.source import Annotation, AnnotationSource, Survey
from beam_pipeline.sources.names import comparable
from beam_pipeline.targets import Targets
from beam_pipeline.text import printable, quoted

T = TypeVar("T")
_Id = int | float | str
_NO_OUTLINE = re.compile(rb'[\[\]{}\s"]*|null')
_UNKEPT = b"?"  # stands for an outline that will not be drawn


# Only these keys are decoded. Polygons, which are most of a file, stay as text.
class _Category(msgspec.Struct):
    id: int
    name: str | int


class _ImageEntry(msgspec.Struct, gc=False):
    id: _Id
    file_name: str | None = None
    coco_url: str | None = None  # LVIS has only this
    height: float | None = None
    width: float | None = None


class _Entry(msgspec.Struct, gc=False):
    image_id: _Id
    category_id: int | None = None
    bbox: list[float | None] | None = None
    segmentation: msgspec.Raw = msgspec.Raw()
    area: Any = None
    iscrowd: int | bool | None = None
    caption: str | None = None
    attributes: Any = None

    @property
    def numbers(self) -> tuple[float, ...]:
        return tuple(math.nan if number is None else number for number in self.bbox or (0.0, 0.0, 0.0, 0.0))

    @property
    def is_painted_in_cvat(self) -> bool:
        """CVAT writes its ellipses and brush masks as run lengths, and calls all run lengths a crowd."""
        is_cvat = isinstance(self.attributes, dict) and "occluded" in self.attributes
        return is_cvat and bytes(memoryview(self.segmentation)[:1]) == b"{"


class _Contents(msgspec.Struct):
    images: list[msgspec.Raw]
    annotations: list[msgspec.Raw] | None = None
    categories: list[_Category] | None = None


class _Gathered:
    """One image's entries, at 50 bytes a box, without outlines."""

    __slots__ = ("captions", "corners", "crowd", "names", "outlines", "turned")

    def __init__(self) -> None:
        self.names: list[str] = []
        self.corners = array("d")
        self.crowd: list[int] = []
        self.turned: list[int] = []
        self.outlines: list[bytes] = []
        self.captions: list[str] = []


@dataclass(frozen=True)
class Coco(AnnotationSource):
    stamp: Stamp
    keeps_outlines: bool

    format = "coco"
    title = "COCO file"
    pairing_rule = "A file_name must be the end of an image's path, or end with that path"
    pairs_by = "path"

    def hashes(self) -> ListingHashes:
        return ListingHashes.of([Source(self.name, *self.stamp)])

    def survey(self) -> Survey:
        contents = self._contents()
        gives, in_shares = self._gives(contents), self._in_shares(contents)
        return Survey(self.hashes(), gives, _categories(contents), self.named_split, in_shares=in_shares)

    def annotations(self) -> Iterator[Annotation]:
        contents, split = self._contents(), self.named_split
        gives, in_shares = self._gives(contents), self._in_shares(contents)
        has_boxes, gathered = "boxes" in gives, self._gather(contents, gives)
        images = list(self._decoded(contents.images, "images", _ImageEntry))
        del contents  # and with it the file's bytes
        names: dict[str, str] = {}
        for at, image in enumerate(images):
            number, name = _id(image.id), image.file_name or "/".join((image.coco_url or "").split("/")[-2:])
            if not name:
                raise self.refusal(f"has no file_name in images[{at}].")
            if number in names and names[number] != name:
                raise self.refusal(
                    f"gives the id {printable(number)} to {quoted(names[number])} and to {quoted(name)}."
                )
            if number in names:
                continue
            names[number], own = name, gathered.pop(number, None) or _Gathered()
            size = stated_size(image.height, image.width)
            drawing = Drawing(own.names, own.corners, own.crowd, (), size, (), own.turned, own.outlines, (), in_shares)
            yield Annotation(
                self.number,
                f"images[{at}]",
                comparable(name),
                split,
                targets=Targets(image_id=number, captions=tuple(own.captions)),
                drawing=drawing if has_boxes else None,
            )
        for number in gathered:
            yield Annotation(self.number, f"image_id {number}", f"image_id {number}, which is not among the images")

    def _in_shares(self, contents: _Contents) -> bool:
        """Refuses boxes that are not x, y, width and height."""
        images = self._decoded(contents.images, "images", _ImageEntry)
        sizes = {_id(image.id): stated_size(image.height, image.width) for image in images}

        def boxes() -> Iterator[StatedBox]:
            for entry in self._decoded(contents.annotations or [], "annotations", _Entry):
                if entry.bbox and len(entry.bbox) == 4:
                    x, y, width, height = entry.numbers
                    area = entry.area if isinstance(entry.area, int | float) else None
                    yield StatedBox((x, y, width, height), sizes.get(_id(entry.image_id)), area, _extent(entry))

        in_shares = conventions.are_shares(boxes)
        if other := conventions.other_than_sizes(boxes, in_shares):
            raise self.refusal(
                f"has {other} in each bbox, as its areas, polygons or image sizes show. "
                "COCO has the left and top edges, the width and the height. Convert them to those."
            )
        return in_shares

    def _gives(self, contents: _Contents) -> tuple[str, ...]:
        """Its first entry tells."""
        first = next(self._decoded(contents.annotations or [], "annotations", _Entry), None)
        if first is None or first.caption is None:
            return ("boxes",)
        return ("boxes", "text") if first.bbox else ("text",)

    def _gather(self, contents: _Contents, gives: tuple[str, ...]) -> dict[str, _Gathered]:
        categories, gathered = _categories(contents), defaultdict[str, _Gathered](_Gathered)
        for at, entry in enumerate(self._decoded(contents.annotations or [], "annotations", _Entry)):
            own = gathered[_id(entry.image_id)]
            if "text" in gives and (caption := (entry.caption or "").strip()):
                own.captions.append(unicodedata.normalize("NFC", caption))
            if "boxes" not in gives and not entry.bbox:
                continue
            if "boxes" not in gives:
                raise self.refusal(f"begins with captions, and has a bbox in annotations[{at}]. Give each kind a file.")
            if entry.bbox is None or len(entry.bbox) not in (0, 4):
                found = "no bbox" if entry.bbox is None else f"the bbox {entry.bbox!r:.100}"
                raise self.refusal(f"has {found} in annotations[{at}]. Each needs one of x, y, width and height.")
            if entry.category_id not in categories:
                raise self.refusal(
                    f"has the category_id {entry.category_id} in annotations[{at}], and no such category."
                )
            if entry.iscrowd and not entry.is_painted_in_cvat:
                own.crowd.append(len(own.names))
            rotation = entry.attributes.get("rotation") if isinstance(entry.attributes, dict) else None
            if rotation not in (None, 0, 180, 360) and not entry.is_painted_in_cvat:
                own.turned.append(len(own.names))
            x, y, width, height = entry.numbers
            own.names.append(categories[entry.category_id])
            own.corners.extend((x, y, x + width, y + height))
            has_outline = not _NO_OUTLINE.fullmatch(outline := memoryview(entry.segmentation))
            own.outlines.append(b"" if not has_outline else bytes(outline) if self.keeps_outlines else _UNKEPT)
        return gathered

    def _contents(self) -> _Contents:
        try:
            with self._naming_faults(""):
                contents = decoded_json(self.location.read(self.stamp), _Contents)
        except BadAnnotation as bad:
            raise self.refusal(f"{bad}.") from None
        names: dict[int, str | int] = {}
        for category in contents.categories or ():
            if names.setdefault(category.id, category.name) != category.name:
                raise self.refusal(f"gives the id {category.id} to two categories, such as {category.name!r:.100}.")
        return contents

    def _decoded(self, items: list[msgspec.Raw], key: str, kind: type[T]) -> Iterator[T]:
        """One at a time. Numbers may be written as strings."""
        decode = msgspec.json.Decoder(kind, strict=False).decode
        for at, item in enumerate(items):
            try:
                yield decode(item)
            except (msgspec.ValidationError, UnicodeDecodeError):
                with self._naming_faults(f", in {key}[{at}]"):
                    raise

    @contextlib.contextmanager
    def _naming_faults(self, where: str) -> Iterator[None]:
        try:
            yield
        except msgspec.ValidationError as error:
            hint = " For LabelMe's files, give their folder." * ("field `images`" in str(error))
            raise self.refusal(f"is not in COCO's layout{where}: {printable(str(error))}.{hint}") from None
        except UnicodeDecodeError:
            raise self.refusal(f"is not UTF-8{where}. Save it in that encoding.") from None


def _categories(contents: _Contents) -> dict[int, str]:
    return distinct_names({category.id: str(category.name) for category in contents.categories or ()})


def _extent(entry: _Entry) -> tuple[float, float, float, float] | None:
    polygons = polygons_in(bytes(entry.segmentation))
    xs, ys = ([number for polygon in polygons for number in polygon[axis::2]] for axis in (0, 1))
    return (min(xs), min(ys), max(xs), max(ys)) if polygons else None


def _id(value: _Id) -> str:
    """7, 7.0 and "7" are one id."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
