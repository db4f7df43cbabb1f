"""A YOLO dataset: the images that its data.yaml points to, and a text file of boxes for each."""

import functools
import itertools
import json
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass

from beam_pipeline.filesystems.folder import Stamp
from beam_pipeline.format.samples import IMAGE_SUFFIXES, Header, ListingHashes, Source, suffix
from beam_pipeline.sources.annotations.objects import BadAnnotation, Drawing
from beam_pipeline.sources.annotations.source import Annotation, AnnotationSource, Survey, files_in
from beam_pipeline.sources.annotations.texts import Overlaps, listed_images, number_in, small_file, text_of
from beam_pipeline.sources.annotations.yolo_config import Config
from beam_pipeline.sources.annotations.yolo_labels import LabelFiles, usual_folder
from beam_pipeline.sources.inputs.locations import Address
from beam_pipeline.sources.names import comparable, splits_in
from beam_pipeline.text import quoted, some

_MOST_SHARE = 2  # a larger number is no share of the image, and so probably pixels


@dataclass(frozen=True)
class Yolo(AnnotationSource):
    stamp: Stamp
    config: Config
    input: Address
    has_captions: bool

    format = "yolo"
    title = "YOLO file"
    pairing_rule = "Its train, val and test must lead to images in INPUT"
    pairs_by = "url"

    def annotations(self) -> Iterator[Annotation]:
        return iter(self._listed()[0])

    def survey(self) -> Survey:
        annotations, warnings = self._listed()
        total = ListingHashes.of([Source(self.name, *self.stamp)]) + self._hash_of(annotations)
        return Survey(total, ("boxes",), self.config.names, warnings=tuple(warnings))

    def drawing(self, annotation: Annotation, image: Header) -> Drawing:
        text = text_of(small_file(self.file_of(annotation), annotation.stamp)) if annotation.file else ""
        names, corners, lines, outlines = [], list[float](), [], []
        for line, words in enumerate(map(str.split, text.splitlines()), 1):
            if not words or words[0].startswith("#"):
                continue
            number, *shares = (number_in(word.rstrip(","), line) for word in words)
            shares = shares[:4] if self.config.has_keypoints or _ends_with_confidence(shares) else shares
            left, top, right, bottom = self._corners(shares, line)
            if number not in self.config.names:
                raise BadAnnotation(f"has at line {line} the class {number:g}, which {quoted(self.name)} does not name")
            names.append(self.config.names[int(number)])
            corners += left * image.width, top * image.height, right * image.width, bottom * image.height
            lines.append(line)
            points = [share * side for share, side in zip(shares, itertools.cycle((image.width, image.height)))]
            outlines.append(json.dumps([points]).encode() if len(points) > 4 else b"")
        return Drawing(names, corners, lines=lines, outlines=outlines)

    def _corners(self, shares: list[float], line: int) -> tuple[float, float, float, float]:
        """A polygon, or a turned rectangle, gives the box around it."""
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
        labels, overlaps, warnings = LabelFiles(), Overlaps(), list[str]()
        in_input = functools.cache(lambda folder: folder.as_reached_from(self.input))
        found: dict[Address, Annotation] = {}
        for split, image in self._images(labels, warnings):
            if earlier := found.get(image):
                overlaps.add(earlier.split or "", split)
                continue
            file, stamp = labels.take(image)
            if self.has_captions and file and file.parent == image.parent:
                raise self.refusal(
                    f"has labels beside the images, such as {quoted(file.url)}. Those are no --captions."
                )
            url = comparable((in_input(image.parent) / image.name).url)
            found[image] = Annotation(self.number, self._where(image), url, split, file and file.url, stamp)
        if not found:
            entries = some([entry for _, entry in self.config.entries])
            raise self.refusal(f"leads to no image: it has {entries}. Give those paths from the file's own folder.")
        if not any(annotation.file for annotation in found.values()):
            expected = usual_folder((image := next(iter(found))).parent)
            raise self.refusal(
                f"leads to no label file. That of {quoted(image.url)} would be in {quoted(expected.url)}, or beside it."
            )
        alone = [
            Annotation(self.number, self._where(file), file.url, stamp=stamp) for file, stamp in labels.left_over()
        ]
        return [*found.values(), *alone], [*warnings, *overlaps.warnings(self.name)]

    def _images(self, labels: LabelFiles, warnings: list[str]) -> Iterator[tuple[str, Address]]:
        """Each with its split."""
        home = self.location.parent
        for split, entry in self.config.entries:
            if not (places := self._places(entry)):  # exports name a test folder that they have not made
                warnings.append(f"{quoted(self.name)} has {quoted(entry)} for {split}, and there is no such path.")
                continue
            if not home.holds((target := places[0]).as_reached_from(home)) and (
                own := next(filter(home.holds, places), None)
            ):
                warnings.append(
                    f"{quoted(self.name)} leads to {quoted(target.url)} for {split}, not to {quoted(own.url)}."
                )
            if target.is_folder():
                labels.expect_all_taken(target)
                paths = sorted(file.path for file in files_in(target) if suffix(file.path) in IMAGE_SUFFIXES)
                yield from ((split, target / path) for path in paths)
            else:
                yield from ((split, image) for image in self._in_list(target))

    def _where(self, file: Address) -> str:
        return posixpath.relpath(f"/{file.url}", f"/{self.location.parent.url}")

    def _places(self, entry: str, least_parts: int = 2) -> list[Address]:
        """The existing ones that it could mean: those with the input's images first, and then the most literal."""
        home, path, input = self.location.parent, self.config.path, self.input
        places = [home / path / entry, *_readings(entry, home, least_parts)]
        places += [input / path / entry, *_readings(entry, input, least_parts)]
        existing = [place for place in dict.fromkeys(places) if place.is_folder() or place.is_file()]
        return sorted(existing, key=lambda it: not (it.holds(input) or input.holds(it.as_reached_from(input))))

    def _in_list(self, file: Address) -> Iterator[Address]:
        """A folder is looked for once, and not each image. Darknet writes data/obj/1.jpg, from above the dataset."""
        folders: dict[str, Address] = {}
        for line in listed_images(file, file.stamp()):
            folder, name = posixpath.split(line.replace("\\", "/"))
            if folder not in folders:
                beside = file.parent / folder
                is_beside = not posixpath.isabs(folder) and beside.is_folder()
                folders[folder] = beside if is_beside else next(iter(self._places(folder, least_parts=1)), beside)
            yield folders[folder] / name


def _ends_with_confidence(shares: list[float]) -> bool:
    """As Ultralytics writes predictions. Others put it first, so a box that fits only that way is refused."""

    def fits(x: float, y: float, width: float, height: float) -> bool:
        return max(abs(x - 0.5) + width / 2, abs(y - 0.5) + height / 2) <= 0.52

    return len(shares) == 5 and 0 <= shares[4] <= 1 and (fits(*shares[:4]) or not fits(*shares[1:]))


def _readings(entry: str, base: Address, least_parts: int) -> Iterator[Address]:
    """Exports say ../train/images for train/images, or begin with the folders of another machine.

    Fewer than `least_parts` must name a split, since `images` alone could be any split's.
    """
    yield base / entry
    parts = [part for part in entry.split("/") if part not in ("", ".", "..")]
    for start in range(len(parts)):
        if not start or len(parts) - start >= least_parts or splits_in(parts[-1]):
            yield base / "/".join(parts[start:])
