"""Finding the column of a table that names the images, by which values match files."""

import bisect
import itertools
import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from beam_pipeline.errors import BuildError
from beam_pipeline.format.samples import Sample
from beam_pipeline.options.settings import Settings
from beam_pipeline.options.split_names import SPLIT_SPELLINGS
from beam_pipeline.sources.inputs.companions import is_named_as_a_mask
from beam_pipeline.sources.inputs.file_names import is_outside
from beam_pipeline.sources.labels.not_classes import in_folder_of_masks
from beam_pipeline.sources.labels.split_folders import split_folder_of, split_name
from beam_pipeline.sources.names import comparable, name_hash, stem, words_in
from beam_pipeline.sources.tables.grid import is_position
from beam_pipeline.sources.tables.table import Table
from beam_pipeline.tally import Smallest, Tally
from beam_pipeline.text import quoted, some

_MOST_NAMES = 50_000
_ROWS_AT_A_TIME = 2000
_ENOUGH = 1000  # images that one column has named
_RIVAL = 0.5  # a column that matches this share of the best column's images could be the right one too
_FILE_HEADING = re.compile(r"file|path|image|img|(?<![a-z])id(?![a-z])", re.IGNORECASE)
_MASK_WORDS = frozenset("mask masks seg segmentation gt trimap".split())
_FILE_VALUE = re.compile(r"0[0-9]+|(?!\w+://).+\.[A-Za-z]\w{1,4}")


class _LowestHashes(set[int]):
    """An even sample that does not depend on the order of counting."""

    def update(self, *others: Iterable[int]) -> None:
        super().update(*others)
        if len(self) > 2 * _MOST_NAMES:
            self.intersection_update(self.sample())

    def sample(self) -> set[int]:
        return set(sorted(self)[:_MOST_NAMES])


@dataclass
class ImageNames(Tally):
    hashes: _LowestHashes = field(default_factory=_LowestHashes)
    examples: Smallest[str] = field(default_factory=lambda: Smallest(1))  # by folder: "", and those of the tables
    scopes: set[str] = field(default_factory=set)  # those of these folders with images, even if all are left out
    split_folders: set[str] = field(default_factory=set)  # likewise, of the folders that name a split

    def add(self, samples: list[Sample], settings: Settings) -> None:
        paths = sorted([comparable(sample.path) for sample in samples if sample.is_image])
        unused = [comparable(sample.path) for sample in samples if sample.left_out and sample.may_be_named]
        self.split_folders.update(filter(None, map(split_folder_of, paths + unused)))
        if "path" not in settings.roles:
            self.hashes.update(map(name_hash, paths + unused))
        for folder in {"", *map(_own_folder, settings.table or ())}:
            if (first := bisect.bisect_left(paths, folder)) < len(paths) and paths[first].startswith(folder):
                self.examples.add(folder, paths[first])
                self.scopes.add(folder)
            elif any(path.startswith(folder) for path in unused):
                self.scopes.add(folder)


@dataclass
class _Candidate:
    position: int
    hits: dict[int, str] = field(default_factory=dict)  # the values that fit a file's name, by line
    images: set[int] = field(default_factory=set)

    @property
    def has_extensions(self) -> bool:
        return any(stem(value) != value for value in self.hits.values())

    @property
    def is_numeric(self) -> bool:
        return all(map(str.isdecimal, self.hits.values()))

    @property
    def has_plain_numbers(self) -> bool:
        """With no zeros in front, as row numbers are written."""
        return all(value == "0" or is_position(value) for value in self.hits.values())

    @property
    def counts_rows(self) -> bool:
        return self.has_plain_numbers and len({line - int(value) for line, value in self.hits.items()}) == 1

    @property
    def repeats_itself(self) -> bool:
        return len(set(self.hits.values())) < 0.9 * len(self.hits)

    def agrees_with(self, other: "_Candidate") -> bool:
        """As an id and a file name do."""
        pairs = ((f"/{stem(value)}", f"/{stem(other.hits[at])}") for at, value in self.hits.items() if at in other.hits)
        same = [first.endswith(second) or second.endswith(first) for first, second in pairs]
        return bool(same) and all(same)


def with_path_column(table: Table, names: ImageNames, before: str | None) -> Table:
    """Also finds the table's scope. There must be an image. The previous version's column stays while it exists."""
    folder = _own_folder(table.name)
    scope = folder if folder in names.scopes or folder.partition("/")[0].lower() in SPLIT_SPELLINGS else ""
    example, foreign = (names.examples[scope] or names.examples[""])[0], _of_other_splits(table, names.split_folders)
    table = replace(
        table, scope=scope, example=example, foreign=tuple(it for it in foreign if not scope.startswith(it))
    )
    if "path" in table.roles:
        return table
    kept = [at for at in _free_columns(table) if table.grid.columns[at] == before]
    return replace(table, roles=table.roles | {"path": (kept[0] if len(kept) == 1 else _choose(table, names),)})


