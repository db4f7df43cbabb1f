"""One sheet of an Excel or OpenDocument workbook. Its cells become the text that a CSV would hold."""

import contextlib
import io
import itertools
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO

from beam_pipeline.sources.tables.files import TableFile
from beam_pipeline.sources.tables.grid import HEAD_ROWS, Grid, Line, are_positions, folded
from beam_pipeline.text import printable, quoted, some

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_ERROR_TYPE = re.compile(rb'(<(?:\w+:)?c [^<>]*\bt=)"e"')
_LARGEST = 1_000_000_000  # bytes, once unpacked. A sheet is held whole


@dataclass(frozen=True)
class Sheet(Grid):
    name: str
    skipped: int  # rows before the first of an image

    def where(self, number: int) -> str:
        return f"row {number} of {quoted(self.file.name)}"

    def lines(self, positions: Sequence[int]) -> Iterator[Line]:
        with _workbook(self.file) as book:
            for number, row in itertools.islice(_rows(book, self.name), self.skipped, None):
                yield number, [_text(row[at]) for at in positions], None


def open_workbook(file: TableFile, names: Sequence[str]) -> Sheet:
    """Takes the sheet that has most of the `names`, since others hold notes and summaries."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    with _workbook(file) as book:
        shown = [it for it in book.sheets_metadata if it.visible == SheetVisibleEnum.Visible]
        found = [_with_header(file, book, it.name, names) for it in shown if it.typ == SheetTypeEnum.WorkSheet]
    if not (sheets := [(merit, sheet) for merit, sheet in found if sheet.columns]):
        raise file.refusal("is empty. Check that it was saved whole.")
    most = max(merit for merit, _ in sheets)
    best = [sheet for merit, sheet in sheets if merit == most]
    if len(best) > 1 and (most or are_positions(names)):
        raise file.refusal(
            f"has more than one sheet with these columns: {some([sheet.name for sheet in best])}. "
            "Hide those that are not meant, or save each as a file and give it a --table of its own."
        )
    return best[0]


def _with_header(file: TableFile, book: Any, sheet: str, names: Sequence[str]) -> tuple[int, Sheet]:
    """Also gives the number of the names that the header has. Of equal rows it is the first that is no title."""
    head = [(number, list(map(_text, row))) for number, row in itertools.islice(_rows(book, sheet), HEAD_ROWS)]
    if not head or are_positions(names):
        return 0, Sheet(file, tuple(str(at + 1) for at in range(len(head[0][1]) if head else 0)), sheet, 0)

    def merit(row: tuple[int, list[str]]) -> tuple[int, int]:
        filled = set(map(folded, filter(None, row[1])))
        return len(filled.intersection(map(folded, names))) * (len(filled) > 1), min(len(filled), 2)

    number, cells = header = max(head, key=merit)
    return merit(header)[0], Sheet(file, tuple(cells), sheet, number)


def _rows(book: Any, name: str) -> Iterator[tuple[int, list[Any]]]:
    """From the sheet's first row and column. A cell that is merged with those below it holds for each of their rows."""
    sheet = book.get_sheet_by_name(name)
    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return enumerate(rows, 1)


def _text(value: Any) -> str:
    """A workbook has no whole numbers, and shows 15 digits of the others."""
    return f"{value:.{17 if value.is_integer() else 15}g}" if isinstance(value, float) else str(value).strip()


def _with_errors_as_text(stream: BinaryIO) -> BinaryIO:
    """calamine gives #N/A as an empty cell, which would put an image whose split was not found into train."""
    with zipfile.ZipFile(stream) as source, zipfile.ZipFile(copy := io.BytesIO(), "w") as target:
        for name in source.namelist():
            if not name.startswith("xl/media/"):
                data = source.read(name)
                has_errors = name.startswith("xl/worksheets/") and b't="e"' in data
                target.writestr(name, _ERROR_TYPE.sub(rb'\1"str"', data) if has_errors else data)
    copy.seek(0)
    return copy


@contextlib.contextmanager
def _workbook(file: TableFile) -> Iterator[Any]:
    from python_calamine import CalamineError, CalamineWorkbook

    stream = file.open()
    try:
        members = zipfile.ZipFile(stream).infolist() if zipfile.is_zipfile(stream) else []
        if max(file.stamp.size, sum(member.file_size for member in members)) > _LARGEST:
            raise file.refusal(f"has over {_LARGEST:,} bytes once unpacked, the limit of a workbook. Save it as CSV.")
        stream.seek(0)
        with CalamineWorkbook.from_filelike(_with_errors_as_text(stream) if members else stream) as book:
            yield book
    except (CalamineError, zipfile.BadZipFile, zlib.error, NotImplementedError) as error:
        cause = printable(str(error))[:200]
        raise file.refusal(f"cannot be read as a workbook: {cause}. Open it, and save it again or as CSV.") from None
