"""The XML file of the export "CVAT for images"."""

from collections.abc import Iterator
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from beam_pipeline.filesystems.folder import Stamp
from beam_pipeline.format.samples import ListingHashes, Source
from beam_pipeline.options.split_names import SPLIT_SPELLINGS
from beam_pipeline.sources.annotations import shapes
from beam_pipeline.sources.annotations.objects import BadAnnotation, Drawing, class_name, stated_size
from beam_pipeline.sources.annotations.source import Annotation, AnnotationSource, Survey
from beam_pipeline.sources.annotations.texts import number_in
from beam_pipeline.sources.annotations.xml_files import line_of, parsed
from beam_pipeline.sources.names import comparable
from beam_pipeline.text import printable


@dataclass(frozen=True)
class Cvat(AnnotationSource):
    stamp: Stamp
    is_alone: bool  # a task's subset is a split only beside other files, or the dataset could have no train

    format = "cvat"
    title = "CVAT file"
    pairing_rule = "An image's name must be the end of its path, or end with that path"
    pairs_by = "path"
    draws_rectangles = True

    def hashes(self) -> ListingHashes:
        return ListingHashes.of([Source(self.name, *self.stamp)])

    def survey(self) -> Survey:
        return Survey(self.hashes(), ("boxes",))

    def annotations(self) -> Iterator[Annotation]:
        try:
            root = parsed(self.location.read(self.stamp))
            _check_layout(root)
            of_all = "" if self.is_alone else root.findtext("meta/*/subset", "")
            for image in root.iterfind("image"):
                split = SPLIT_SPELLINGS.get(image.get("subset", of_all).strip().lower())
                name, where = comparable(_text(image, "name")), f"line {line_of(image)}"
                if subset := image.get("subset"):  # a project's export has a folder for each, unless it has no images
                    name = f"../{comparable(subset)}/{name}"
                yield Annotation(self.number, where, name, split, drawing=_drawing(image))
        except BadAnnotation as bad:
            raise self.refusal(f"{bad}.") from None


def _check_layout(root: Element) -> None:
    if root.tag == "annotation":
        raise BadAnnotation("is one image's file of Pascal VOC. Give --annotations the folder that holds them all")
    if root.tag != "annotations":
        raise BadAnnotation(f"is not in CVAT's layout: it begins with <{printable(root.tag)}>, not <annotations>")
    if root.find("track") is not None:
        raise BadAnnotation('has tracks, which name no files. Export it as "CVAT for images"')


def _drawing(image: Element) -> Drawing:
    sketch = shapes.Sketch()
    for shape in sorted(image, key=lambda it: _number(it, "z_order", 0)):
        if figure := _figure(shape):
            group = shape.get("group_id")
            sketch.add(class_name(_text(shape, "label")), figure, None if group == "0" else group)
        else:
            sketch.skip(class_name(shape.get("label", "")), shape.tag)
    return sketch.drawing(stated_size(_number(image, "height", 0), _number(image, "width", 0)))


def _figure(shape: Element) -> shapes.Figure | None:
    line, degrees = line_of(shape), _number(shape, "rotation", 0)
    match shape.tag:
        case "box":
            left, top, right, bottom = (_number(shape, name) for name in ("xtl", "ytl", "xbr", "ybr"))
            return shapes.rectangle(left, top, right, bottom, degrees)
        case "ellipse":
            x, y, radius_x, radius_y = (_number(shape, name) for name in ("cx", "cy", "rx", "ry"))
            return shapes.ellipse((x, y), radius_x, radius_y, degrees)
        case "polygon":
            points = (point.partition(",") for point in _text(shape, "points").strip("; ").split(";"))
            return shapes.polygon([(number_in(x, line), number_in(y, line)) for x, _, y in points])
        case "mask":
            left, top, width, height = (round(_number(shape, name)) for name in ("left", "top", "width", "height"))
            rows = [round(number_in(count, line)) for count in _text(shape, "rle").split(",")]
            # Some releases of CVAT state a window that is one pixel too small each way.
            grown = (width + 1) * (height + 1) == sum(rows)
            return shapes.brush(left, top, width + grown, height + grown, rows=rows)
    return None


def _text(element: Element, name: str) -> str:
    if not (text := element.get(name, "")).strip():
        raise BadAnnotation(f"has no {name} in the <{printable(element.tag)}> at line {line_of(element)}")
    return text


def _number(element: Element, name: str, default: float | None = None) -> float:
    if default is not None and not element.get(name, "").strip():
        return default
    return number_in(_text(element, name), line_of(element))
