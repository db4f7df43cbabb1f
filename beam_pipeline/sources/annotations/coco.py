"""A COCO JSON file of instances, or of captions."""

import codecs
import contextlib
import posixpath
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
from beam_pipeline.options.split_names import SPLIT_SPELLINGS
from beam_pipeline.sources.annotations.objects import Drawing, distinct_names, stated_size
from beam_pipeline.sources.annotations.source import Annotation, AnnotationSource, Survey
from beam_pipeline.sources.inputs.locations import is_outside
from beam_pipeline.sources.names import comparable, splits_in
from beam_pipeline.targets import Targets
from beam_pipeline.text import printable, quoted

T = TypeVar("T")
_Id = int | float | str


# Only these keys are decoded. Polygons, which are most of a file, never become Python objects.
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
    bbox: list[float] | None = None
    iscrowd: int | bool | None = None
    caption: str | None = None
    attributes: Any = None


class _Contents(msgspec.Struct):
    images: list[msgspec.Raw]
    annotations: list[msgspec.Raw] | None = None
    categories: list[_Category] | None = None


class _Gathered:
    """One image's entries, at 40 bytes a box."""

    __slots__ = ("captions", "corners", "crowd", "names", "turned")

    def __init__(self) -> None:
        self.names: list[str] = []
        self.corners = array("d")
        self.crowd: list[int] = []
        self.turned: list[int] = []
        self.captions: list[str] = []


@dataclass(frozen=True)
class Coco(AnnotationSource):
    stamp: Stamp

    format = "coco"
    title = "COCO file"
    pairing_rule = "A file_name must be the end of an image's path, or end with that path"
    pairs_by = "path"

    def hashes(self) -> ListingHashes:
        return ListingHashes.of([Source(self.name, *self.stamp)])

    def survey(self) -> Survey:
        contents = self._contents()
        return Survey(self.hashes(), self._gives(contents), _categories(contents), self._split)

    def annotations(self) -> Iterator[Annotation]:
        contents, split = self._contents(), self._split
        gives = self._gives(contents)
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
            drawing = Drawing(own.names, own.corners, own.crowd, size=size, turned=own.turned) if has_boxes else None
            yield Annotation(
                self.number,
                f"images[{at}]",
                comparable(name),
                split,
                targets=Targets(image_id=number, captions=tuple(own.captions)),
                drawing=drawing,
            )
        for number in gathered:
            yield Annotation(self.number, f"image_id {number}", f"image_id {number}, which is not among the images")

    @property
    def _split(self) -> str | None:
        """As in instances_val2017.json, or else Roboflow's valid/_annotations.coco.json."""
        folder, name = posixpath.split(self.name)
        if len(splits := splits_in(name)) == 1:
            return min(splits)
        return None if splits or is_outside(self.name) else SPLIT_SPELLINGS.get(posixpath.basename(folder).lower())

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
            if entry.iscrowd:
                own.crowd.append(len(own.names))
            if isinstance(entry.attributes, dict) and entry.attributes.get("rotation") not in (None, 0, 180, 360):
                own.turned.append(len(own.names))
            x, y, width, height = entry.bbox or (0.0, 0.0, 0.0, 0.0)
            own.names.append(categories[entry.category_id])
            own.corners.extend((x, y, x + width, y + height))
        return gathered

    def _contents(self) -> _Contents:
        data = self.location.read(self.stamp)
        start = len(codecs.BOM_UTF8) if data.startswith(codecs.BOM_UTF8) else 0
        try:
            with self._naming_faults(""):
                contents = msgspec.json.decode(memoryview(data)[start:], type=_Contents, strict=False)
        except (msgspec.DecodeError, RecursionError) as error:
            byte = re.search(r"\(byte (\d+)\)", str(error))
            line = data.count(b"\n", 0, start + int(byte[1]) if byte else len(data.rstrip())) + 1
            raise self.refusal(f"is not valid JSON in UTF-8, at line {line}: {printable(str(error))}.") from None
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
            raise self.refusal(f"is not in COCO's layout{where}: {printable(str(error))}.") from None
        except UnicodeDecodeError:
            raise self.refusal(f"is not UTF-8{where}. Save it in that encoding.") from None


def _categories(contents: _Contents) -> dict[int, str]:
    return distinct_names({category.id: str(category.name) for category in contents.categories or ()})


def _id(value: _Id) -> str:
    """7, 7.0 and "7" are one id."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
