"""A YOLO dataset: the images that its data.yaml points to, and a text file of boxes for each."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass

from beam_pipeline.filesystems.folder import Stamp
from beam_pipeline.format.samples import IMAGE_SUFFIXES, Header, Source, listing_hash, suffix
from beam_pipeline.sources.annotations.objects import BadAnnotation, Drawing
from beam_pipeline.sources.annotations.source import Annotation, AnnotationSource, Survey, files_in
from beam_pipeline.sources.annotations.texts import Overlaps, listed_images, number_in, small_file, text_of
from beam_pipeline.sources.annotations.yolo_config import Config
from beam_pipeline.sources.locations import Address
from beam_pipeline.sources.names import comparable, stem
from beam_pipeline.text import quoted, some

_LAST_IMAGES_FOLDER = re.compile(r"(.*/)(?:images|jpegimages)(?=/|$)", re.IGNORECASE)
_ABSOLUTE = re.compile(r"/|[A-Za-z]:/|~")
_NOT_A_LABEL = "classes"
_MOST_SHARE = 2  # a larger number is no share of the image, and so probably pixels


@dataclass(frozen=True)
class Yolo(AnnotationSource):
    stamp: Stamp
    config: Config
    input: Address

    format = "yolo"
    title = "YOLO file"
    pairing_rule = "Its train, val and test must lead to images in INPUT"

    def annotations(self) -> Iterator[Annotation]:
        return iter(self._listed()[0])

    def survey(self) -> Survey:
        annotations, warnings = self._listed()
        total = listing_hash(Source(self.name, *self.stamp)) + self._hash_of(annotations)
        return Survey(total, ("boxes",), self.config.names, warnings=tuple(warnings))

    def drawing(self, annotation: Annotation, image: Header) -> Drawing:
        text = text_of(small_file(self.file_of(annotation), annotation.stamp)) if annotation.file else ""
        names, corners, lines = [], list[float](), []
        for line, words in enumerate(map(str.split, text.splitlines()), 1):
            if not words or words[0].startswith("#"):
                continue
            number, *shares = (number_in(word.rstrip(","), line) for word in words)
            left, top, right, bottom = self._corners(shares, line)
            if number not in self.config.names:
                raise BadAnnotation(f"has at line {line} the class {number:g}, which {quoted(self.name)} does not name")
            names.append(self.config.names[int(number)])
            corners += left * image.width, top * image.height, right * image.width, bottom * image.height
            lines.append(line)
        return Drawing(names, corners, lines=lines)

    def _corners(self, shares: list[float], line: int) -> tuple[float, float, float, float]:
        """A polygon, or a turned rectangle, gives the box around it."""
        shares = shares[:4] if self.config.has_keypoints else shares
        if len(shares) < 4 or len(shares) % 2:
            raise BadAnnotation(
                f"has at line {line} {len(shares) + 1} values, in place of a class, the centre's x and y, "
                "a width and a height, with spaces between them"
            )
        if max(shares) > _MOST_SHARE:
            raise BadAnnotation(f"has at line {line} the value {max(shares):g}, in place of a share from 0 to 1")
        if len(shares) > 4:
            return min(shares[::2]), min(shares[1::2]), max(shares[::2]), max(shares[1::2])
        x, y, width, height = shares
        return x - width / 2, y - height / 2, x + width / 2, y + height / 2

    def _listed(self) -> tuple[list[Annotation], list[str]]:
        labels, overlaps, warnings = _LabelFiles(), Overlaps(), []
        found: dict[str, Annotation] = {}
        is_whole = True  # whether every image is named that a label file could be of
        for split, entry in self.config.entries:
            if (target := self._find(entry)) is None:  # exports name a test folder that they have not made
                warnings.append(f"{quoted(self.name)} has {quoted(entry)} for {split}, and there is no such path.")
                continue
            is_whole &= (is_folder := target.is_folder())
            paths = (file.path for file in files_in(target) if suffix(file.path) in IMAGE_SUFFIXES)
            for image in (target / path for path in sorted(paths)) if is_folder else self._in_list(target):
                if earlier := found.get(image.url):
                    overlaps.add(earlier.split or "", split)
                else:
                    found[image.url] = self._annotation(image, split, *labels.take(image))
        if not found:
            entries = some([entry for _, entry in self.config.entries])
            raise self.refusal(f"leads to no image: it has {entries}. Give those paths from the file's own folder.")
        if not any(annotation.file for annotation in found.values()):
            expected = _label_folders((image := self.location._replace(url=min(found))).parent)[0]
            raise self.refusal(
                f"leads to no label file. That of {quoted(image.url)} would be in {quoted(expected.url)}, or beside it."
            )
        alone = [self._annotation(file, None, file.url, stamp) for file, stamp in labels.left_over() if is_whole]
        return [*found.values(), *alone], [*warnings, *overlaps.warnings(self.name)]

    def _annotation(self, image: Address, split: str | None, file: str | None, stamp: Stamp) -> Annotation:
        where = posixpath.relpath(f"/{image.url}", f"/{self.location.parent.url}")
        return Annotation(self.number, where, comparable(image.url), split, file, stamp)

    def _find(self, entry: str) -> Address | None:
        """Of the places that it could mean, the first that exists; one with the input's images counts before others."""
        home = self.location.parent
        places = [home / self.config.path / entry, *_readings(entry, home), *_readings(entry, self.input)]
        existing = [place for place in dict.fromkeys(places) if place.is_folder() or place.is_file()]
        near = (place for place in existing if place.holds(self.input) or self.input.holds(place))
        return next(near, existing[0] if existing else None)

    def _in_list(self, file: Address) -> Iterator[Address]:
        """A folder is looked for once, and not each image."""
        folders: dict[str, Address] = {}
        for line in listed_images(file, file.stamp()):
            folder, name = posixpath.split(line.replace("\\", "/"))
            if folder not in folders:
                beside = file.parent / folder
                is_beside = not _ABSOLUTE.match(folder) and beside.is_folder()
                # Darknet writes data/obj/1.jpg, from the folder above the dataset.
                found = beside if is_beside else self._find(folder) or self._find(f"/{folder}")
                folders[folder] = found or beside
            yield folders[folder] / name


