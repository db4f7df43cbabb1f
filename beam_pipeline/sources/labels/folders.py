"""Each image's split and class: from its path, unless a table or an annotation gives them."""

import functools
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from beam_pipeline.errors import BuildError
from beam_pipeline.format import upgrade
from beam_pipeline.format.decisions import UNDECIDED, Decisions
from beam_pipeline.format.manifest import Overview
from beam_pipeline.format.reasons import IGNORED, REJECTED
from beam_pipeline.format.samples import RawLabels, Sample
from beam_pipeline.format.upgrade import has_old_rules
from beam_pipeline.options.settings import Settings
from beam_pipeline.sources.annotations.source import Surveyed
from beam_pipeline.sources.archives.findings import ArchiveFindings
from beam_pipeline.sources.inputs.companions import without_lone_masks
from beam_pipeline.sources.inputs.selection import Selection, without_small_images
from beam_pipeline.sources.labels.split_folders import (
    CLASSES,
    SPLITS,
    SPLITS_IN_CLASSES,
    Outline,
    Place,
    SplitFolders,
    by_exact_names,
    exact_split,
    find_split_folders,
    outline,
    split_name,
)
from beam_pipeline.sources.names import plain_label
from beam_pipeline.sources.tables.table import Table
from beam_pipeline.tally import Smallest, Tally
from beam_pipeline.targets import Targets
from beam_pipeline.text import counted, quoted, some, stored_name, valid_utf8

TABLE, PATTERN, FOLDER = "table", "pattern", "folder"  # where a class comes from
_NO_LABELS = RawLabels()
_PATTERN_SECONDS = 1.0  # for one path. A sound pattern takes a millionth of that
_FromFolder = tuple[str | None, str | None, str | None]  # a folder's split and label, and the reason if it is left out


def label_source(sample: Sample, settings: Settings) -> str | None:
    raw, has_column = sample.raw or _NO_LABELS, "label" in settings.roles
    if raw.has_label and not settings.label_pattern and not (settings.table and has_column):
        return TABLE
    if settings.lists_images:
        if raw.tables and has_column:
            return TABLE
        if (has_column or not (raw.tables or raw.annotations)) and settings.unlisted != "folder":
            return None
    return PATTERN if settings.label_pattern else None if settings.label == "none" else FOLDER


@dataclass
class FolderCounts(Tally):
    """Images by the outline of their folder."""

    images: Counter[Outline] = field(default_factory=Counter)  # whose folders tell their split or class
    labelled: Counter[Outline] = field(default_factory=Counter)  # those whose folders tell their class
    examples: Smallest[str] = field(default_factory=Smallest)  # that could be loose; by None if the pattern finds none
    without_match: Counter[None] = field(default_factory=Counter)
    given_splits: set[str] = field(default_factory=set)
    without_given_split: set[Outline] = field(default_factory=set)

    def add(self, samples: Iterable[Sample], settings: Settings) -> None:
        for sample in samples:
            if not sample.is_image:
                continue
            raw, source = sample.raw or _NO_LABELS, label_source(sample, settings)
            parts = outline(sample.folder)
            table_split = None if parts and exact_split(parts[0]) else raw.table_split
            if split := raw.split or table_split:
                self.given_splits.add(split)
            else:
                self.without_given_split.add(parts)
            if source == PATTERN and not _in_path(sample.path, settings):
                self.without_match[None] += 1
                self.examples.add(None, sample.path)
            if source == FOLDER or not raw.split:
                parts = parts[:1] if table_split and source != FOLDER else parts
                self.images[parts] += 1
                self.labelled[parts] += source == FOLDER
                if not parts or (source == FOLDER and split_name(parts[-1])):
                    self.examples.add("/".join(parts), sample.path)

    def splits(self, folders: SplitFolders) -> set[str]:
        """Those that the input gives."""
        return self.given_splits | {folders.place(parts).split or "train" for parts in self.without_given_split}

    def split_folders(self, settings: Settings, before: SplitFolders | None) -> SplitFolders:
        label = settings.label if self.labelled.total() else "none"
        return find_split_folders(self.images, settings.layout, label, bool(self.given_splits), before)


@dataclass(frozen=True)
class Reading:
    """What was concluded from the input as a whole."""

    folders: SplitFolders = field(default_factory=SplitFolders)
    has_masks: bool = False  # beside their images, so that a file with such a name is one even without its image
    takes_masks_as_images: bool = False  # files seem to be masks, and the user has said to go ahead
    change_times: int = 0  # the hash of those of the input's files
    misreadings: tuple[str, ...] = ()  # warnings: what an older dataset's rules get wrong
    warnings: tuple[str, ...] = ()  # the others
    decided: Decisions = UNDECIDED
    rare_classes: frozenset[str] = frozenset()  # of objects and masks, which --split must take care to spread
    seeks_look_alikes: bool = False
    unhashed: int = 0  # the images that are decoded for that
    archives: ArchiveFindings = field(default_factory=ArchiveFindings)


