"""Several tags in one cell."""

import re
from collections import Counter
from collections.abc import Iterable

from beam_pipeline.errors import BuildError
from beam_pipeline.sources.tables.grid import Cell
from beam_pipeline.sources.tables.numbers import is_mark

DIVIDERS = "|;,"  # of two that are as common, the first divides
SPACE = " "
MARKS = "0/1"  # not a divider: each column is one tag
_LIST = re.compile(r"""\[(?:[\s,]*(?:'[^']*'|"[^"]*"|[0-9]+\b))*[\s,]*\]""")  # as pandas and numpy print one
_ITEM = re.compile(r"""'([^']*)'|"([^"]*)"|([0-9]+)""")


def choose_divider(cells: Iterable[Cell], before: str | None) -> str | None:
    """By the whole column, since only a late row may show that `golden retriever` is one tag.

    None if no cell needs dividing. `before` is the previous version's, which an edit to a few cells must not overturn.
    """
    counts, are_marks = Counter[str](), None
    for cell in filter(None, cells):
        are_marks = are_marks is not False and isinstance(cell, str) and is_mark(cell)
        if isinstance(cell, str) and not _LIST.fullmatch(cell):
            counts.update(divider for divider in DIVIDERS if divider in cell)
            counts[SPACE] += len(cell.split(maxsplit=1)) > 1  # of any kind, such as a no-break space
    if are_marks and before in (None, MARKS):
        return MARKS
    found = max(DIVIDERS, key=counts.__getitem__)
    if not counts[found]:
        return before or (SPACE if counts[SPACE] else None)
    if before == SPACE and counts[SPACE] > counts[found]:
        raise BuildError(
            f"The dataset's tags were divided by spaces, and now {counts[found]:,} of the cells hold {found!r}, which "
            "would make one tag of each of the others. Mend those cells, or add --rebuild to divide by it."
        )
    return found


def divided(cell: Cell, divider: str | None) -> list[str]:
    if isinstance(cell, list):
        return cell
    if _LIST.fullmatch(cell):
        return ["".join(item) for item in _ITEM.findall(cell)]
    return [cell] if divider is None else cell.split(None if divider == SPACE else divider)