def _readings(entry: str, base: Address) -> Iterator[Address]:
    """Exports say ../train/images for train/images, and an absolute path may be another machine's."""
    yield base / entry
    parts = [part for part in entry.split("/") if part not in ("", ".", "..")]
    for start in range(len(parts) if _ABSOLUTE.match(entry) else min(len(parts), 1)):
        if not start or parts[start:] != ["images"]:  # that alone could be any split's
            yield base / "/".join(parts[start:])


def _label_folders(images: Address) -> list[Address]:
    """Where the labels of the images in this folder may lie, the likeliest first."""
    usual = images._replace(url=_LAST_IMAGES_FOLDER.sub(r"\1labels", images.url, count=1))
    return [folder for folder in (usual, images / "labels", images.parent / "labels") if folder != images]


class _LabelFiles:
    """Lists each folder once."""

    def __init__(self) -> None:
        self._folders: dict[Address, dict[str, tuple[str, Stamp]]] = {}
        self._searched: dict[Address, list[Address]] = {}
        self._taken: set[tuple[Address, str]] = set()

    def take(self, image: Address) -> tuple[str | None, Stamp]:
        """The URL and stamp of its label file, if it has one."""
        name, beside = stem(comparable(image.name)), image.parent
        if beside not in self._searched:
            # Only one folder of labels: in another, 1.txt may be of another split's 1.jpg.
            own = next((folder for folder in _label_folders(beside) if self._listing(folder)), None)
            self._searched[beside] = [own, beside] if own else [beside]
        for folder in self._searched[beside]:
            if file := self._listing(folder).get(name):
                self._taken.add((folder, name))
                return (folder / file[0]).url, file[1]
        return None, Stamp()

    def left_over(self) -> Iterator[tuple[Address, Stamp]]:
        """Those of no image. A text file among the images may be anything."""
        for folder in dict.fromkeys(folders[0] for folders in self._searched.values() if len(folders) > 1):
            for name, (file, stamp) in sorted(self._listing(folder).items()):
                if (folder, name) not in self._taken:
                    yield folder / file, stamp

    def _listing(self, folder: Address) -> dict[str, tuple[str, Stamp]]:
        if folder not in self._folders:
            entries = folder.folder.entries() if folder.is_folder() else ()
            texts = (it for it in entries if it.kind == "file" and suffix(it.name) == ".txt" and it.name[0] != ".")
            self._folders[folder] = {comparable(it.name[: -len(".txt")]): (it.name, it.stamp) for it in texts}
            self._folders[folder].pop(_NOT_A_LABEL, None)
        return self._folders[folder]
