"""Splits and labels from folder names."""

import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from beam_pipeline.errors import BuildError
from beam_pipeline.format.manifest import Overview
from beam_pipeline.format.reasons import IGNORED, REJECTED
from beam_pipeline.format.samples import Sample
from beam_pipeline.settings import SPLIT_SPELLINGS, Settings
from beam_pipeline.tally import Smallest, Tally
from beam_pipeline.text import counted, quoted, some, stored_name, valid_utf8


@dataclass
class FolderCounts(Tally):
    """Images by top folder ("" for none), and by whether they lie in a subfolder of it."""

    images: Counter[tuple[str, bool]] = field(default_factory=Counter)
    shallow: Smallest[str] = field(default_factory=Smallest)  # paths directly in the root or in a split folder

    def add(self, samples: Iterable[Sample]) -> None:
        for sample in samples:
            if sample.is_image:
                parts = sample.path.split("/", 2)
                top = parts[0] if len(parts) > 1 else ""
                self.images[top, len(parts) > 2] += 1
                if len(parts) < 3 and (not top or _split_of(top)):
                    self.shallow.add(top, sample.path)


@dataclass(frozen=True)
class Layout:
    kind: str  # "splits": the top folders are splits; "classes": they are not
    loose: frozenset[str]  # the root or split folders in which images lie beside folders of images
    settings: Settings
    spellings: Mapping[str, str]  # the previous version's classes, by their own spelling and by their composed one

    def apply(self, samples: Iterable[Sample]) -> list[Sample]:
        """Gives samples their label and split. A split that --split will choose stays None."""
        read = functools.cache(self._read)
        return [
            sample
            if sample.is_removed or (sample.status == IGNORED and not sample.header)
            else _labelled(sample, *read(sample.path.rpartition("/")[0]))
            for sample in samples
        ]

    def _read(self, folder: str) -> tuple[str | None, str | None, str | None]:
        """The split, the label, and the reason if the folder's images are left out."""
        parts, split = folder.split("/") if folder else [], "train"
        if self.kind == "splits" and parts:
            if not (named := _split_of(parts.pop(0))):
                return None, None, "outside_splits"
            split = named
        if folder in self.loose and self.settings.loose_images == "ignore":
            return None, None, "loose_image"
        chosen = {"top": parts[:1], "parent": parts[-1:], "path": parts, "none": []}[self.settings.label]
        return None if split == "train" and self.settings.split else split, self._class_of("/".join(chosen)), None

    def _class_of(self, name: str) -> str | None:
        """macOS may store an accent apart from its letter (NFD), where other systems compose them (NFC)."""
        composed = stored_name(unicodedata.normalize("NFC", name))
        known = (self.spellings.get(spelling) for spelling in (stored_name(name), composed, valid_utf8(name)))
        return next(filter(None, known), composed) or None


def read_layout(counts: FolderCounts, settings: Settings, previous: Overview | None = None) -> Layout:
    previous_kind, classes = (previous.layout, previous.classes) if previous else (None, [])
    tops = sorted({top for top, _ in counts.images} - {""})
    splits = [top for top in tops if _split_of(top)]
    others = [top for top in tops if not _split_of(top)]
    kind = _kind(splits, others, settings)
    if previous_kind and kind != previous_kind:
        raise BuildError(
            f"The input's top folders were read as {previous_kind}, and now look like {kind}: {some(tops)}. "
            f"Add --layout {previous_kind} to read them as before, or --rebuild to start afresh."
        )
    loose = [""] if counts.images["", False] and tops and (kind == "splits" or settings.label != "none") else []
    if kind == "splits":
        _check_given_splits(splits, settings)
        if settings.label != "none":
            loose += [top for top in splits if counts.images[top, False] and counts.images[top, True]]
    if loose and settings.loose_images == "refuse":
        count = sum(counts.images[top, False] for top in loose)
        beside = "split" if kind == "splits" and loose[0] == "" else "class"
        raise BuildError(
            f"Found {counted(count, 'image')} beside the {beside} folders, such as "
            f"{quoted(counts.shallow[loose[0]][0])}. Move them into a folder, or add --loose-images ignore to leave "
            "them out, or --loose-images unlabelled to keep them with the label -1."
        )
    spellings = {unicodedata.normalize("NFC", name): name for name in classes} | {name: name for name in classes}
    return Layout(kind, frozenset(loose), settings, spellings)


def _labelled(sample: Sample, split: str | None, label: str | None, omission: str | None) -> Sample:
    if omission and not sample.is_folder:
        sample = sample.leave_out(IGNORED, omission).with_split(None)
    elif split and split != sample.split:  # a shard has one split, so a record cannot stay where it is
        sample = (sample.without_record() if sample.stored else sample).with_split(split)
    return sample if label == sample.label else sample.with_targets(sample.targets._replace(label=label))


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


def _check_given_splits(folders: list[str], settings: Settings) -> None:
    if settings.split is None:
        return
    if not any(_split_of(folder) == "train" for folder in folders):
        raise BuildError(f"--split divides the train folder, and the input has only {some(folders)}. Leave it out.")
    if clash := [folder for folder in folders if _split_of(folder) in dict(settings.split).keys() - {"train"}]:
        raise BuildError(
            f"--split would make a split that the input already has as a folder: {some(clash)}. "
            "Leave --split out to use the folders, or name only splits that have none."
        )
