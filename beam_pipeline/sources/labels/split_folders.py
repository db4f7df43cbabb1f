"""Which folders are splits: `train`, and also `training_set` or `seg_train/seg_train`, but not `train_station`."""

import functools
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from beam_pipeline.errors import BuildError
from beam_pipeline.options.split_names import SPLIT_SPELLINGS
from beam_pipeline.sources.names import words_in
from beam_pipeline.text import quoted, some

CLASSES, SPLITS, SPLITS_IN_CLASSES = "classes", "splits", "splits_in_classes"  # what the top folders are
Outline = tuple[str, ...]  # as much of a folder's path as the layout depends on

_PLAIN = "set sets data dataset image images img imgs photos pics pictures files folder dir split samples v".split()
_RUN_TOGETHER = re.compile(rf"({'|'.join(SPLIT_SPELLINGS)})(?=(?:{'|'.join(_PLAIN)})(?![a-z]))", re.IGNORECASE)
UNCLEAR_SPLITS = frozenset("eval evaluation dev holdout heldout".split())  # val to some, and test to others
_OR_CLASSES = "add --layout classes to read no folder as a split"


class SplitName(NamedTuple):
    split: str
    subject: frozenset[str]  # the other words that say something: seg in seg_train, and none in training_set


@functools.lru_cache(maxsize=4096)
def split_name(folder: str) -> SplitName | None:
    words = words_in(_RUN_TOGETHER.sub(r"\1 ", folder))
    splits = {SPLIT_SPELLINGS[word] for word in words if word in SPLIT_SPELLINGS}
    return SplitName(splits.pop(), words.difference(SPLIT_SPELLINGS, _PLAIN)) if len(splits) == 1 else None


def exact_split(folder: str) -> str | None:
    return SPLIT_SPELLINGS.get(folder.lower())


@functools.lru_cache(maxsize=4096)
def outline(folder: str) -> Outline:
    """Up to the first part that names a split and, near the top, on to what would be its class."""
    parts = tuple(folder.split("/")) if folder else ()
    named = [at for at, part in enumerate(parts) if split_name(part)]
    return parts[: 3 if named[:2] in ([0, 1], [1]) else max(2, named[0] + 1) if named else 1]


def split_folder_of(path: str) -> str | None:
    """The path, with its slash, of the first folder around a file that names a split."""
    parts = outline(path.rpartition("/")[0])
    return next(("/".join(parts[: at + 1]) + "/" for at, part in enumerate(parts) if split_name(part)), None)


def split_of(path: str) -> str | None:
    """The one that the folders around a file name."""
    folder = split_folder_of(path)
    name = split_name(folder.split("/")[-2]) if folder else None
    return name.split if name else None


class Place(NamedTuple):
    split: str | None
    home: str  # the folder that holds the class folders
    below: tuple[str, ...]  # the folders that can give a class


@dataclass(frozen=True)
class SplitFolders:
    kind: str = CLASSES
    paths: frozenset[str] = frozenset()  # with SPLITS: those at the top, and the doubles inside them

    def place(self, parts: tuple[str, ...]) -> Place:
        if self.kind == SPLITS_IN_CLASSES and len(parts) > 1 and (name := split_name(parts[1])):
            return Place(name.split, "", parts[:1] + parts[2:])
        is_split = self.kind == SPLITS and parts and (parts[0] in self.paths or exact_split(parts[0]))
        if is_split and (name := split_name(parts[0])):
            depth = 2 if parts[1:] and "/".join(parts[:2]) in self.paths else 1
            return Place(name.split, "/".join(parts[:depth]), parts[depth:])
        return Place(None, "", parts)


def by_exact_names(outlines: Collection[Outline], layout: str) -> SplitFolders:
    """As datasets with the first layout rules are read."""
    tops = {parts[0] for parts in outlines if parts}
    return _at_the_top(tops, set(filter(exact_split, tops)), layout)


def find_split_folders(
    outlines: Collection[Outline], layout: str, label: str, has_other_splits: bool, before: SplitFolders | None
) -> SplitFolders:
    """`outlines` are those of the folders with images, and `label` says which folders give their classes.

    `has_other_splits` if tables or annotations give some.
    """
    if layout == CLASSES:
        return SplitFolders()
    inside = _subfolders(outlines)
    known, tops = before.paths if before else frozenset(), set(inside[()])
    doubles = {top: double for top in tops if (double := _double(top, inside, known))}
    subfolders = {top: inside[(top, doubles[top]) if top in doubles else (top,)] for top in tops}
    splits = {top for top in tops if top in known or _is_split(top, subfolders)}

    inner = min(_inner_splits(inside), default=None)
    without_split = sorted(parts[0] for parts in outlines if parts and not (parts[1:] and split_name(parts[1])))
    if inner and splits == tops and _alike_but_for_the_split(subfolders[inner[0][0]]):
        raise BuildError(
            f"The input has split folders inside split folders, such as {_shown(inner)}. Move each to the top, or add "
            "--layout classes if the top ones are the classes."
        )
    if inner and not (splits and without_split):
        is_wrapped = label == "top" and len(tops) == 1 and any(len(parts) > 2 for parts in outlines)
        if len(inner[0]) > 2 or (is_wrapped and not before):
            raise BuildError(
                f"The input has split folders below its top, such as {_shown(inner)}. "
                f"Give {quoted('/'.join(inner[0][:-1]))} as INPUT, or {_OR_CLASSES}."
            )
        return _in_the_classes(without_split, layout)
    if before and before.kind == SPLITS_IN_CLASSES:
        return _in_the_classes(without_split, layout)

    if layout == SPLITS:
        splits = splits or set(filter(split_name, tops))
    elif not splits and label != "none":
        _check_classes(subfolders)
    elif not splits and not has_other_splits and _alike_but_for_the_split(tops):  # as trainA and testA are
        splits = set(filter(split_name, tops))
    found = _at_the_top(tops, splits, layout)
    doubled = {f"{top}/{doubles[top]}" for top in found.paths & doubles.keys()}
    return SplitFolders(SPLITS, known | found.paths | doubled) if found.kind == SPLITS else found


