"""A folder of Pascal VOC's XML files, with the lists of its ImageSets."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from beam_pipeline.format.samples import Header, Source, suffix
from beam_pipeline.options.split_names import SPLIT_SPELLINGS, split_order
from beam_pipeline.sources.annotations.objects import BadAnnotation, Drawing, class_name, stated_size
from beam_pipeline.sources.annotations.source import Annotation, AnnotationSource, Survey, files_in
from beam_pipeline.sources.annotations.texts import Overlaps, listed_images, number_in, small_file
from beam_pipeline.sources.annotations.xml_files import line_of, parsed
from beam_pipeline.sources.names import comparable, stem
from beam_pipeline.text import counted, printable, quoted

_LIST = re.compile(r"(?P<root>(.*/)?)ImageSets/((?P<task>Main|Segmentation)/)?(?P<name>\w+)\.txt", re.IGNORECASE)
_REST_OF_TRAIN = "trainval"


@dataclass(frozen=True)
class Voc(AnnotationSource):
    has_masks: bool  # the lists for segmentation then count before those for detection

    format = "voc"
    title = "Pascal VOC folder"
    pairing_rule = "An XML file must have its image's stem, and a line of ImageSets must be that stem"
    pairs_by = "stem"

    def annotations(self) -> Iterator[Annotation]:
        return iter(self._listed()[0])

    def survey(self) -> Survey:
        annotations, warnings = self._listed()
        gives = ("boxes",) if any(annotation.file for annotation in annotations) else ()
        return Survey(self._hash_of(annotations), gives, warnings=tuple(warnings))

    def drawing(self, annotation: Annotation, image: Header) -> Drawing | None:
        return _drawing(parsed(small_file(self.file_of(annotation), annotation.stamp))) if annotation.file else None

    def _listed(self) -> tuple[list[Annotation], list[str]]:
        """Where there are lists, an image that is in none is not named: VOC 2012 marks only the people in those."""
        files = sorted(files_in(self.location))
        xml_files = [file for file in files if suffix(file.path) == ".xml"]
        if self.location.name.lower() == "annotations" and (beside := self.location.parent / "ImageSets").is_folder():
            files = [file._replace(path=f"../ImageSets/{file.path}") for file in files_in(beside)]
        overlaps, annotations, unlisted = Overlaps(), [], []
        by_root = {root: _ImageSetLines(self._splits(lists, overlaps)) for root, lists in self._lists(files).items()}
        if not xml_files and not (by_root and self.has_masks):
            raise self.refusal("holds no XML file, and no file of COCO, YOLO or LabelMe. For masks, use --masks.")
        # A folder that has them all, whatever its name, says nothing of where their images are.
        top = posixpath.join(posixpath.commonpath([posixpath.dirname(it.path) for it in xml_files] or [""]), "")
        for file in xml_files:
            name = comparable(file.path[: -len(".xml")])
            root = max((root for root in by_root if file.path.startswith(root)), key=len, default=None)
            split = None if root is None else by_root[root].take(stem(name))
            if root is None or split:
                url = (self.location / file.path).url
                annotations.append(
                    Annotation(self.number, file.path, name.removeprefix(comparable(top)), split, url, file.stamp)
                )
            else:
                unlisted.append(file.path)
        for root, lines in by_root.items():  # an image without an XML file still has its split, and perhaps a mask
            annotations += (
                Annotation(self.number, f"{root}ImageSets:{it}", root + it, split) for it, split in lines.left()
            )
        warnings = list(overlaps.warnings(self.location.name))
        if unlisted:
            warnings.append(
                f"Not read, since no list of ImageSets has them: {counted(len(unlisted), 'XML file')} of "
                f"{quoted(self.location.name)}, such as {quoted(unlisted[0])}."
            )
        return annotations, warnings

    def _lists(self, files: list[Source]) -> dict[str, list[tuple[str, Source]]]:
        """For each folder that has ImageSets, such as VOC2007/ and VOC2012/, the lists and their splits."""
        found: dict[str, dict[str, list[tuple[str, Source]]]] = defaultdict(lambda: defaultdict(list))
        for file in files:
            if match := _LIST.fullmatch(file.path.removeprefix("../")):
                name = match["name"].lower()
                if split := SPLIT_SPELLINGS.get(name, name if name == _REST_OF_TRAIN else None):
                    found[match["root"]][(match["task"] or "main").lower()].append((split, file))
        first, second = ("segmentation", "main") if self.has_masks else ("main", "segmentation")
        return {root: tasks[first] or tasks[second] for root, tasks in found.items()}

    def _splits(self, lists: list[tuple[str, Source]], overlaps: Overlaps) -> dict[str, str]:
        splits: dict[str, str] = {}
        for split, file in sorted(lists, key=lambda pair: split_order(pair[0])):
            for line in dict.fromkeys(listed_images(self.location / file.path, file.stamp)):
                name = stem(comparable(line))
                if name in splits and split != _REST_OF_TRAIN:
                    overlaps.add(splits[name], split)
                splits.setdefault(name, "train" if split == _REST_OF_TRAIN else split)
        return splits


class _ImageSetLines:
    """Those of one ImageSets, with their splits. A line is usually a stem, but may be a path."""

    def __init__(self, splits: dict[str, str]) -> None:
        self._splits, self._taken = splits, set[str]()
        self._by_ending = {posixpath.basename(line): line for line in splits} | {line: line for line in splits}

    def take(self, name: str) -> str | None:
        """The split of the XML file that has this path, without its extension."""
        parts = name.split("/")
        for start in range(len(parts)):
            if line := self._by_ending.get("/".join(parts[start:])):
                self._taken.add(line)
                return self._splits[line]
        return None

    def left(self) -> Iterator[tuple[str, str]]:
        return ((line, split) for line, split in self._splits.items() if line not in self._taken)


def _drawing(root: Element) -> Drawing:
    if root.tag.lower() != "annotation":
        raise BadAnnotation(f"is not in Pascal VOC's layout: it begins with <{printable(root.tag)}>, not <annotation>")
    names, corners, difficult, lines, turned = [], list[float](), [], [], []
    # Pascal VOC's pixels count from 1, and a box includes its last. CVAT, which adds attributes, writes edges from 0.
    first = int(root.find("object/attributes/attribute") is None)
    for position, item in enumerate(root.findall("object")):  # a person's parts lie deeper, and are no objects
        names.append(class_name(_child(item, "name").text or ""))
        box = _child(item, "bndbox", has_text=False)
        left, top, right, bottom = (_number(_child(box, side)) for side in ("xmin", "ymin", "xmax", "ymax"))
        (left, right), (top, bottom) = _on_edges(left, right, first), _on_edges(top, bottom, first)
        corners += left, top, right, bottom
        lines.append(line_of(box))
        if item.findtext("difficult", "").strip().lower() in ("1", "true"):
            difficult.append(position)
        if (angle := item.find("attributes/attribute[name='rotation']/value")) is not None and _number(angle) % 180:
            turned.append(position)
    sides = (root.find(f"size/{side}") for side in ("height", "width"))
    size = stated_size(*(_number(side) if side is not None and (side.text or "").strip() else None for side in sides))
    return Drawing(names, corners, (), difficult, size, lines, turned)


def _on_edges(start: float, end: float, first: int) -> tuple[float, float]:
    """In the order that they were given."""
    return (start - first, end) if start <= end else (start, end - first)


def _child(parent: Element, tag: str, has_text: bool = True) -> Element:
    child = parent.find(tag)
    if child is None or (has_text and not (child.text or "").strip()):
        raise BadAnnotation(f"has no <{tag}> in the <{parent.tag}> at line {line_of(parent)}")
    return child


def _number(element: Element) -> float:
    return number_in((element.text or "").strip(), line_of(element))
