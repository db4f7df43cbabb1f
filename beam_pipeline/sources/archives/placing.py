"""Where the archives of one folder belong: each in a folder of its name, or merged into that folder.

docs/archives.md gives the rules by example. A first build's choices are stored, so that no path changes in an update.
"""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from beam_pipeline.errors import BuildError
from beam_pipeline.sources.archives.contents import ArchiveContents
from beam_pipeline.sources.inputs.file_names import archive_stem
from beam_pipeline.sources.labels.split_folders import split_name
from beam_pipeline.sources.names import words_in
from beam_pipeline.text import some

_NUMBERED = re.compile(r"(.*?)[-_. ]*\(?(\d+)\)?([-_]of[-_]\d+.*)?")
_OF_A_PART = re.compile(r"-\d{8}T\d{6}Z(-\d+)?$|[-_. ]*(?<![a-z])(part|shard|batch|chunk|vol)$", re.IGNORECASE)
_YEAR = re.compile(r"(19|20)\d\d")
_PART = frozenset("part parts shard shards batch chunk vol volume".split())
# Words that say nothing of what the images show.
GENERIC_WORDS = _PART | set("archive data dataset download export extra files image images img imgs more new".split())
GENERIC_WORDS |= set("all photos pics pictures set".split())
_CLASS = frozenset("class label category cls id person subject".split())
_WORDNET_ID = re.compile(r"n\d{8}")


class Choice(NamedTuple):
    """For one archive, or for all of a numbered series."""

    into: Literal["here", "its_name", "series_name"]
    drops_own_name: bool = True  # cat.zip often holds cat/
    wrappers: int = 0  # the lone folders that are dropped after that


class Candidate(NamedTuple):
    name: str  # of its file
    contents: ArchiveContents
    is_named_as_a_folder: bool = False  # by an option, as masks.zip is by --masks

    @property
    def stem(self) -> str:
        return archive_stem(self.name)

    @property
    def series(self) -> str | None:
        """images for images_001.zip. None without such a number, as for train2017.zip."""
        found = _NUMBERED.fullmatch(self.stem)
        return found[1] if found and (not _YEAR.fullmatch(found[2]) or words_in(found[1]) & _PART) else None

    @property
    def subject(self) -> str:
        """Of a series: cats for cats_part1.zip, and for cats-20240101T120000Z-001.zip as Google Drive names it."""
        return _OF_A_PART.sub("", self.series or "")

    @property
    def own_wrappers(self) -> int:
        """Those that are named after the archive, or after a part, as batch_2/ is."""

        def is_own(name: str) -> bool:
            is_a_part = bool(words_in(name) and words_in(name) <= _PART and self.series)
            return is_a_part or name.casefold() in (self.stem.casefold(), _are_parts(self) and self.subject.casefold())

        wrappers = self.contents.wrappers
        return next((at for at, name in enumerate(wrappers) if not is_own(name)), len(wrappers))

    def folders_after(self, count: int) -> list[str]:
        """Those with images, below its own name and that many more wrappers."""
        return self.contents.wrappers[self.own_wrappers + count :][:1] or self.contents.folders

    @property
    def spare_wrappers(self) -> list[str]:
        """Those after its own name that are neither a split nor, with images directly in them, perhaps a class."""
        inner = self.contents.wrappers[self.own_wrappers :]
        inner = inner if self.contents.folders else inner[:-1]
        return inner[: next((at for at, name in enumerate(inner) if split_name(name)), len(inner))]

    def wrapper(self, choice: Choice) -> str:
        count = self.own_wrappers * choice.drops_own_name + min(choice.wrappers, len(self.spare_wrappers))
        return "".join(f"{name}/" for name in self.contents.wrappers[:count])

    def folder(self, choice: Choice) -> str:
        return {"here": "", "its_name": f"{self.stem}/", "series_name": f"{self.subject}/"}[choice.into]


def lone_wrapper(archive: Candidate) -> str:
    """Of an archive that stands for a folder itself. One lone folder of images is then no class."""
    wrappers = archive.contents.wrappers
    count = archive.own_wrappers + len(archive.spare_wrappers) or int(bool(wrappers and not split_name(wrappers[0])))
    return "".join(f"{name}/" for name in wrappers[:count])


@dataclass(frozen=True)
class Surroundings:
    folder: str  # empty, or with "/" at its end
    known: Collection[str]  # the folders beside the archives, and the dataset's classes
    has_other_images: bool
    takes_classes_from_folders: bool
    has_label_option: bool

    @property
    def is_in_a_class(self) -> bool:
        return not all(map(split_name, filter(None, self.folder.split("/"))))


def choose(
    archives: Sequence[Candidate], around: Surroundings, before: Mapping[str, Choice]
) -> tuple[list[Choice], dict[str, Choice]]:
    """One for each archive, and the same as they are stored: by the folder and the name, with # for a number."""
    groups = _grouped(archives, around.folder, before)
    with_images = [
        group for group in groups.values() if group[0].contents.may_have_images and not group[0].is_named_as_a_folder
    ]
    choices = {}
    for key, group in groups.items():
        earlier = (before.get(name) for name in (key, *(around.folder + it.stem for it in group)))
        others = [other for other in with_images if other is not group]
        is_all = len(groups) == 1 and not around.known
        choices[key] = next(filter(None, earlier), None) or _choose(group, key.endswith("#"), is_all, others, around)
    by_name = {archive.name: choices[key] for key, group in groups.items() for archive in group}
    return [_without_a_new_wrapper(it, by_name[it.name], around) for it in archives], choices


