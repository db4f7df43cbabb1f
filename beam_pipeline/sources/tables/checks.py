"""Refusing tables that can be parsed, but would give a wrong dataset."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from beam_pipeline.errors import BuildError
from beam_pipeline.options.split_names import SPLIT_SPELLINGS
from beam_pipeline.sources.names import plain_label, words_in
from beam_pipeline.sources.tables import tags
from beam_pipeline.sources.tables.grid import Cell
from beam_pipeline.sources.tables.table import Row, Table, split_named
from beam_pipeline.text import counted, quoted, some

MOST_TAGS = 50_000  # a batch has a column for each
_LEAST_ROWS, _ROWS_COMPARED = 100, 100_000  # in which no label repeats
_ROWS_SAMPLED, _COLUMNS_SAMPLED = 2000, 200  # to find the column of classes
_CLASS_WORDS = frozenset("label labels class classes category identity person individual character".split())
_OTHER_WORDS = frozenset("width height size channels depth fold split set subset usage partition license date".split())
_LIKE_AN_ID = re.compile(r"[0-9]|\.[A-Za-z]{3,4}$")
# What a cell of each is called, and what it stands for.
_NAMING_ROLES = {
    "label": ("class", plain_label),
    "split": ("split", split_named),
    "tags": ("tag", plain_label),
    "group": ("group", plain_label),
}
_DECIMAL = re.compile(r"[-+]?[0-9]*[.,][0-9]+")


def check_last_rows(tables: Sequence[Table]) -> None:
    """A copy that stopped early ends inside a row. A whole last row needs no line end."""
    for table in tables:
        line, row = table.grid.unended_row() or (0, [])
        if not "".join(row).strip():
            continue
        advice = "The file seems to be cut off, so copy it again. If the row is whole, add a line end after it"
        width = max(at + 1 for at, name in enumerate(table.grid.columns) if name)
        if len(row) < width:
            raise table.refusal(line, f"the last row has {len(row)} of {width} cells, and no line end. {advice}")
        for role, (noun, meaning) in _NAMING_ROLES.items():
            if table.roles.get(role) != (len(row) - 1,) or not (parts := _parts(table, role, row[-1].strip())):
                continue
            usual = SPLIT_SPELLINGS if role == "split" and parts[-1] else ()
            if longer := _completion(parts[-1], itertools.chain(_others(tables, role, table, line), usual), meaning):
                found = f"{quoted(parts[-1])} is in no other row but is the start of {quoted(longer)}"
                what = found if parts[-1] else "is empty, as no other row's is"
                raise table.refusal(line, f"the last row has no line end, and its {noun} {what}. {advice}")


def _parts(table: Table, role: str, cell: Cell) -> list[str]:
    """An empty class or split counts too: it is the start of any."""
    if isinstance(cell, list):
        return cell
    if role != "tags":
        return [cell]
    divider = None if table.tag_divider == tags.SPACE else table.tag_divider or "\0"
    return [] if table.tag_divider == tags.MARKS else list(filter(None, map(str.strip, cell.split(divider))))


def _others(tables: Sequence[Table], role: str, but_table: Table, but_line: int) -> Iterator[str]:
    """What the column holds in all rows but one. Empty rows are none."""
    for table in tables:
        for line, (cell, name), _ in table.grid.lines([*table.roles[role], *table.roles["path"]]):
            if name and (table.number, line) != (but_table.number, but_line):
                yield from _parts(table, role, cell)


def _completion(last: str, others: Iterable[str], meaning: Callable[[str], str]) -> str | None:
    """A value that begins with `last`, unless one means the same."""
    longer = None
    for other in others:
        if meaning(other) == meaning(last):
            return None
        if not longer and other.startswith(last):
            longer = other
    return longer


def check_label_column(tables: Sequence[Table]) -> None:
    """Ids would give each image a class of its own. So does a set of faces, which is told apart by its names."""
    first = tables[0]
    if "label" not in first.roles or words_in(name := first.grid.columns[first.roles["label"][0]]) & _CLASS_WORDS:
        return
    labels = (str(cells[0]) for table in tables for _, cells, _ in table.grid.lines(table.roles["label"]) if cells[0])
    seen: set[str] = set()
    for label in itertools.islice(labels, _ROWS_COMPARED):
        if label in seen:
            return
        seen.add(label)
    are_ids = 2 * sum(map(bool, map(_LIKE_AN_ID.search, seen))) > len(seen)  # and not the names of people or things
    if len(seen) >= _LEAST_ROWS and are_ids and (classes := _column_of_classes(first)):
        other, values = classes
        raise first.grid.file.refusal(
            f"has no value twice in its column {quoted(name)}, so each image would be a class of its own. Its column "
            f"{quoted(other)} looks like classes: {some(values)}. Name that one in --column label=NAME or, if each "
            "image is a class, call the column 'label'."
        )


def _column_of_classes(table: Table) -> tuple[str, list[str]] | None:
    """Its name and its values. A heading such as `class` counts first, and then text before numbers."""
    taken = {at for positions in table.roles.values() for at in positions}
    free = [at for at, name in enumerate(table.grid.columns) if at not in taken and not words_in(name) & _OTHER_WORDS]
    rows = [cells for _, cells, _ in itertools.islice(table.grid.lines(free[:_COLUMNS_SAMPLED]), _ROWS_SAMPLED)]
    found = []
    for at, cells in zip(free, zip(*rows, strict=True), strict=False):
        counts, name = Counter(cell for cell in cells if cell and isinstance(cell, str)), table.grid.columns[at]
        are_splits = all(value.lower() in SPLIT_SPELLINGS for value in counts)
        are_measures = any(_DECIMAL.fullmatch(plain_label(value)) for value in counts)
        if 2 <= len(counts) <= counts.total() / 2 and not (are_splits or are_measures):
            merit = bool(words_in(name) & _CLASS_WORDS), not all(map(str.isdecimal, counts)), -at
            found.append((merit, name, sorted(counts)))
    return max(found)[1:] if found else None


def within_the_tag_limit(rows: Iterable[Row], tables: Sequence[Table], names: set[str]) -> Iterator[Row]:
    """A column of sentences or ids has about as many tags as rows. `names` are those seen so far."""
    for row in rows:
        names.update(own := row.raw.targets.tags)
        if len(names) > MOST_TAGS:
            raise BuildError(
                f"By {tables[row.table].grid.where(row.line)} there are over {counted(MOST_TAGS, 'different tag')}, "
                f"which is the limit; that row has {some([tag[:60] for tag in own])}. If the column holds "
                "text, give it as --column text=NAME. Else keep only the commonest tags."
            )
        yield row
