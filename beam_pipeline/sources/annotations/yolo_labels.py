"""Finding the label file of each image of a YOLO dataset."""

import re
import urllib.parse
from collections.abc import Iterator

from beam_pipeline.errors import BuildError
from beam_pipeline.filesystems.folder import Stamp
from beam_pipeline.format.samples import suffix
from beam_pipeline.sources.annotations.source import files_in
from beam_pipeline.sources.annotations.texts import BROKEN_LINK
from beam_pipeline.sources.inputs.locations import Address
from beam_pipeline.sources.names import comparable, stem
from beam_pipeline.text import quoted

_LAST_IMAGES_FOLDER = re.compile(r"(.*/)(?:images|jpegimages)(?=/|$)", re.IGNORECASE)
_NOT_A_LABEL = "classes.txt"


def usual_folder(images: Address) -> Address:
    """That of the labels of the images in this folder."""
    url, found = _LAST_IMAGES_FOLDER.subn(r"\1labels", images.url, count=1)
    return images._replace(url=url) if found else images / "labels"


class LabelFiles:
    """Lists each folder once."""

    def __init__(self) -> None:
        self._listings: dict[Address, dict[str, tuple[str, Stamp]]] = {}
        self._searched: dict[Address, list[Address]] = {}  # for each folder of images
        self._taken: dict[Address, Address] = {}  # by which image
        self._whole: list[Address] = []

    def take(self, image: Address) -> tuple[Address | None, Stamp]:
        """Its label file, if it has one: 1.txt or 1.jpg.txt for 1.jpg."""
        name, beside = comparable(image.name), image.parent
        if beside not in self._searched:
            own = [usual_folder(beside), beside / "labels", beside]
            self._searched[beside] = list(filter(self._listing, own)) or [beside.parent / "labels"]
        for folder in self._searched[beside]:
            spellings = stem(name), name, _unquoted(stem(name)), _unquoted(name)
            if entry := next(filter(None, map(self._listing(folder).get, spellings)), None):
                if (first := self._taken.setdefault(file := folder / entry[0], image)).parent != beside:
                    raise BuildError(
                        f"{quoted(file.url)} could be the labels of {quoted(first.url)} or of {quoted(image.url)}. "
                        "Give each folder of images its own labels/."
                    )
                return file, entry[1]
        return None, Stamp()

    def expect_all_taken(self, images: Address) -> None:
        """Says that every image below this folder will be asked for."""
        self._whole.append(usual_folder(images))

    def left_over(self) -> Iterator[tuple[Address, Stamp]]:
        """Those that no image took. A text file among the images is not one, since it may be anything."""
        folders = filter(Address.is_folder, dict.fromkeys(self._whole))
        files = {folder / file.path: file.stamp for folder in folders for file in sorted(files_in(folder))}
        return ((file, stamp) for file, stamp in files.items() if _is_label(file.name) and file not in self._taken)

    def _listing(self, folder: Address) -> dict[str, tuple[str, Stamp]]:
        if folder not in self._listings:
            entries = folder.folder.entries() if folder.is_folder() else ()
            files = {
                comparable(it.name[: -len(".txt")]): (it.name, it.stamp if it.kind == "file" else BROKEN_LINK)
                for it in entries
                if it.kind in ("file", "broken_link") and _is_label(it.name)
            }
            self._listings[folder] = {_unquoted(name): files[name] for name in sorted(files)} | files
        return self._listings[folder]


def _unquoted(name: str) -> str:
    """Label Studio names a label file after its image's URL: a%20b.txt for "a b.jpg"."""
    return comparable(urllib.parse.unquote(name)) if "%" in name else name


def _is_label(name: str) -> bool:
    return suffix(name) == ".txt" and name != _NOT_A_LABEL and not name.startswith(".")