@dataclass(frozen=True)
class Layout:
    reading: Reading
    loose: frozenset[str]  # the root or split folders in which images lie beside folders of images
    settings: Settings
    spellings: Mapping[str, str]  # the previous version's classes, by their own spelling and by their usual one
    tag_spellings: Mapping[str, str] = field(default_factory=dict)  # likewise, where the two differ
    tables: Sequence[Table] = ()
    annotations: Sequence[Surveyed] = ()

    def apply(self, samples: Iterable[Sample]) -> list[Sample]:
        """Gives samples their targets and split. A split that --split will choose stays None."""
        read, class_of = functools.cache(self._read), functools.cache(self._class_of)
        if self.reading.has_masks:
            samples = without_lone_masks(samples, Selection.of(self.settings))
        labelled = [self._labelled(sample, read, class_of) if _is_labelled(sample) else sample for sample in samples]
        return without_small_images(labelled, self.settings.min_side)

    def _labelled(
        self, sample: Sample, read: Callable[[str, bool], _FromFolder], class_of: Callable[[str], str | None]
    ) -> Sample:
        settings, raw, source = self.settings, sample.raw or _NO_LABELS, label_source(sample, self.settings)
        split, label, omission = None, None, None
        if sample.is_folder and "label" in self.reading.archives.gives:  # as scripts/ is no class beside Parquet files
            source = None
        if source == FOLDER or not raw.split:
            split, label, omission = read(sample.folder, source == FOLDER)
        if raw.table_split and not exact_split(sample.path.partition("/")[0]):  # val.csv may list train_images/
            split = None
        if source == TABLE and not omission:
            label = class_of(raw.targets.label or "")
        elif source == PATTERN and not omission and not sample.is_folder:
            label = class_of(_in_path(sample.path, settings))
            omission = "loose_image" if not label and settings.loose_images == "ignore" else None
        if sample.raw:
            sample = sample._replace(raw=None)
        if not omission:
            sample = self._in_split(sample, raw.split or split or raw.table_split or "train")
        elif not sample.is_folder:
            remembered = sample.split if sample.split in settings.generated_splits else None
            sample, label = sample.leave_out(IGNORED, omission).with_split(remembered), None
        is_unlisted = settings.lists_images and not (raw.tables or raw.annotations)
        tags = tuple(map(sys.intern, raw.targets.tags))  # so that a packed block holds each name once
        if self.tag_spellings:
            tags = tuple(sorted(self.tag_spellings.get(tag, tag) for tag in tags))
        if raw is _NO_LABELS:
            return sample.with_targets(Targets(label, unlisted=is_unlisted))
        return sample.with_targets(raw.targets._replace(label=label, tags=tags, unlisted=is_unlisted))

    def _read(self, folder: str, gives_class: bool) -> _FromFolder:
        kind = self.reading.folders.kind
        split, _, below = self.reading.folders.place(tuple(folder.split("/")) if folder else ())
        chosen = {"top": below[:1], "parent": below[-1:], "path": below}[self.settings.label] if gives_class else ()
        label = self._class_of("/".join(chosen))
        if kind != CLASSES and folder and not split:  # an empty class folder has no splits in it, and keeps its id
            return None, label if kind == SPLITS_IN_CLASSES else None, "outside_splits"
        needs_a_folder = gives_class or (kind != CLASSES and not folder)
        if needs_a_folder and folder in self.loose and self.settings.loose_images == "ignore":
            return None, None, "loose_image"
        return split, label, None

    def _in_split(self, sample: Sample, split: str) -> Sample:
        if split != "train" or not self.settings.split:
            return sample.moved_to(split)
        # Another split was given by a cell or an annotation, which has been edited since.
        gives_splits = self.settings.lists_images or "split" in self.settings.roles
        was_given = gives_splits and sample.split not in self.settings.generated_splits
        return sample.moved_to(None) if was_given else sample

    def _class_of(self, name: str) -> str | None:
        """macOS may store an accent apart from its letter (NFD), where other systems compose them (NFC)."""
        composed = stored_name(unicodedata.normalize("NFC", name))
        known = (self.spellings.get(spelling) for spelling in (stored_name(name), composed, valid_utf8(name)))
        return next(filter(None, known), composed) or None


