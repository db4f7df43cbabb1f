"""From the values of --annotations and --masks to their sources.

A format's library is loaded only here: the package must load quickly, and without those for the reader.
"""

import posixpath
from collections.abc import Iterator

from beam_pipeline.errors import BuildError, UsageError
from beam_pipeline.filesystems.folder import Folder
from beam_pipeline.filesystems.objects import Clients
from beam_pipeline.format.samples import suffix
from beam_pipeline.options.settings import Settings
from beam_pipeline.sources.annotations.box_table import BoxTable
from beam_pipeline.sources.annotations.exports import annotations_in
from beam_pipeline.sources.annotations.mask_folder import MaskFolder
from beam_pipeline.sources.annotations.objects import BadAnnotation
from beam_pipeline.sources.annotations.source import AnnotationSource
from beam_pipeline.sources.annotations.texts import small_file, text_of
from beam_pipeline.sources.inputs.locations import Address
from beam_pipeline.sources.inputs.mask_places import divided
from beam_pipeline.sources.tables import files, workbook
from beam_pipeline.text import quoted

_TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".parquet", ".pq", *workbook.SUFFIXES}


def find_sources(settings: Settings, input: Folder, clients: Clients | None) -> list[AnnotationSource]:
    """Reads no more than a data.yaml, and the ends of a few files in a folder."""
    finder, sources = _Finder(settings, input, clients), list[AnnotationSource]()
    found = [each for name in settings.annotations or () for each in finder.formats_at(name)]
    for name, format_name in dict.fromkeys(found):
        sources.append(finder.annotations(name, format_name, len(sources), is_alone=len(found) == 1))
    for name in settings.masks or ():
        sources.append(finder.masks(name, len(sources)))
    return sources


class _Finder:
    def __init__(self, settings: Settings, input: Folder, clients: Clients | None) -> None:
        self._settings, self._input, self._clients = settings, input, clients
        self._root = Address(input, input.root)

    def formats_at(self, name: str) -> Iterator[tuple[str, str]]:
        """The names of its sources, each with a folder's format or a file's extension."""
        if not (location := self._existing(name, "--annotations")).is_folder():
            yield name, suffix(name)
        elif isinstance(found := annotations_in(location), str):
            yield name, found
        else:
            yield from ((posixpath.join(name, path).removeprefix("./"), suffix(path)) for path in found)

    def annotations(self, name: str, format_name: str, number: int, is_alone: bool) -> AnnotationSource:
        location, settings = Address.of(name, self._input, self._clients), self._settings
        match format_name:
            case "voc":
                from beam_pipeline.sources.annotations.voc import Voc

                return Voc(name, number, location, bool(settings.masks))
            case "labelme":
                from beam_pipeline.sources.annotations.labelme import LabelMe

                return LabelMe(name, number, location)
            case ".json":
                from beam_pipeline.sources.annotations.coco import Coco

                return Coco(name, number, location, location.stamp(), bool(settings.segment))
            case ".xml":
                from beam_pipeline.sources.annotations.cvat import Cvat

                return Cvat(name, number, location, location.stamp(), is_alone)
            case ".yaml" | ".yml":
                return self._yolo(name, number, location)
            case ending if ending in _TABLE_SUFFIXES:
                return BoxTable(name, number, location, self._table(name, "--annotations"))
        raise UsageError(
            "--annotations takes a COCO .json file, a YOLO .yaml file, a CVAT .xml file, a table of boxes, or a folder "
            f"of Pascal VOC, of LabelMe or of an export; found {quoted(location.url)}."
        )

    def masks(self, name: str, number: int) -> MaskFolder:
        (folder, pattern), settings = divided(name), self._settings
        if not (location := self._existing(folder, "--masks")).is_folder():
            raise UsageError(f"--masks takes a folder or a glob in quotes, and {quoted(location.url)} is a file.")
        if not pattern and location.as_reached_from(self._root).holds(self._root):
            glob = f"{location.url}/**/*_mask.png"
            raise UsageError(
                f"--masks {quoted(location.url)} holds the images too, so masks could not be told from them. "
                f"Give a folder that has only masks, or a glob in quotes, such as {quoted(glob)}."
            )
        tables = tuple(
            self._table(it, "--mask-classes") for it in settings.mask_classes or () if settings.has_class_masks
        )
        return MaskFolder(name, number, location, not settings.annotations, not settings.has_class_masks, tables)

    def _yolo(self, name: str, number: int, location: Address) -> AnnotationSource:
        from beam_pipeline.sources.annotations.yolo import Yolo
        from beam_pipeline.sources.annotations.yolo_config import parse_config

        try:
            config = parse_config(text_of(small_file(location, stamp := location.stamp())))
        except BadAnnotation as bad:
            raise BuildError(f"The {Yolo.title} {quoted(location.url)} {bad}.") from None
        return Yolo(name, number, location, stamp, config, self._root, self._settings.captions)

    def _table(self, name: str, option: str) -> files.TableFile:
        if self._existing(name, option).is_folder():
            raise UsageError(f"{option} takes a table, and {quoted(name)} is a folder.")
        return files.find(name, self._input, self._clients, self._settings.text_encoding)

    def _existing(self, name: str, option: str) -> Address:
        location = Address.of(name, self._input, self._clients)
        if not (location.is_folder() or location.is_file()):
            meant = self._root / location.name
            hint = f"There is {quoted(meant.url)}. " if meant.is_folder() or meant.is_file() else ""
            raise BuildError(
                f"{quoted(location.url)} does not exist, so nothing was published. {hint}"
                f"Put it back, or give its path in {option}."
            )
        return location
