"""A table of any format, as named columns and rows of text."""

import abc
import difflib
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from beam_pipeline.sources.tables.files import TableFile
from beam_pipeline.text import quoted, some

Cell = str | list[str]  # JSON and Parquet can hold a list
# Where a row is, counted from 1; the cells that were asked for; and what is wrong with the row, if anything.
Line = tuple[int, list[Cell], str | None]
HEAD_ROWS = 100  # the header is among these
_COLUMNS_SHOWN = 40


@dataclass(frozen=True)
class Grid(abc.ABC):
    file: TableFile
    columns: tuple[str, ...]  # "1", "2", ... in a table with no header

    @abc.abstractmethod
    def lines(self, positions: Sequence[int]) -> Iterator[Line]:
        """Streams the rows. Positions count from 0."""

    @property
    def decimal_mark(self) -> str:
        """The one that is usual in such a file."""
        return "."

    def unended_row(self) -> tuple[int, list[str]] | None:
        """The number and the cells of the last row, if the file could have been cut off inside it."""
        return None

    def where(self, number: int) -> str:
        return f"line {number} of {quoted(self.file.name)}"

    def position(self, name: str) -> int:
        """Of the column that a user means by this name or number."""
        found = [at for at, column in enumerate(self.columns) if column == name]
        found = found or [at for at, column in enumerate(self.columns) if folded(column) == folded(name)]
        if len(found) > 1:
            numbers = " and ".join(str(at + 1) for at in found)
            raise self.file.refusal(f"has more than one column {quoted(name)}: numbers {numbers}. Rename one.")
        if found or (is_position(name) and int(name) <= len(self.columns)):
            return found[0] if found else int(name) - 1
        close = difflib.get_close_matches(name, self.columns, 1)
        hint = f" Did you mean {quoted(close[0])}?" if close else ""
        if close and "," in close[0]:
            hint += " In a list of columns, put a name that holds a comma in double quotes."
        raise self.file.refusal(f"has no column {quoted(name)}. It has {self.listed_columns()}.{hint}")

    def listed_columns(self) -> str:
        return some(list(self.columns), _COLUMNS_SHOWN)


def folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def are_positions(names: Sequence[str]) -> bool:
    """If all the columns that the user gave are numbers, the table has no header."""
    return bool(names) and all(map(is_position, names))


def is_position(name: str) -> bool:
    return name.isascii() and name.isdecimal() and not name.startswith("0")
