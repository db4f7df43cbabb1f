"""The table of --mask-classes."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from beam_pipeline.format.decisions import FULL_WHITE, IGNORE, spelled
from beam_pipeline.sources.annotations.headings import Headings, open_with
from beam_pipeline.sources.annotations.objects import class_name
from beam_pipeline.sources.tables.files import TableFile
from beam_pipeline.sources.tables.numbers import is_number
from beam_pipeline.text import quoted

_NAME = ("name", "class_name", "class_names", "label_name", "class", "label", "category")
_VALUE = ("value", "pixel_value", "index", "id", "class_id", "label_id", "idx")
_COLOUR = ("colour", "color", "hex", "rgb", "color_rgb", "color_code")
_CHANNELS = ("r", "red"), ("g", "green"), ("b", "blue")
_MOST_ROWS = 1000


class ClassTable(NamedTuple):
    names: tuple[str, ...]  # in the order of their first rows
    values: dict[int, int]  # the class of each
    colours: dict[int, int]


def read_classes(files: Sequence[TableFile]) -> ClassTable:
    names, values, colours = list[str](), dict[int, int](), dict[int, int]()
    for file in files:
        for line, name, value, colour in (_label_map if file.name.endswith("labelmap.txt") else _rows)(file):
            if name.casefold() != "ignore" and name not in names:
                names.append(name)
            if len(names) > IGNORE or max(len(values), len(colours)) >= _MOST_ROWS:
                raise file.refusal(f"has over {IGNORE} classes or {_MOST_ROWS:,} rows, which are the limits.")
            value = 255 if value == FULL_WHITE else value  # as masks of 16 bits are read
            number = names.index(name) if name in names else IGNORE
            if value is not None and values.setdefault(value, number) != number:
                raise file.refusal(f"gives the value {value} to a second class, {quoted(name)}, at line {line}.")
            # Beside their values, the colours of a table may be for show, and repeat.
            if colour is not None and colours.setdefault(colour, number) != number and value is None:
                raise file.refusal(f"gives {spelled(colour)} to a second class, {quoted(name)}, at line {line}.")
        if not names:
            raise file.refusal("has no row of a class.")
    return ClassTable(tuple(names), values, colours)


def _rows(file: TableFile) -> Iterator[tuple[int, str, int | None, int | None]]:
    grid = open_with(file, _NAME, _VALUE, _COLOUR, *_CHANNELS)
    headings = Headings(grid.columns)
    name_at, value_at = headings.find(_NAME), headings.find(_VALUE)
    colour_at = headings.find_all(_CHANNELS) or headings.find_all([_COLOUR]) or []
    if name_at is None or (value_at is None and not colour_at):
        raise file.refusal(
            f"has the columns {grid.listed_columns()}. --mask-classes needs name, and either value, or r, g and b, "
            "or colour as #rrggbb."
        )
    positions = [name_at, *([] if value_at is None else [value_at]), *colour_at]
    for line, cells, fault in grid.lines(positions):
        name, *rest = (it if isinstance(it, str) else " ".join(it) for it in cells)
        if not any(cells):
            continue
        value_cell = "" if value_at is None else rest.pop(0)
        value, colour = _value(value_cell), _colour(rest) if any(rest) else _colour([value_cell])
        if fault or not name or (value is None and colour is None) or (any(rest) and colour is None):
            found = fault or f"it has {', '.join(quoted(it[:40]) for it in filter(None, [name, value_cell, *rest]))}"
            raise file.refusal(f"needs at line {line} a name with a whole number or a colour, and {found}.")
        yield line, class_name(name), value, colour


def _label_map(file: TableFile) -> Iterator[tuple[int, str, None, int]]:
    """CVAT's has lines such as `road:128,64,128::`."""
    for line, text in enumerate(map(str.strip, file.lines()), 1):
        name, _, rest = text.partition(":")
        if text and not text.startswith("#"):
            if not name or (colour := _colour([rest.partition(":")[0]])) is None:
                raise file.refusal(f"needs at line {line} a name and a colour, as in road:128,64,128.")
            yield line, class_name(name), None, colour


def _value(cell: str) -> int | None:
    number = float(cell.replace(",", ".")) if is_number(cell) else math.nan
    return int(number) if number.is_integer() else None


def _colour(cells: list[str]) -> int | None:
    """As #800000, as (128, 0, 0), or from a cell for each channel."""
    if len(cells) == 1 and (digits := re.fullmatch(r"(?:#|0x)?([0-9a-f]{6})", cells[0].lower())):
        return int(digits[1], 16)
    levels = list(map(_value, cells if len(cells) == 3 else re.findall(r"[-+.0-9]+", " ".join(cells))))
    known = [level for level in levels if level is not None and 0 <= level <= 255]
    return int.from_bytes(bytes(known)) if len(known) == len(levels) == 3 else None
