"""Each image's split and class: from its path, unless a table or an annotation gives them."""

import functools
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from beam_pipeline.errors import BuildError
from beam_pipeline.format.manifest import Overview
from beam_pipeline.format.reasons import IGNORED, REJECTED
from beam_pipeline.format.samples import Given, Sample, Targets
from beam_pipeline.settings import SPLIT_SPELLINGS, Settings
from beam_pipeline.sources.annotations.source import Surveyed
from beam_pipeline.sources.tables.table import Table
from beam_pipeline.tally import Smallest, Tally
from beam_pipeline.text import counted, quoted, some, stored_name, valid_utf8

TABLE, PATTERN, FOLDER = "table", "pattern", "folder"  # where a class comes from
_NOTHING = Given()
_Reading = tuple[str | None, str | None, str | None]  # a folder's split and label, and the reason if it is left out


def label_source(sample: Sample, settings: Settings) -> str | None:
    if settings.lists_images:
        given, has_column = sample.given or _NOTHING, "label" in settings.roles
        if given.tables and has_column:
            return TABLE
        if (has_column or not (given.tables or given.annotated)) and settings.unlisted != "folder":
            return None
    return PATTERN if settings.label_pattern else None if settings.label == "none" else FOLDER


@dataclass
class FolderCounts(Tally):
    """Images by top folder ("" for none), and by whether they lie in a subfolder of it."""

    images: Counter[tuple[str, bool]] = field(default_factory=Counter)  # whose folders tell their split or class
    labelled: Counter[tuple[str, bool]] = field(default_factory=Counter)  # those whose folders tell their class
    loose: Smallest[str] = field(default_factory=Smallest)  # by top folder, or by None if the pattern finds no class
    without_match: Counter[None] = field(default_factory=Counter)
    given_splits: set[str] = field(default_factory=set)

    def add(self, samples: Iterable[Sample], settings: Settings) -> None:
        for sample in samples:
            if not sample.is_image:
                continue
            given, source = sample.given or _NOTHING, label_source(sample, settings)
            parts = sample.path.split("/", 2)
            top = parts[0] if len(parts) > 1 else ""
            if split := given.split or (not _split_of(top) and given.table_split):
                self.given_splits.add(split)
            if source == PATTERN and not _in_path(sample.path, settings):
                self.without_match[None] += 1
                self.loose.add(None, sample.path)
            if source == FOLDER or not given.split:
                self.images[top, len(parts) > 2] += 1
                self.labelled[top, len(parts) > 2] += source == FOLDER
                if not top or (len(parts) < 3 and _split_of(top) and source == FOLDER):
                    self.loose.add(top, sample.path)


@dataclass(frozen=True)
class Layout:
    kind: str  # "splits": the top folders are splits; "classes": they are not
    loose: frozenset[str]  # the root or split folders in which images lie beside folders of images
    settings: Settings
    spellings: Mapping[str, str]  # the previous version's classes, by their own spelling and by their composed one
    tables: Sequence[Table] = ()
    annotations: Sequence[Surveyed] = ()

    def apply(self, samples: Iterable[Sample]) -> list[Sample]:
        """Gives samples their targets and split. A split that --split will choose stays None."""
        read, class_of = functools.cache(self._read), functools.cache(self._class_of)
        return [self._labelled(sample, read, class_of) if _is_labelled(sample) else sample for sample in samples]

    def _labelled(
        self, sample: Sample, read: Callable[[str, bool], _Reading], class_of: Callable[[str], str | None]
    ) -> Sample:
        settings, given, source = self.settings, sample.given or _NOTHING, label_source(sample, self.settings)
        split, label, omission = None, None, None
        if source == FOLDER or not given.split:
            split, label, omission = read(sample.path.rpartition("/")[0], source == FOLDER)
        if source == TABLE and not omission:
            label = class_of(given.label or "")
        elif source == PATTERN and not omission and not sample.is_folder:
            label = class_of(_in_path(sample.path, settings))
            omission = "loose_image" if not label and settings.loose_images == "ignore" else None
        if sample.given:
            sample = Sample(*sample[:-1])  # without it
        if not omission:
            sample = self._in_split(sample, given.split or split or given.table_split or "train")
        elif not sample.is_folder:
            sample = sample.leave_out(IGNORED, omission).with_split(None)
        is_unlisted = settings.lists_images and not (given.tables or given.annotated)
        tags = given.tags and tuple(map(sys.intern, given.tags))  # so that a packed block holds each name once
        annotated = given.annotated[1:] if given.annotated else ()
        return sample.with_targets(Targets(label, tags, given.values, given.text, given.group, is_unlisted, *annotated))

    def _read(self, folder: str, gives_class: bool) -> _Reading:
        parts, split = folder.split("/") if folder else [], None
        if self.kind == "splits" and parts and not (split := _split_of(parts.pop(0))):
            return None, None, "outside_splits"
        needs_a_folder = gives_class or (self.kind == "splits" and not folder)
        if needs_a_folder and folder in self.loose and self.settings.loose_images == "ignore":
            return None, None, "loose_image"
        chosen = {"top": parts[:1], "parent": parts[-1:], "path": parts}[self.settings.label] if gives_class else []
        return split, self._class_of("/".join(chosen)), None

    def _in_split(self, sample: Sample, split: str) -> Sample:
        if split != "train" or not self.settings.split:
            return sample.moved_to(split)
        # Another split was given by a cell or an annotation, which has been edited since.
        was_given = self.settings.lists_images and sample.split not in self.settings.generated_splits
        return sample.moved_to(None) if was_given else sample

    def _class_of(self, name: str) -> str | None:
        """macOS may store an accent apart from its letter (NFD), where other systems compose them (NFC)."""
        composed = stored_name(unicodedata.normalize("NFC", name))
        known = (self.spellings.get(spelling) for spelling in (stored_name(name), composed, valid_utf8(name)))
        return next(filter(None, known), composed) or None


