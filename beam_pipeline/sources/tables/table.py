"""A table with the user's roles for its columns, and its rows as what they say of an image."""

import functools
import itertools
import posixpath
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from beam_pipeline.errors import BuildError
from beam_pipeline.format.samples import RawLabels, suffix
from beam_pipeline.options.settings import Settings
from beam_pipeline.options.split_names import SPLIT_NAME, SPLIT_SPELLINGS
from beam_pipeline.sources.names import comparable, plain_label, splits_in
from beam_pipeline.sources.tables import tags, workbook
from beam_pipeline.sources.tables.delimited import open_delimited
from beam_pipeline.sources.tables.files import TableFile
from beam_pipeline.sources.tables.grid import Cell, Grid
from beam_pipeline.sources.tables.numbers import BadCell, MarkColumn, NumberColumn, is_missing
from beam_pipeline.sources.tables.typed import open_json, open_parquet
from beam_pipeline.targets import TABLE_KINDS, Targets
from beam_pipeline.text import quoted

_OPENERS: dict[str, Callable[[TableFile, Sequence[str]], Grid]] = {
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), open_json),
    **dict.fromkeys((".parquet", ".pq"), open_parquet),
    **dict.fromkeys(workbook.SUFFIXES, workbook.open_workbook),
}
_UNREAD = {".numbers", ".gz", ".bz2", ".xz", ".zst", ".mat", ".pkl", ".arrow"}


class Row(NamedTuple):
    table: int  # a position in the option's list
    line: int
    name: str  # its path cell, made comparable
    fault: str | None  # it matters only if the row names an image, which a row of totals or units does not
    raw: RawLabels


@dataclass(frozen=True)
class Table:
    grid: Grid
    number: int  # its position in the option's list
    roles: dict[str, tuple[int, ...]]  # the positions of each role's columns
    settings: Settings
    tag_divider: str | None = None
    scope: str = ""  # its own folder below the input, ending in "/", if there are images in that
    example: str = ""  # the path of an image in that scope
    foreign: tuple[str, ...] = ()  # the folders of other splits than the one in its name, each ending in "/"
    moved: tuple[tuple[str, str], ...] = ()  # the wrapper folders dropped from archives, each with what took its place

    @property
    def name(self) -> str:
        return self.grid.file.name

    @property
    def path_column(self) -> str:
        return self.grid.columns[self.roles["path"][0]]

    @property
    def tag_columns(self) -> list[str]:
        """The tags that have a column each."""
        return list(map(_composed, self.settings.roles["tags"])) if self.tag_divider == tags.MARKS else []

    @property
    def named_split(self) -> str | None:
        """As in val.csv or labels_test.tsv, but not train_val.csv."""
        splits = splits_in(posixpath.basename(self.name))
        return splits.pop() if len(splits) == 1 else None

    def to_json(self) -> dict[str, Any]:
        return {"path": self.name, "path_column": self.path_column, "tag_divider": self.tag_divider}

    def refusal(self, line: int, clause: str) -> BuildError:
        return BuildError(f"In {self.grid.where(line)}, {clause}.")

    def rows(self) -> Iterator[Row]:
        """Streams those that are not empty."""
        reader = _RowReader(self)
        for line, cells, fault in self.grid.lines([at for positions in self.roles.values() for at in positions]):
            if any(cells):
                yield reader.row(line, cells, fault)
        doubts = [column.doubt() for columns in reader.numbers.values() for column in columns]
        doubts += [column.doubt() for column in reader.marks]
        if doubt := next(filter(None, doubts), None):
            raise self.refusal(*doubt)


class Tables(list[Table]):
    """Those of a dataset. Nothing in them grows with their rows."""


def open_grid(file: TableFile, names: Sequence[str]) -> Grid:
    """`names` are columns that its header may have."""
    if (ending := suffix(file.name)) == ".zip":
        raise file.refusal(f"is a .zip file. Name the table in it, as in {quoted(file.url + '/labels.csv')}.")
    if ending in _UNREAD:
        raise file.refusal(f"is a {ending} file. Save or unpack it as CSV, TSV, Excel, JSON or Parquet.")
    return _OPENERS.get(ending, open_delimited)(file, names)


def open_table(file: TableFile, number: int, settings: Settings) -> Table:
    """Reads the header, and refuses a wrong column name."""
    grid = open_grid(file, [name for names in settings.roles.values() for name in names])
    if not settings.roles:
        raise file.refusal(
            f"has the columns {grid.listed_columns()}. Say what they hold: --column label=NAME, or tags, values or "
            "text in place of label. In a table with no header, give positions, as in --column label=2."
        )
    roles = {role: tuple(map(grid.position, names)) for role, names in settings.roles.items()}
    return Table(grid, number, roles, settings)


