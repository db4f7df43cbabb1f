"""Several tags in one cell."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable

from beam_pipeline.errors import BuildError
from beam_pipeline.sources.tables.grid import Cell
from beam_pipeline.sources.tables.numbers import BadCell, is_mark, is_number
from beam_pipeline.text import counted, quoted

DIVIDERS = "|;,"  # of two that are as common, the first divides
SPACE = " "
MARKS = "0/1"  # not a divider: each column is one tag
_CLEAR_LEAD = 10_000  # cells, after which the rest of the column is not looked at
_STRAY_CELLS, _STRAY_SHARE = 3, 0.1  # of the cells with spaces. A divider in so few may be a slip
_CELLS_COMPARED = 10_000
_ANY_SPACE, _ANY_DIVIDER = re.compile(r"\s"), re.compile(f"[{DIVIDERS}]")
# Lists, sets and tuples, as Python, numpy and databases print them.
_QUOTED_LIST = re.compile(r"""[\[{(](?:[\s,]*(?:'[^']*'|"[^"]*"))+[\s,]*[\]})]""")
_QUOTED_ITEM = re.compile(r"""'([^']*)'|"([^"]*)\"""")
_BARE_LIST = re.compile(r"[\[{]([^\[\]{}|;]*)[\]}]|\(([0-9., ]*)\)")
_NUMPY_ITEM = re.compile(r"""np\.\w+\(('[^']*'|"[^"]*"|[^()]*)\)""")

Where = Callable[[], str]  # puts into words where a cell is


def choose_divider(cells: Iterable[tuple[Where, Cell]], before: str | None) -> str | None:
    """By the whole column, since only a late row may show that `golden retriever` is one tag.

    None if no cell needs dividing. `before` is the previous version's, which an edit to a few cells must not overturn.
    """
    counts, filled, marks, remaining = Counter[str](), 0, 0, (pair for pair in cells if pair[1])
    first: dict[str, tuple[Where, str]] = {}  # cell with each divider
    distinct: set[str] = set()
    while not _is_decided(counts) and (chunk := list(itertools.islice(remaining, 2000))):
        plain = [(place, cell) for place, cell in chunk if isinstance(cell, str) and _printed_list(cell) is None]
        texts = [text for _, text in plain]
        filled, marks = filled + len(chunk), marks + sum(map(is_mark, texts))
        for divider in DIVIDERS:
            if holding := [pair for pair in plain if divider in pair[1]]:
                counts[divider] += len(holding)
                first.setdefault(divider, holding[0])
                distinct.update(text for _, text in holding)
        counts[SPACE] += sum(bool(_ANY_SPACE.search(text)) and not _ANY_DIVIDER.search(text) for text in texts)
        distinct.update(texts[: max(0, _CELLS_COMPARED - len(distinct))])
    if 2 * marks > filled and not counts.total() and before in (None, MARKS):
        return MARKS  # and any other cell is refused by its line
    found = max(DIVIDERS, key=counts.__getitem__)
    if not counts[found]:
        return before or (SPACE if counts[SPACE] else None)
    place, cell = first[found]
    if before == SPACE and counts[SPACE] >= counts[found]:
        raise BuildError(
            f"The dataset's tags were divided by spaces, and now {counts[found]:,} of the cells hold {found!r}, as "
            f"{place()} does. That would make one tag of each of the others. Mend those cells, or add --rebuild to "
            "divide by it."
        )
    is_rare = counts[found] <= max(min(_STRAY_CELLS, counts[SPACE]), _STRAY_SHARE * counts[SPACE])
    if before != found and counts[SPACE] and is_rare and _words_recur(distinct, found):
        raise BuildError(
            f"Spaces seem to divide the tags in {counted(counts[SPACE], 'cell')}, but {place()} has {found!r}: "
            f"{quoted(cell[:100])}. That would make one tag of each of those cells. Remove it or, if a tag may hold "
            f"spaces, end every cell with {found!r}."
        )
    return found


def _words_recur(cells: Iterable[str], divider: str) -> bool:
    """Whether most words of the would-be tags with spaces are in other tags too, as tags of their own would be."""
    tags = {frozenset(tag.split()) for cell in cells for tag in cell.split(divider)}
    uses = Counter(word for words in tags for word in words)
    recurs = [uses[word] > 1 for words in tags if len(words) > 1 for word in words]
    return 2 * sum(recurs) > len(recurs)


def _is_decided(counts: Counter[str]) -> bool:
    second, first = sorted(counts[divider] for divider in DIVIDERS)[-2:]
    return first - second >= _CLEAR_LEAD


def divided(cell: Cell, divider: str | None) -> list[str]:
    found = cell if isinstance(cell, list) else _printed_list(cell)
    if found is None:
        found = [str(cell)] if divider is None else str(cell).split(None if divider == SPACE else divider)
    found = list(map(str.strip, found))
    if len(set(found)) < len(found) and all(tag and is_mark(tag) for tag in found):
        raise BadCell(f"the tags {cell!r:.60} are a row of marks. Give their names, or a 0/1 column for each tag")
    return found


def _printed_list(cell: str) -> list[str] | None:
    if not cell.startswith(("[", "{", "(")):
        return None
    if _QUOTED_LIST.fullmatch(cell := _NUMPY_ITEM.sub(r"\1", cell)):
        return ["".join(item) for item in _QUOTED_ITEM.findall(cell)]
    if not (bare := _BARE_LIST.fullmatch(cell)):
        return None
    words = (inside := bare[1] or bare[2] or "").split()
    items = words if "," not in inside and all(map(is_number, words)) else inside.split(",")
    return [item.strip().strip("'\"") for item in items]