def read_layout(counts: FolderCounts, settings: Settings, previous: Overview | None, tables: Sequence[Table]) -> Layout:
    previous_kind, classes = (previous.layout, previous.classes) if previous else (None, [])
    tops = sorted({top for top, _ in counts.images} - {""})
    splits = [top for top in tops if _split_of(top)]
    others = [top for top in tops if not _split_of(top)]
    kind = _kind(splits, others, settings) if counts.images else previous_kind or "classes"
    if previous_kind and kind != previous_kind:
        raise BuildError(
            f"The input's top folders were read as {previous_kind}, and now look like {kind}: {some(tops)}. "
            f"Add --layout {previous_kind} to read them as before, or --rebuild to start afresh."
        )
    _check_given_splits(splits if kind == "splits" else [], counts.given_splits, settings)
    loose = _loose(counts, kind, splits)
    if settings.loose_images == "refuse":
        _refuse_loose(counts, loose, kind, settings)
    spellings = {unicodedata.normalize("NFC", name): name for name in classes} | {name: name for name in classes}
    return Layout(kind, frozenset(loose), settings, spellings, tables)


def _loose(counts: FolderCounts, kind: str, splits: list[str]) -> dict[str, int]:
    """The images that lie beside folders of images, in the root and in each split folder."""
    in_root = counts.images if kind == "splits" else counts.labelled
    loose = {"": in_root["", False]} if any(top and count for (top, _), count in in_root.items()) else {}
    if kind == "splits":
        loose |= {top: counts.labelled[top, False] for top in splits if counts.labelled[top, True]}
    return {folder: count for folder, count in loose.items() if count}


def _refuse_loose(counts: FolderCounts, loose: dict[str, int], kind: str, settings: Settings) -> None:
    choices = (
        "add --loose-images ignore to leave them out, or --loose-images unlabelled to keep them with the label -1."
    )
    if loose:
        beside = "split" if kind == "splits" and "" in loose else "class"
        raise BuildError(
            f"Found {counted(sum(loose.values()), 'image')} beside the {beside} folders, such as "
            f"{quoted(counts.loose[min(loose)][0])}. Move them into a folder, or {choices}"
        )
    if count := counts.without_match[None]:
        raise BuildError(
            f"--label-pattern {quoted(settings.label_pattern or '')} finds no class in the paths of "
            f"{counted(count, 'image')}, such as {some(counts.loose[None])}. Mend the pattern, or {choices}"
        )


def _is_labelled(sample: Sample) -> bool:
    """Images, rejected files and folders are."""
    if sample.left_out is None:
        return not sample.is_removed
    return sample.status == REJECTED or (sample.header is not None and sample.reason != "unlisted")


def _in_path(path: str, settings: Settings) -> str:
    pattern, path = (unicodedata.normalize("NFC", text) for text in (settings.label_pattern or "", path))
    return (found[1] or "") if (found := re.search(pattern, path)) else ""


def names_a_class(sample: Sample, settings: Settings) -> bool:
    """Folders without a good image keep their id too, as in Keras, so that filling one moves no other."""
    if sample.is_folder:
        return settings.label == "top" or sample.source.kind == "empty_folder"
    return sample.is_image or sample.status == REJECTED or sample.reason == "duplicate"


def class_order(names: Iterable[str]) -> list[str]:
    ordered = sorted(names)
    if all(re.fullmatch(r"[-+]?[0-9]+", name) for name in ordered):
        ordered.sort(key=int)
    return ordered


def _split_of(folder: str) -> str | None:
    return SPLIT_SPELLINGS.get(folder.lower())


def _kind(splits: list[str], others: list[str], settings: Settings) -> str:
    if settings.layout == "splits" and not splits:
        raise BuildError("--layout splits needs a train, val or test folder with images in it, and there is none.")
    if settings.layout != "auto":
        return settings.layout
    if splits and others:
        raise BuildError(
            f"The input has split folders ({some(splits)}) beside other folders of images ({some(others)}). "
            "Add --layout splits to leave the others out, or --layout classes if all of them are classes."
        )
    return "splits" if splits else "classes"


def _check_given_splits(folders: list[str], by_tables: set[str], settings: Settings) -> None:
    if settings.split is None:
        return
    if clash := sorted(by_tables & settings.generated_splits - {"train"}):
        giver = "a table" if not settings.is_annotated else "an annotation, or the name of a file or folder,"
        raise BuildError(
            f"--split would make a split that {giver} already gives: {some(clash)}. "
            "Leave --split out to use that, or name only splits that it does not have."
        )
    if folders and not by_tables and not any(_split_of(folder) == "train" for folder in folders):
        raise BuildError(f"--split divides the train folder, and the input has only {some(folders)}. Leave it out.")
    if clash := [folder for folder in folders if _split_of(folder) in settings.generated_splits - {"train"}]:
        raise BuildError(
            f"--split would make a split that the input already has as a folder: {some(clash)}. "
            "Leave --split out to use the folders, or name only splits that have none."
        )