def _without_a_new_wrapper(archive: Candidate, choice: Choice, around: Surroundings) -> Choice:
    """A later part, or one that was packed again, may have the known classes inside a folder that the first lacked."""
    spare = archive.spare_wrappers
    if choice.into != "here" or not (choice.drops_own_name and around.takes_classes_from_folders):
        return choice
    holds_known = set(spare).isdisjoint(around.known) and not _folders_of([archive]).isdisjoint(around.known)
    return choice._replace(wrappers=len(spare)) if holds_known else choice


def _grouped(archives: Sequence[Candidate], folder: str, before: Collection[str]) -> dict[str, list[Candidate]]:
    stems = defaultdict(set)
    for archive in archives:
        stems[archive.series].add(archive.stem)
    groups = defaultdict(list)
    for archive in archives:
        series, key = archive.series, f"{folder}{archive.series}#"
        is_numbered = series is not None and (len(stems[series]) > 1 or key in before or _are_parts(archive))
        groups[key if is_numbered else folder + archive.stem].append(archive)
    return groups


def _choose(
    group: list[Candidate], is_series: bool, is_all: bool, others: list[list[Candidate]], around: Surroundings
) -> Choice:
    """`is_all` if the folder has no other archive and no subfolder. `others` are the other groups with images."""
    first, whole = group[0], [it for it in group if it.contents.images or it.contents.inner_images]
    if any(it.is_named_as_a_folder for it in group):
        return Choice("series_name" if is_series and first.subject else "its_name")
    if not whole:  # tables or annotations, which go where unzip would put them
        is_loose = not (first.contents.wrappers or first.contents.only_file or around.takes_classes_from_folders)
        return Choice("its_name" if is_loose else "here", drops_own_name=False)
    lone = os.path.commonprefix([it.spare_wrappers for it in whole])  # noqa: RUF071
    folders = {folder for it in whole for folder in it.folders_after(len(lone))}
    are_splits = bool(folders) and all(map(split_name, folders))
    is_alone = not (others or around.has_other_images)
    name, own_folder = (first.subject, Choice("series_name")) if is_series else (first.stem, Choice("its_name"))
    merged, is_generic = Choice("here", wrappers=len(lone)), words_in(name) <= GENERIC_WORDS
    if split_name(name):
        return merged if are_splits else own_folder._replace(wrappers=len(lone))
    is_in_its_own_folder = first.contents.wrappers[:1] == [first.stem]
    if is_series and (_are_classes(first) or (is_in_its_own_folder and not around.takes_classes_from_folders)):
        return Choice("its_name")
    if not folders and is_series and _are_parts(first) and not is_generic and (first.own_wrappers or not is_alone):
        return own_folder
    if not folders:
        return Choice(_for_loose_images(group, around) if is_series else "its_name")
    if not (around.takes_classes_from_folders or (is_all and is_alone)):  # images/ must stay beside labels/
        is_shared = not is_series and folders in map(_folders_of, others) and not are_splits
        return own_folder if is_shared else Choice("here", drops_own_name=False)
    if (is_series and (is_generic or not others)) or (is_alone and not around.is_in_a_class):
        return merged
    if are_splits:  # cat.zip with train/1.jpg is a class, and june.zip with train/cat/1.jpg is none
        has_classes = first.contents.depth - first.own_wrappers - len(lone) > 1
        is_known = not folders.isdisjoint(around.known)
        return merged if is_generic or is_known or (has_classes and not first.own_wrappers) else own_folder
    if not folders.isdisjoint(around.known):
        return merged
    if first.own_wrappers or around.is_in_a_class:
        return own_folder
    if is_generic:
        return merged
    if not first.contents.folders and not is_series:  # one folder of images: a class, unless it is such as images/
        is_no_class = folders in map(_folders_of, others) or words_in(min(folders)) <= GENERIC_WORDS
        return own_folder if is_no_class else merged
    if not around.has_label_option:
        raise BuildError(
            f"Either {some([around.folder + first.name])} is a class, or the folders in it are: "
            f"{some(sorted(folders))}. Add --label top to take the archives' names for the classes, or --label parent "
            f"to take each image's own folder. To merge it with the rest, number it, as in part_1{_ending(first)}."
        )
    return own_folder


def _for_loose_images(series: list[Candidate], around: Surroundings) -> Literal["here", "its_name"]:
    if not around.takes_classes_from_folders or (_are_parts(series[0]) and not around.is_in_a_class):
        return "here"
    if around.has_label_option or around.is_in_a_class:
        return "its_name"
    raise BuildError(
        f"The archives {some([around.folder + it.name for it in series])} hold no class folders, so each may be a "
        "class, or a part of one set. Add --label top if each is a class. If they are parts, add --label none, or "
        "take the labels from a table with --table FILE --column label=NAME."
    )


def _are_parts(archive: Candidate) -> bool:
    words = words_in(archive.series or "")
    is_named_so = words & _PART or archive.subject != (archive.series or "") or (words and words <= GENERIC_WORDS)
    return bool(is_named_so or re.search(r"\d[-_]of[-_]\d", archive.stem))


def _are_classes(archive: Candidate) -> bool:
    words = words_in(archive.series or "")
    return bool(_WORDNET_ID.fullmatch(archive.stem) or (words and words <= _CLASS))


def _folders_of(group: Iterable[Candidate]) -> set[str]:
    return {folder for it in group for folder in it.folders_after(len(it.spare_wrappers))}


def _ending(archive: Candidate) -> str:
    return archive.name.removeprefix(archive.stem)
