"""CSV and its relatives. The `csv` module parses; this finds the separator and the header."""

import contextlib
import csv
import itertools
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from beam_pipeline.process import shared_by_threads
from beam_pipeline.sources.decoding import LONGEST_LINE
from beam_pipeline.sources.tables.files import TableFile
from beam_pipeline.sources.tables.grid import HEAD_ROWS, Cell, Grid, Line, are_positions, folded
from beam_pipeline.sources.tables.numbers import is_number

_SEPARATORS = "\t;,| "
_MOST_COLUMNS = 200_000


@dataclass(frozen=True)
class Delimited(Grid):
    separator: str
    skipped: int  # lines before the first row
    has_quoting: bool = True

    @property
    def decimal_mark(self) -> str:
        return "," if self.separator == ";" else "."

    def lines(self, positions: Sequence[int]) -> Iterator[Line]:
        width = len(self.columns)
        for number, row in self._rows():
            fault = None
            if len(row) != width:
                fault = self._misfit(row)
                row += [""] * (width - len(row))
            cells: list[Cell] = [row[at].strip() for at in positions]
            yield number, cells, fault

    def unended_row(self) -> tuple[int, list[str]] | None:
        if deque(filter(None, self.file.text()), 1)[0].endswith("\n"):
            return None
        return next(iter(deque(self._rows(), 1)), None)

    def quotes_pair_up(self) -> bool:
        """Two stray ones would make one cell of the rows between them."""
        try:
            return not any("\n" in cell and self.separator in cell for _, row in self._parsed() for cell in row)
        except csv.Error:
            return False

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        try:
            yield from self._parsed()
        except csv.Error as error:
            raise self.file.refusal(
                f"cannot be parsed {error}. A cell with quotation marks must be in quotes, with its own doubled."
            ) from None

    def _parsed(self) -> Iterator[tuple[int, list[str]]]:
        number = self.skipped + 1
        with _long_cells():
            text = itertools.islice(self.file.lines(), self.skipped, None)
            reader = _reader(text, self.separator, self.has_quoting, strict=True)
            try:
                for row in reader:
                    yield number, row
                    number = self.skipped + reader.line_num + 1
            except csv.Error as error:
                raise csv.Error(f"from line {number} on: {error}") from None

    def _misfit(self, row: list[str]) -> str | None:
        """A short row is doubtful with no header, where the others may be too long, and where spaces hide a gap."""
        width, has_header = len(self.columns), self.skipped > 0
        is_doubtful = 1 < len(row) < width and (not has_header or self.separator == " ")
        if not is_doubtful and not "".join(row[width:]).strip():
            return None
        return (
            f"it has {len(row)} cells, and the table {width} columns. Put a cell that holds {self.separator!r} in "
            f"quotes, {'and give every column a name' if has_header else 'or separate the columns by tabs'}"
        )


def open_delimited(file: TableFile, names: Sequence[str]) -> Delimited:
    """`names` are the columns that the user gave."""
    head, length = [], 0
    for line in itertools.islice(file.lines(), HEAD_ROWS):
        head.append(line)
        if (length := length + len(line)) > LONGEST_LINE:
            break
    if not "".join(head).strip():
        raise file.refusal("is empty. Check that it was saved whole.")
    with _long_cells():
        rows = {separator: _numbered(head, separator) for separator in _SEPARATORS}
    if not any(rows.values()):
        raise file.refusal("has no row that can be parsed. Check that it is a table, and was saved whole.")
    separator, width = _most_regular(rows)
    if are_positions(names):
        grid = Delimited(file, tuple(map(str, range(1, width + 1))), separator, 0)
    else:
        grid = _with_header(file, rows, separator, width, {folded(name) for name in names})
    if grid.separator == "\t" and not grid.quotes_pair_up():  # many programs quote nothing, since no cell holds a tab
        return replace(grid, has_quoting=False)
    return grid


def _with_header(
    file: TableFile, rows: dict[str, list[tuple[int, list[str]]]], likeliest: str, width: int, names: set[str]
) -> Delimited:
    """The header is the row with most of the names. Of equals it is the first full one, since a title has one cell."""

    def merit(candidate: tuple[str, int, list[str]]) -> tuple[int, bool, bool, int]:
        separator, _, cells = candidate
        found = len(names.intersection(map(folded, cells)))
        is_likely = separator == likeliest
        # Split at spaces, a title or a caption can hold any word. Then it lacks the table's width.
        is_words = separator == " " and not (is_likely and len(cells) in (width - 1, width))
        return (
            0 if is_words or len(cells) == 1 else found,
            is_likely,
            len(cells) >= width,
            min(sum(map(bool, cells)), 2),
        )

    candidates = ((separator, end, cells) for separator, found in rows.items() for end, cells in found)
    separator, end, cells = max(candidates, key=merit)
    if _lacks_first_name(cells, [row for at, row in rows[separator] if at > end], separator):
        cells = ["", *cells]
    return Delimited(file, tuple(cells), separator, end)


def _lacks_first_name(header: list[str], rows: list[list[str]], separator: str) -> bool:
    """As R writes a table, and CelebA its attributes. But a further comma, or a space in text, may be inside a cell."""
    if not rows or any(len(row) != len(header) + 1 for row in rows) or not any(row[-1] for row in rows):
        return False
    return separator == "\t" or (separator == " " and all(is_number(cell) for row in rows for cell in row[1:]))


def _most_regular(rows: dict[str, list[tuple[int, list[str]]]]) -> tuple[str, int]:
    """The separator that gives most rows one width, and that width.

    In `1.jpg;0,5` two do so, and the earlier is taken. A space counts only if no other separates half the rows.
    """

    def regularity(separator: str) -> tuple[int, int, int]:
        widths = Counter(len(cells) for _, cells in rows[separator] if len(cells) > 1)
        width, count = max(widths.items(), key=lambda item: item[::-1], default=(1, 0))
        return count, -sum(len(cells[0]) for _, cells in rows[separator]), width

    best = max(_SEPARATORS.replace(" ", ""), key=regularity)
    if 2 * regularity(best)[0] < len(rows[best]) <= 2 * regularity(" ")[0]:
        best = " "
    return (best, regularity(best)[2]) if regularity(best)[0] else (",", 1)


def _numbered(head: list[str], separator: str) -> list[tuple[int, list[str]]]:
    """The rows that could be a header, each with the number of its last line."""
    reader, found = _reader(head, separator), []
    with contextlib.suppress(csv.Error):
        for row in reader:
            if len(row) <= _MOST_COLUMNS and any(cells := [cell.strip() for cell in row]):
                found.append((reader.line_num, cells[:-1] if separator == " " and not cells[-1] else cells))
    return found


def _reader(lines: Iterable[str], separator: str, has_quoting: bool = True, strict: bool = False) -> Any:
    return csv.reader(
        lines, delimiter=separator, quotechar='"' if has_quoting else None, skipinitialspace=True, strict=strict
    )


@shared_by_threads
def _long_cells() -> Iterator[None]:
    before = csv.field_size_limit(LONGEST_LINE)
    yield
    csv.field_size_limit(before)