def with_tag_divider(tables: Sequence[Table], before: str | None) -> list[Table]:
    """All tables of a dataset divide their tags in one way."""
    if not (count := len(tables[0].roles.get("tags", ()))):
        return list(tables)
    cells = (
        (functools.partial(table.grid.where, line), cells[0])
        for table in tables
        for line, cells, _ in table.grid.lines(table.roles["tags"])
    )
    divider = tags.MARKS if count > 1 else tags.choose_divider(cells, before)
    return [replace(table, tag_divider=divider) for table in tables]


class _RowReader:
    def __init__(self, table: Table) -> None:
        self._table, names = table, table.settings.roles
        ends = itertools.accumulate(map(len, table.roles.values()), initial=0)
        self._spans = dict(zip(table.roles, itertools.starmap(slice, itertools.pairwise(ends)), strict=True))
        forms = {kind.name: kind.cells for kind in TABLE_KINDS} | {"group": "name"}
        readers = {"name": self._name, "text": self._text, "names": self._tags, "numbers": self._numbers}
        self._readers: list[Any] = [(role, readers[str(form)]) for role, form in forms.items() if role in self._spans]
        self._readers.sort(key=lambda reader: reader[0] == "tags")  # last, so that a row of totals fails before them
        self._split = table.named_split if len(table.settings.table or ()) > 1 else None
        self._tag_names = table.tag_columns
        self.marks = list(map(MarkColumn, self._tag_names))
        self.numbers = {
            role: [NumberColumn(name, table.grid.decimal_mark) for name in names.get(role, ())]
            for role, form in forms.items()
            if form == "numbers"
        }

    def row(self, line: int, cells: list[Cell], fault: str | None) -> Row:
        name = cells[self._spans["path"].start]
        name = comparable(name if isinstance(name, str) else " ".join(name))
        try:
            return Row(self._table.number, line, name, fault, self._labels(line, cells))
        except BadCell as bad:
            return Row(self._table.number, line, name, fault or str(bad), RawLabels(tables=1 << self._table.number))

    def _labels(self, line: int, cells: list[Cell]) -> RawLabels:
        split = self._text("split", line, cells) if "split" in self._spans else None
        if split and is_missing(split):
            raise BadCell(f"the split is {quoted(split)}, which stands for a missing value. Name it, or empty the cell")
        if split and not SPLIT_NAME.fullmatch(split := split_named(split)):
            raise BadCell(
                f"{quoted(split)} is no split's name. Use up to 32 letters, digits or _, such as train or val"
            )
        targets = Targets(**{role: read(role, line, cells) for role, read in self._readers})
        return RawLabels(targets, split, self._split, 1 << self._table.number)

    def _text(self, role: str, line: int, cells: list[Cell]) -> str | None:
        return _composed(_single(role, cells[self._spans[role].start])) or None

    def _name(self, role: str, line: int, cells: list[Cell]) -> str | None:
        return (text := self._text(role, line, cells)) and plain_label(text)

    def _numbers(self, role: str, line: int, cells: list[Cell]) -> tuple[float | None, ...]:
        pairs = zip(self.numbers[role], cells[self._spans[role]], strict=True)
        return tuple([column.read(_single(role, cell), line) for column, cell in pairs])

    def _tags(self, role: str, line: int, cells: list[Cell]) -> tuple[str, ...]:
        span = self._spans[role]
        if not self.marks:
            found = set(map(plain_class, tags.divided(cells[span.start], self._table.tag_divider)))
        else:
            columns = zip(self._tag_names, self.marks, cells[span], strict=True)
            found = {name for name, column, cell in columns if column.read(_single("tags", cell), line)}
        found.discard("")
        return tuple(sorted(found))


def split_named(cell: str) -> str:
    return SPLIT_SPELLINGS.get(cell.lower(), cell.lower())


def _single(role: str, cell: Cell) -> str:
    if isinstance(cell, str):
        return cell
    if len(cell) > 1:
        raise BadCell(f"a cell holds a list of {len(cell)}, where --column {role} takes one item from each column")
    return "".join(cell)


def _composed(text: str) -> str:
    """Web pages and spreadsheets put no-break spaces where people see spaces."""
    if "\0" in text:  # JSON and Parquet can hold one
        raise BadCell(f"{text[:60]!r} holds a NUL")
    if text.isascii():
        return text
    if re.search("[\ud800-\udfff]", text):  # JSON can spell one
        raise BadCell(f"{text[:60]!r} holds half of a surrogate pair, which is no character")
    return unicodedata.normalize("NFC", text).replace("\xa0", " ")


@functools.lru_cache(maxsize=1 << 16)  # equal tags become one object, which is packed once
def plain_class(text: str) -> str:
    """A class or a tag, as a cell with this text gives it."""
    return plain_label(_composed(text))
