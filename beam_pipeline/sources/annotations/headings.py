"""Finding a table's columns by any of their usual names."""

import re
from collections.abc import Sequence

from beam_pipeline.sources.tables.files import TableFile
from beam_pipeline.sources.tables.grid import Grid
from beam_pipeline.sources.tables.table import open_grid

Spellings = Sequence[str]  # of one column, the likeliest first


def open_with(file: TableFile, *columns: Spellings) -> Grid:
    """Its header is the row that has most of those names."""
    names = [name for spellings in columns for name in spellings]
    return open_grid(file, [*names, *(name.replace("_", gap) for name in names for gap in ("", " "))])


class Headings:
    """Case, spaces and punctuation do not count: x_min is XMin."""

    def __init__(self, columns: Sequence[str]) -> None:
        self._positions = {_bare(name): at for at, name in reversed(list(enumerate(columns)))}

    def find(self, spellings: Spellings, but: Sequence[int | None] = ()) -> int | None:
        found = (self._positions.get(_bare(name)) for name in spellings)
        return next((at for at in found if at is not None and at not in but), None)

    def find_all(self, columns: Sequence[Spellings], but: Sequence[int | None] = ()) -> list[int] | None:
        found = [at for spellings in columns if (at := self.find(spellings, but)) is not None]
        return found if len(set(found)) == len(columns) else None


def _bare(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
