"""Which of the input's files --masks names, also where a link leads to them from either side."""

import os
import posixpath
import re
from collections.abc import Callable
from typing import NamedTuple

from beam_pipeline.filesystems.folder import Folder
from beam_pipeline.format.samples import IMAGE_SUFFIXES, suffix
from beam_pipeline.options.settings import Settings
from beam_pipeline.sources.inputs.file_names import is_outside
from beam_pipeline.sources.inputs.selection import matches

_VOC_MASKS = re.compile(r"(^|/)Segmentation(Class|Object)\w*$")


def divided(name: str) -> tuple[str, str]:
    """A value of --masks as a folder, and the pattern below that if it is a glob."""
    wildcard = re.search(r"[^/]*[*?]", name)
    if not wildcard:
        return name, ""
    folder = name[: wildcard.start()]
    return folder.rstrip("/") or folder, name[wildcard.start() :]


def takes(pattern: str, path: str) -> bool:
    """`path` is below the pattern's folder."""
    return not pattern or matches((f"/{pattern}",), path)


class MaskPlaces(NamedTuple):
    places: tuple[tuple[str, str], ...] = ()  # each a folder's URL, ending in "/", and a pattern below it
    is_annotated: bool = False

    @classmethod
    def of(cls, root: Folder, settings: Settings) -> "MaskPlaces":
        places = []
        for folder, pattern in map(divided, settings.masks or ()):
            places += [(url, pattern) for url in _spellings(folder if is_outside(folder) else root.url(folder))]
        return cls(tuple(places), settings.is_annotated)

    def holds_only_masks(self, root: Folder, folder: str) -> bool:
        """Pascal VOC's masks have the stems of its images, so they are known without --masks too."""
        if self.is_annotated and _VOC_MASKS.search(folder):
            return True
        whole = tuple(url for url, pattern in self.places if not pattern)
        return bool(whole) and any(url.startswith(whole) for url in _spellings(root.url(folder)))

    def by_name_in(self, root: Folder, folder: str) -> Callable[[str], bool] | None:
        """Tells from its name whether a glob takes a file of this folder. None if none could."""
        globs = [(url, pattern) for url, pattern in self.places if pattern]
        below = [
            (own.removeprefix(url), pattern)
            for own in (_spellings(root.url(folder)) if globs else ())
            for url, pattern in globs
            if own.startswith(url)
        ]

        def is_mask(name: str) -> bool:
            return suffix(name) in IMAGE_SUFFIXES and any(takes(pattern, path + name) for path, pattern in below)

        return is_mask if below else None


def _spellings(folder: str) -> set[str]:
    return {posixpath.join(url, "") for url in (folder, folder if "://" in folder else os.path.realpath(folder))}
