"""A folder of LabelMe's JSON files, each with its image's stem."""

import math
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from beam_pipeline.format.samples import Header, suffix
from beam_pipeline.sources.annotations import shapes
from beam_pipeline.sources.annotations.json_files import decoded_json
from beam_pipeline.sources.annotations.objects import BadAnnotation, Drawing, class_name, stated_size
from beam_pipeline.sources.annotations.source import Annotation, AnnotationSource, Survey, files_in
from beam_pipeline.sources.annotations.texts import small_file
from beam_pipeline.sources.names import comparable
from beam_pipeline.text import printable, quoted

_MOST_BYTES = 500_000_000  # a file may hold a copy of its image


class _Shape(msgspec.Struct):
    label: str | int
    points: list[tuple[float, float]]
    shape_type: str | None = None  # early releases had only polygons
    group_id: int | str | None = None
    mask: str | None = None


class _File(msgspec.Struct, rename="camel"):
    shapes: list[_Shape]
    image_height: float | None = None
    image_width: float | None = None


@dataclass(frozen=True)
class LabelMe(AnnotationSource):
    format = "labelme"
    title = "folder of LabelMe files"
    pairing_rule = "A JSON file must have its image's stem"
    pairs_by = "stem"
    draws_rectangles = True

    def annotations(self) -> Iterator[Annotation]:
        files = sorted(file for file in files_in(self.location) if suffix(file.path) == ".json")
        # A folder that has them all, whatever its name, says nothing of where their images are.
        top = posixpath.join(posixpath.commonpath([posixpath.dirname(it.path) for it in files] or [""]), "")
        for file in files:
            name, url = comparable(file.path.removeprefix(top)[: -len(".json")]), (self.location / file.path).url
            yield Annotation(self.number, file.path, name, None, url, file.stamp)

    def survey(self) -> Survey:
        return Survey(self._hash_of(self.annotations()), ("boxes",))

    def drawing(self, annotation: Annotation, image: Header) -> Drawing:
        try:
            file = decoded_json(small_file(self.file_of(annotation), annotation.stamp, _MOST_BYTES), _File)
        except msgspec.ValidationError as error:
            raise BadAnnotation(f"is not in LabelMe's layout: {printable(str(error))}") from None
        sketch = shapes.Sketch()
        for shape in file.shapes:
            name, kind = class_name(str(shape.label)), shape.shape_type or "polygon"
            if not name:
                raise BadAnnotation(f"has a {printable(kind)} without a label")
            if figure := _figure(kind, shape):
                sketch.add(name, figure, shape.group_id)
            else:
                sketch.skip(name, kind)
        return sketch.drawing(stated_size(file.image_height, file.image_width))


def _figure(kind: str, shape: _Shape) -> shapes.Figure | None:
    points: Any = shape.points
    if not all(math.isfinite(x + y) for x, y in points):
        raise BadAnnotation(f"has a {printable(kind)} of {quoted(str(shape.label))} whose points are not all numbers")
    match kind, len(points):
        case "rectangle", 2 | 4:  # X-AnyLabeling writes all four corners
            return shapes.rectangle(*shapes.polygon(points).corners)
        case "circle", 2:
            return shapes.ellipse(points[0], radius := math.dist(*points), radius)
        case "mask", 2 if shape.mask:
            (left, top), (right, bottom) = ((int(x), int(y)) for x, y in points)  # it includes both
            return shapes.brush(left, top, right - left + 1, bottom - top + 1, png=shape.mask)
        case "polygon" | "rotation" | "oriented_rectangle", count if count > 2:
            return shapes.polygon(points)
    return None
