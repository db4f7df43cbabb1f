"""Splits and labels from folder names."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from beam_pipeline.errors import BuildError
from beam_pipeline.format.manifest import Manifest
from beam_pipeline.format.rows import FOLDER, GONE, IGNORED, REJECTED, Row
from beam_pipeline.settings import SPLIT_SPELLINGS, Settings
from beam_pipeline.tally import Sample, Tally
from beam_pipeline.text import counted, quoted, some, stored_name, valid_utf8


@dataclass
class FolderSurvey(Tally):
    """Images by top folder ("" for none), and by whether they lie in a subfolder of it."""

    images: Counter[tuple[str, bool]] = field(default_factory=Counter)
    shallow: Sample[str] = field(default_factory=Sample)  # paths directly in the root or in a split folder

    def add(self, rows: Iterable[Row]) -> None:
        for row in rows:
            if row.is_image:
                parts = row.path.split("/", 2)
                top = parts[0] if len(parts) > 1 else ""
                self.images[top, len(parts) > 2] += 1
                if len(parts) < 3 and (not top or _split_of(top)):
                    self.shallow.add(top, row.path)


@dataclass(frozen=True)
class Layout:
    kind: str  # "splits": the top folders are splits; "classes": they are not
    loose: frozenset[str]  # the root or split folders in which images lie beside folders of images
    settings: Settings
    spellings: Mapping[str, str]  # the previous version's classes, by their own spelling and by their composed one

    def apply(self, rows: Iterable[Row]) -> list[Row]:
        """Gives rows their label and split. A split that --split will choose stays None."""
        known: dict[str, tuple[str | None, str | None, str | None]] = {}
        result = []
        for row in rows:
            if row.status != GONE and (row.status != IGNORED or row.height):
                folder = row.path.rpartition("/")[0]
                if folder not in known:
                    known[folder] = self._read(folder)
                split, label, omission = known[folder]
                if omission and row.status != FOLDER:
                    row = row.left_out(IGNORED, omission)._replace(split=None, label=None)
                elif row.label != label or (split and row.split != split):
                    row = row._replace(split=split or row.split, label=label)
            result.append(row)
        return result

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


def read_layout(survey: FolderSurvey, settings: Settings, previous: Manifest | None = None) -> Layout:
    previous_kind, classes = (previous.layout, previous.classes) if previous else (None, [])
    tops = sorted({top for top, _ in survey.images} - {""})
    splits = [top for top in tops if _split_of(top)]
    others = [top for top in tops if not _split_of(top)]
    kind = _kind(splits, others, settings)
    if previous_kind and kind != previous_kind:
        raise BuildError(
            f"The input's top folders were read as {previous_kind}, and now look like {kind}: {some(tops)}. "
            f"Add --layout {previous_kind} to read them as before, or --rebuild to start afresh."
        )
    loose = [""] if survey.images["", False] and tops and (kind == "splits" or settings.label != "none") else []
    if kind == "splits":
        _check_given_splits(splits, settings)
        if settings.label != "none":
            loose += [top for top in splits if survey.images[top, False] and survey.images[top, True]]
    if loose and settings.loose_images == "refuse":
        count = sum(survey.images[top, False] for top in loose)
        beside = "split" if kind == "splits" and loose[0] == "" else "class"
        raise BuildError(
            f"Found {counted(count, 'image')} beside the {beside} folders, such as "
            f"{quoted(survey.shallow[loose[0]][0])}. Move them into a folder, or add --loose-images ignore to leave "
            "them out, or --loose-images unlabelled to keep them with the label -1."
        )
    spellings = {unicodedata.normalize("NFC", name): name for name in classes} | {name: name for name in classes}
    return Layout(kind, frozenset(loose), settings, spellings)


def names_a_class(row: Row, settings: Settings) -> bool:
    """Folders without a good image keep their id too, as in Keras, so that filling one moves no other."""
    if row.status == FOLDER:  # `bytes` tells whether it has other files: below the top it is then no class
        return row.label is not None and (settings.label == "top" or not row.bytes)
    return row.label is not None and (row.is_image or row.status == REJECTED or row.reason == "duplicate")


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
