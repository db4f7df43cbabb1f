"""An archive's contents in outline: all that is needed to decide where they belong."""

import os
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from beam_pipeline.format.samples import IMAGE_SUFFIXES, suffix
from beam_pipeline.sources.archives.kinds.fields import Schema
from beam_pipeline.sources.archives.kinds.zips import DOS_NAME
from beam_pipeline.sources.archives.members import Member
from beam_pipeline.sources.inputs.file_names import archive_stem, is_clutter
from beam_pipeline.sources.labels.not_classes import may_hold_labels

_MOST_FOLDERS = 50


@dataclass
class ArchiveContents:
    """Of a stored archive, or of one inside it."""

    parent: int | None = None  # the position of the archive that holds it, in the same index
    member: Member | None = None  # what it is there
    parts: list[tuple[int, int]] = field(default_factory=list)  # the start and length of its members in the index
    members: int = 0
    images: int = 0
    inner_images: int = 0  # in the archives inside it. One that cannot be read counts as an image
    wrappers: list[str] = field(default_factory=list)  # the folders around all images and labels, from the outside in
    folders: list[str] = field(default_factory=list)  # some of those with images, directly inside the wrappers
    depth: int = 0  # the most folders around an image
    only_file: str | None = None  # its name, if there is just one
    schema: Schema | None = None  # if it is Parquet or a WebDataset
    dos_name: str = ""  # a name that had to be read as code page 437
    fault: Literal["damaged", "not_read"] | None = None
    cause: str = ""  # follows the archive's name in a sentence
    hidden: int | None = None  # the images that damage hides, if that is known

    @property
    def may_have_images(self) -> bool:
        return bool(self.images or self.inner_images or self.fault)


class Outliner:
    def __init__(self, has_bare_images: bool) -> None:
        """`has_bare_images` if a file without an extension may be taken for an image."""
        self._suffixes = IMAGE_SUFFIXES | {""} if has_bare_images else IMAGE_SUFFIXES
        self._with_labels: set[str] = set()
        self._with_images: set[str] = set()
        self._with_files: set[str] = set()
        self._folders: set[str] = set()
        self._files, self._images, self._last, self._dos_name = 0, 0, "", ""

    def is_image(self, member: Member) -> bool:
        is_file = member.kind in ("file", "unreadable", "broken_link")
        return is_file and suffix(member.name) in self._suffixes and not is_clutter(member.name)

    def add(self, member: Member, holds_images: bool) -> None:
        """`holds_images` for an archive that does."""
        if is_clutter(member.name):
            return
        if member.kind == "folder":
            self._folders.add(member.name)
            return
        folder, _, name = member.name.rpartition("/")
        if member.note == DOS_NAME:
            self._dos_name = self._dos_name or member.name
        self._with_files.add(folder)
        self._files, self._last = self._files + 1, member.name
        if self.is_image(member):
            self._images += 1
            self._with_images.add(folder)
        elif holds_images:
            self._with_images.add(posixpath.join(folder, archive_stem(name)))
            self._with_labels.add(folder)  # so that the archive's own name is no wrapper
        elif folder not in self._with_labels and (member.kind == "archive" or may_hold_labels(member.name)):
            self._with_labels.add(folder)

    def bare_folders(self) -> Iterator[Member]:
        """Those with neither an image nor a folder in them. They may be classes, as they would be on a disk."""
        every, around = self._folders | self._with_files | self._with_images, set[str]()
        for folder in every:
            while folder and (folder := posixpath.dirname(folder)) not in around:
                around.add(folder)
        for folder in sorted(every - around - self._with_images - {""}):
            yield Member(f"{folder}/", "folder_of_other_files" if folder in self._with_files else "empty_folder")

    def describe(self, contents: ArchiveContents) -> None:
        """A README or a licence beside a wrapper leaves it one."""
        counting = self._with_images | self._with_labels if self._with_images else self._with_files
        if len(self._with_images) == 1:  # beside other folders, that one is a class
            parent = posixpath.dirname(min(self._with_images))
            counting |= {it for it in self._folders | self._with_files if it and posixpath.dirname(it) == parent}
        paths = [folder.split("/") if folder else [] for folder in counting]
        contents.wrappers = list(os.path.commonprefix(paths))  # noqa: RUF071
        contents.depth = max((folder.count("/") + 1 for folder in self._with_images if folder), default=0)
        contents.images, contents.dos_name = self._images, self._dos_name
        below = (folder.split("/")[len(contents.wrappers) :] for folder in self._with_images if folder)
        contents.folders = sorted({parts[0] for parts in below if parts})[:_MOST_FOLDERS]
        contents.only_file = self._last if self._files == 1 else None