def read_layout(counts: FolderCounts, settings: Settings, previous: Overview | None) -> Layout:
    before = SplitFolders(previous.layout, frozenset(previous.split_folders)) if previous and previous.layout else None
    if not counts.images:
        folders = before or SplitFolders()
    elif has_old_rules(previous):
        folders = by_exact_names(counts.images, settings.layout)
    else:
        folders = counts.split_folders(settings, before)
    if before and folders.kind != before.kind:
        tops = sorted({parts[0] for parts in counts.images if parts})
        then, now = (it.kind.replace("_", " ") for it in (before, folders))
        raise BuildError(
            f"The input's top folders were read as {then}, and now look like {now}: {some(tops)}. "
            f"Add --layout {then.split()[0]} to read them as before, or --rebuild to start afresh."
        )
    places = {parts: folders.place(parts) for parts in counts.images}
    splits = {place.home or "/".join(parts[:2]): place.split for parts, place in sorted(places.items()) if place.split}
    _check_given_splits(splits, counts.given_splits, settings)
    loose = _loose(counts, folders.kind, places)
    if settings.loose_images == "refuse":
        _refuse_loose(counts, loose, folders.kind, settings)
    classes = previous.classes if previous else []
    spellings = upgrade.old_spellings(classes, plain_label) if "label" in settings.roles else {}
    spellings |= {unicodedata.normalize("NFC", name): name for name in classes} | {name: name for name in classes}
    return Layout(
        Reading(folders),
        frozenset(loose),
        settings,
        spellings,
        upgrade.old_spellings(previous.tags if previous else [], plain_label),
    )


def _loose(counts: FolderCounts, kind: str, places: Mapping[Outline, Place]) -> dict[str, int]:
    """The images that lie beside folders of images, in the root and in each split folder."""
    in_root = counts.labelled if kind == CLASSES else counts.images
    loose = {"": in_root[()]} if any(parts and count for parts, count in in_root.items()) else {}
    with_classes = {parts[0] for parts, place in places.items() if place.below and counts.labelled[parts]}
    for parts, place in places.items():
        if place.home and not place.below and parts[0] in with_classes:
            loose[place.home] = counts.labelled[parts]
    return {folder: count for folder, count in loose.items() if count}


def _refuse_loose(counts: FolderCounts, loose: dict[str, int], kind: str, settings: Settings) -> None:
    choices = (
        "add --loose-images ignore to leave them out, or --loose-images unlabelled to keep them with the label -1."
    )
    if loose:
        beside = "split" if kind == SPLITS and "" in loose else "class"
        raise BuildError(
            f"Found {counted(sum(loose.values()), 'image')} beside the {beside} folders, such as "
            f"{quoted(counts.examples[min(loose)][0])}. Move them into a folder, or {choices}"
        )
    if count := counts.without_match[None]:
        raise BuildError(
            f"--label-pattern {quoted(settings.label_pattern or '')} finds no class in the paths of "
            f"{counted(count, 'image')}, such as {some(counts.examples[None])}. Mend the pattern, or {choices}"
        )


def _is_labelled(sample: Sample) -> bool:
    """Images, rejected files and folders are."""
    if sample.left_out is None:
        return not sample.is_removed
    if sample.source.hides:  # a damaged archive, which no rule about images may pass over
        return False
    return sample.status == REJECTED or (sample.header is not None and sample.reason != "unlisted")


def _in_path(path: str, settings: Settings) -> str:
    pattern = settings.label_pattern or ""
    try:
        found = _compiled(pattern).search(unicodedata.normalize("NFC", path), timeout=_PATTERN_SECONDS)
    except TimeoutError:
        raise BuildError(
            f"--label-pattern {quoted(pattern)} takes over {_PATTERN_SECONDS:g} s, which is the limit, to search "
            f"{quoted(path)}. Write it without a repeat inside a repeat: (\\w+) in place of (\\w+_?)+."
        ) from None
    return (found[1] or "") if found else ""


@functools.lru_cache(maxsize=4)
def _compiled(pattern: str) -> Any:
    import regex  # `re` has no time limit

    return regex.compile(unicodedata.normalize("NFC", pattern))


def names_a_class(sample: Sample, settings: Settings) -> bool:
    """Folders without a good image keep their id too, as in Keras, so that filling one moves no other."""
    if sample.is_folder:
        return settings.label == "top" or sample.source.kind == "empty_folder"
    return sample.is_image or sample.status == REJECTED or sample.reason in ("duplicate", "look_alike", "too_small")


def class_order(names: Iterable[str]) -> list[str]:
    ordered = sorted(names)
    if all(re.fullmatch(r"[-+]?[0-9]+", name) for name in ordered):
        ordered.sort(key=int)
    return ordered


def _check_given_splits(folders: Mapping[str, str], by_tables: set[str], settings: Settings) -> None:
    if settings.split is None:
        return
    if clash := sorted(by_tables & settings.generated_splits - {"train"}):
        giver = "a table" if settings.table else "a shard's name or field"
        giver = "an annotation, or the name of a file or folder," if settings.is_annotated else giver
        raise BuildError(
            f"--split would make a split that {giver} already gives: {some(clash)}. "
            "Leave --split out to use that, or name only splits that it does not have."
        )
    if folders and not by_tables and "train" not in folders.values():
        raise BuildError(
            f"--split divides the train folder, and the input has only {some(list(folders))}. Leave it out."
        )
    if clash := [folder for folder, split in folders.items() if split in settings.generated_splits - {"train"}]:
        raise BuildError(
            f"--split would make a split that the input already has as a folder: {some(clash)}. "
            "Leave --split out to use the folders, or name only splits that have none."
        )