def _check_classes(subfolders: dict[str, set[str]]) -> None:
    if twins := _alike_but_for_the_split(subfolders):
        raise BuildError(
            f"The folders {some(twins)} seem to be one class in two splits. Put the classes inside split folders, as "
            f"in train/cat/, or {_OR_CLASSES}."
        )
    held_out = {
        name.subject: top for top, inside in sorted(subfolders.items()) if len(inside) > 1 and (name := split_name(top))
    }
    for top in sorted(subfolders) if held_out else ():
        if not split_name(top) and (twin := held_out.get(words_in(top).difference(_PLAIN))):
            raise BuildError(
                f"The folders {some([top, twin])} seem to be two splits of one dataset. Name the first after its split "
                f"too, such as train, or {_OR_CLASSES}."
            )


def _subfolders(outlines: Collection[Outline]) -> dict[Outline, set[str]]:
    inside: dict[Outline, set[str]] = defaultdict(set)
    for parts in outlines:
        for end in range(len(parts)):
            inside[parts[:end]].add(parts[end])
    return inside


def _in_the_classes(without_split: list[str], layout: str) -> SplitFolders:
    if without_split and layout != SPLITS:
        raise BuildError(
            f"The top folders hold split folders such as train and test, but {quoted(without_split[0])} has images in "
            f"no such folder. Move them into one, add --layout splits to leave them out, or {_OR_CLASSES}."
        )
    return SplitFolders(SPLITS_IN_CLASSES)


def _at_the_top(tops: set[str], splits: set[str], layout: str) -> SplitFolders:
    if layout == SPLITS and not splits:
        raise BuildError("--layout splits needs a train, val or test folder with images in it, and there is none.")
    if layout == "auto" and splits and (others := tops - splits):
        raise BuildError(
            f"The input has split folders ({some(sorted(splits))}) beside other folders of images "
            f"({some(sorted(others))}). Add --layout splits to leave the others out, or --layout classes if all of "
            "them are classes."
        )
    return SplitFolders(SPLITS, frozenset(splits)) if splits and layout != CLASSES else SplitFolders()


def _double(top: str, inside: dict[Outline, set[str]], known: frozenset[str]) -> str | None:
    """Unzipping train.zip often gives train/train/. Beside other classes, a train/train/ holds trains."""
    for child in sorted(inside[top,]) if split_name(top) else ():
        siblings = inside[top,] - {child}
        is_like = split_name(child) == split_name(top) and (not siblings or siblings & inside[top, child])
        if f"{top}/{child}" in known or (is_like and top not in known):
            return child
    return None


def _is_split(top: str, subfolders: dict[str, set[str]]) -> bool:
    """`subfolders` has every top folder, and is complete for those that name a split."""
    if not (name := split_name(top)):
        return False
    is_numbered = top[0].isdigit()  # as the classes of some datasets are: 200.train
    if exact_split(top.strip()) or (subfolders[top] and not name.subject and not is_numbered):
        return True
    names = {other: split_name(other) for other in subfolders if other != top}
    if any(it and it.split == name.split and it.subject != name.subject for it in names.values()):
        return False  # as train_masks beside train_images, or trainA beside trainB
    if any(
        (words := words_in(it)) & UNCLEAR_SPLITS and words.difference(UNCLEAR_SPLITS, _PLAIN) == name.subject
        for it in names
    ):
        return True
    peers = [other for other, it in names.items() if it and it.split != name.split]
    alike = [other for other, it in names.items() if it and it.subject == name.subject]
    if peers and len(alike) == len(names):
        return True
    # Where some folders name no split, as bus_stop does, train_station and test_tube may share day/ and night/.
    own, witnesses = subfolders[top], peers if all(names.values()) else set(peers).intersection(alike)
    return any(0 < min(len(own), len(subfolders[it])) <= 2 * len(own & subfolders[it]) for it in witnesses)


def _alike_but_for_the_split(folders: Collection[str]) -> list[str]:
    first: dict[frozenset[str], tuple[str, str]] = {}
    for folder in sorted(folders):
        if name := split_name(folder):
            other, split = first.setdefault(name.subject, (folder, name.split))
            if split != name.split:
                return [other, folder]
    return []


def _inner_splits(inside: dict[Outline, set[str]]) -> Iterator[list[Outline]]:
    """Pairs of folders that show splits below the top: cat/train and cat/test, or cat/test and dog/test."""
    held_out = defaultdict(list)
    for parent, children in sorted(inside.items()):
        if parent and (twins := _alike_but_for_the_split(children)):
            yield [(*parent, twin) for twin in twins]
        for child in children if len(parent) == 1 else ():
            if exact_split(child) not in (None, "train"):
                held_out[child].append((*parent, child))
    yield from (folders[:2] for folders in held_out.values() if len(folders) > 1)


def _shown(folders: list[Outline]) -> str:
    return some(list(map("/".join, folders)))