def nothing_matches(table: Table) -> BuildError:
    positions = table.roles.get("path") or _free_columns(table)
    rows = (cells for _, cells, _ in table.grid.lines(positions) if any(cells))
    if not (cells := next(rows, None)):
        what = "no rows" if positions else f"only {table.grid.listed_columns()}, and no column that names the images"
        return table.grid.file.refusal(f"has {what}. Check that it was saved whole.")
    shown = [(str(cell), table.grid.columns[at]) for at, cell in zip(positions, cells, strict=True) if cell]
    value, column = max(shown, key=lambda pair: (stem(pair[0]) != pair[0], bool(pair[1])))
    where = f" in its own folder, {quoted(table.scope)}" if table.scope else ""
    return table.grid.file.refusal(
        f"names none of the images{where}. Its column {quoted(column)} has {quoted(value[:200])}, and a real path is "
        f"{quoted(table.example)}. A value must be such a path or its end, with or without the extension; a longer "
        f"one must hold the name of INPUT's folder. --column path=NAME chooses among {table.grid.listed_columns()}."
    )


def _of_other_splits(table: Table, folders: set[str]) -> list[str]:
    """A row of train.csv whose image is gone must not take a namesake in test/.

    But where there is no val/, val.csv lists images of another folder.
    """
    own = None if "split" in table.roles else table.named_split
    names = {folder: name for folder in sorted(folders) if (name := split_name(folder.split("/")[-2]))}
    subjects = {name.subject for name in names.values() if name.split == own}
    if own == "train":
        subjects.add(frozenset())
    return [folder for folder, name in names.items() if name.split != own and name.subject in subjects]


def _own_folder(table: str) -> str:
    return "" if is_outside(table) else posixpath.join(posixpath.dirname(comparable(table)), "")


def _free_columns(table: Table) -> list[int]:
    """An id may be the group too."""
    taken = {at for role, positions in table.roles.items() if role != "group" for at in positions}
    return [at for at in range(len(table.grid.columns)) if at not in taken]


def _choose(table: Table, names: ImageNames) -> int:
    # pandas writes its row numbers in a column without a name, and these would fit 1.jpg, 2.jpg, ... too.
    found = [each for each in _matching(table, names.hashes.sample()) if not _numbers_rows(table, each)]
    if not found:
        raise nothing_matches(table)
    rivals = [
        each for each in found if not _names_masks(table.grid.columns[each.position], each.hits.values())
    ] or found
    most = max(len(each.images) for each in rivals)
    rivals = [each for each in rivals if len(each.images) >= _RIVAL * most]
    if files := {image for each in rivals if each.has_extensions for image in each.images}:
        # Row numbers fit the files that the names do. Numbers that fit other files may be the real ids.
        rivals = [each for each in rivals if not each.is_numeric or files.isdisjoint(each.images)]
    rivals = [each for each in rivals if not each.repeats_itself] or rivals  # as an age does, or a count
    best = max(rivals, key=lambda each: (len(each.images), sum(map(len, each.hits.values()))))
    if others := [each for each in rivals if not each.agrees_with(best)]:
        columns = [table.grid.columns[each.position] for each in (best, *others)]
        raise table.grid.file.refusal(
            f"has more than one column whose values fit the images: {some(columns)}. Choose with --column path=NAME."
        )
    if best.counts_rows:
        _check_unmatched_names(table, best, {each.position for each in found})
    return best.position


def _check_unmatched_names(table: Table, numbers: _Candidate, matching: set[int]) -> None:
    """Row numbers fit 1.jpg, 2.jpg, ... by chance, also where the real names are misspelled."""
    others = [at for at in _free_columns(table) if at not in matching]
    lines = itertools.islice(table.grid.lines(others), _ROWS_AT_A_TIME)
    rows = [cells for line, cells, _ in lines if line in numbers.hits]
    for at, cells in zip(others, zip(*rows, strict=True), strict=False):
        name, values = table.grid.columns[at], set(map(str, cells))
        names_files = _FILE_HEADING.search(name) or all(map(_FILE_VALUE.fullmatch, values))
        if len(values) == len(cells) and names_files and not _names_masks(name, values):
            raise table.grid.file.refusal(
                f"fits the images only by its column {quoted(table.grid.columns[numbers.position])}, which counts the "
                f"rows. Its column {quoted(name)} has {quoted(str(cells[0])[:200])}, and a real path is "
                f"{quoted(table.example)}. Mend that column, or choose with --column path=NAME."
            )


def _matching(table: Table, hashes: set[int]) -> list[_Candidate]:
    """Reads no further than it must."""
    candidates = list(map(_Candidate, positions := _free_columns(table)))
    lines = table.grid.lines(positions)
    while chunk := list(itertools.islice(lines, _ROWS_AT_A_TIME)):
        for column, candidate in enumerate(candidates):
            values = {line: cell for line, cells, _ in chunk if isinstance(cell := cells[column], str)}
            fitting = {value: at for value in set(values.values()) if (at := name_hash(comparable(value))) in hashes}
            candidate.images.update(fitting.values())
            if len(candidate.hits) < _ENOUGH:
                candidate.hits |= {line: comparable(value) for line, value in values.items() if value in fitting}
        if any(len(candidate.images) >= min(_ENOUGH, len(hashes)) for candidate in candidates):
            break
    return [candidate for candidate in candidates if candidate.images]


def _names_masks(heading: str, values: Iterable[str]) -> bool:
    return bool(words_in(heading) & _MASK_WORDS) or all(
        in_folder_of_masks(it) or is_named_as_a_mask(it) for it in values
    )


def _numbers_rows(table: Table, candidate: _Candidate) -> bool:
    is_unnamed = table.grid.columns[candidate.position] in ("", "Unnamed: 0", "__index_level_0__")
    return is_unnamed and candidate.has_plain_numbers
