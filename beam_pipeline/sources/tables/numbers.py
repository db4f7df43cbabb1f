"""Numbers and 0/1 marks, as people write them in a column."""

import re
import unicodedata

from beam_pipeline.text import quoted

_MISSING = frozenset({"", "nan", "na", "n/a", "#n/a", "<na>", "null", "none"})
_LARGEST = 3.4e38  # of float32
_PLAIN = re.compile(r"[-+]?(?:[0-9]+(?P<mark>[.,])?[0-9]*|(?P<first>[.,])[0-9]+)(?:[eE][-+]?[0-9]+)?")
_USUAL = re.compile(r"-?[0-9]{1,30}(?:(\.)(?:[0-9]{1,2}|[0-9]{4,}))?")
_GROUPED = re.compile(
    r"[-+]?[1-9][0-9]{0,2}(?P<gap>[.,' \u2019])[0-9]{3}(?:(?P=gap)[0-9]{3})*(?:(?P<mark>[.,])[0-9]+)?"
)
_MARKS = dict.fromkeys(("1", "1.0", "1,0", "true", "yes", "y", "x"), "1")
_MARKS |= dict.fromkeys(("0", "0.0", "0,0", "false", "no", "n"), "0")
_MARKS |= dict.fromkeys(("-1", "-1.0", "-1,0"), "-1") | {"": ""}


class BadCell(ValueError):
    """Says what is wrong with a cell, as a clause."""


class NumberColumn:
    """Reads the cells of one column in turn. `doubt` then tells whether one could have meant another number."""

    def __init__(self, name: str, usual_mark: str) -> None:
        self._name, self._usual_mark = name, usual_mark
        self._sure: set[str] = set()  # the marks that were decimal beyond doubt
        self._doubtful: dict[str, tuple[int, str]] = {}  # for each mark, a line and its cell such as 1,234

    def read(self, cell: str, line: int) -> float | None:
        text = cell if cell.isascii() else unicodedata.normalize("NFKC", cell).replace("\u2212", "-")
        if usual := _USUAL.fullmatch(text):  # for speed alone
            self._sure.add(usual[1])
            return float(text)
        plain, grouped = _PLAIN.fullmatch(text), _GROUPED.fullmatch(text)
        if plain and grouped:
            self._doubtful.setdefault(plain["mark"], (line, cell))
        elif plain:
            self._sure.add(plain["mark"] or plain["first"])
        elif grouped and grouped["gap"] != grouped["mark"]:
            self._sure.add(grouped["mark"] or {".": ",", ",": "."}.get(grouped["gap"], ""))
            text = text.replace(grouped["gap"], "")
        elif is_missing(text):
            return None
        else:
            raise BadCell(f"{quoted(cell)} in the column {quoted(self._name)} is not a number. Mend or empty the cell")
        if abs(number := float(text.replace(",", "."))) > _LARGEST:
            raise BadCell(f"{quoted(cell)} in the column {quoted(self._name)} is too large for float32")
        return number

    def doubt(self) -> tuple[int, str] | None:
        """A line and a clause, if the column as a whole does not show that its mark was a decimal one."""
        sure = self._sure & {".", ","} or {self._usual_mark}
        for mark, (line, cell) in self._doubtful.items():
            if sure != {mark}:
                whole, part = cell.replace(mark, ""), cell + "0"
                return line, (
                    f"{quoted(cell)} in the column {quoted(self._name)} may have a decimal mark or a thousands "
                    f"separator. Write such numbers as {whole} or as {part}"
                )
        return None


class MarkColumn:
    """A tag's own column. -1 means absent only where nothing else does, since it usually means uncertain then."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._first_lines: dict[str, int] = {}

    def read(self, cell: str, line: int) -> bool:
        if (mark := _MARKS.get(cell.lower())) is None:
            raise BadCell(f"{quoted(cell)} in the tag column {quoted(self._name)} is neither 0 nor 1")
        self._first_lines.setdefault(mark, line)
        return mark == "1"

    def doubt(self) -> tuple[int, str] | None:
        if "-1" in self._first_lines and self._first_lines.keys() & {"0", ""}:
            return self._first_lines["-1"], (
                f"the tag column {quoted(self._name)} has -1 as well as 0 or empty cells, so it is not known whether "
                "the tag applies. Write 0 or 1, or take such columns as they are with --column values"
            )
        return None


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def is_number(cell: str) -> bool:
    return bool(_PLAIN.fullmatch(cell))


def is_mark(cell: str) -> bool:
    return cell.lower() in _MARKS
