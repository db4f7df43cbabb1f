"""JSON Lines and Parquet. Their cells have types, and become the text that a CSV would hold."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from beam_pipeline.sources.tables.files import TableFile
from beam_pipeline.sources.tables.grid import Cell, Grid, Line, folded, is_position
from beam_pipeline.text import printable, quoted

_HEAD_ROWS = 1000
_BATCH_ROWS = 10_000
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)  # numbers stay as they are written


class JsonLines(Grid):
    def lines(self, positions: Sequence[int]) -> Iterator[Line]:
        keys = [self.columns[at] for at in positions]
        return (_line(number, [item.get(key) for key in keys]) for number, item in _objects(self.file))


@dataclass(frozen=True)
class Parquet(Grid):
    unreadable: frozenset[str]  # columns of bytes or structures, such as the images themselves, which are never fetched

    def where(self, number: int) -> str:
        return f"row {number} of {quoted(self.file.name)}"

    def position(self, name: str) -> int:
        if self.columns[at := super().position(name)] in self.unreadable:
            raise self.file.refusal(f"has neither text, numbers nor lists of them in its column {quoted(name)}.")
        return at

    def lines(self, positions: Sequence[int]) -> Iterator[Line]:
        names, number = [self.columns[at] for at in positions], 0
        with _parquet(self.file) as table:
            for batch in table.iter_batches(_BATCH_ROWS, columns=[*{*names} - self.unreadable], use_threads=False):
                columns = {name: _plain(batch[name]) for name in batch.column_names}
                for row in zip(*(columns.get(name, [None] * len(batch)) for name in names), strict=True):
                    yield _line(number := number + 1, row)


def open_json_lines(file: TableFile, names: Sequence[str]) -> JsonLines:
    """A line may leave a key out, so the search for `names` goes on to the end if it must."""
    keys: dict[str, None] = {}
    missing = {folded(name) for name in names if not is_position(name)}
    for number, item in _objects(file):
        if not keys.keys() >= item.keys():
            keys |= dict.fromkeys(item)
            missing -= set(map(folded, item))
        if number >= _HEAD_ROWS and not missing:
            break
    if not keys:
        raise file.refusal("is empty. Check that it was saved whole.")
    return JsonLines(file, tuple(keys))


def open_parquet(file: TableFile, names: Sequence[str]) -> Parquet:
    import pyarrow as pa

    def is_readable(kind: Any) -> bool:
        kind = getattr(kind, "value_type", kind)  # of a list, or of a dictionary of categories
        return not (pa.types.is_nested(kind) or "binary" in str(kind))

    with _parquet(file) as table:
        schema = table.schema_arrow
    return Parquet(file, tuple(schema.names), frozenset(field.name for field in schema if not is_readable(field.type)))


def _objects(file: TableFile) -> Iterator[tuple[int, dict[str, Any]]]:
    with file.text() as stream:
        for number, line in enumerate(stream, 1):
            if line.isspace():
                continue
            try:
                item, cause = _DECODER.decode(line), "it holds no object"
            except (json.JSONDecodeError, RecursionError) as error:
                item, cause = None, getattr(error, "msg", "it is nested too deeply")
            if not isinstance(item, dict):
                raise file.refusal(
                    f"is not JSON Lines at line {number} ({cause}): {quoted(line.strip()[:60])}. "
                    "Each line must be one whole object, with no list around them."
                )
            yield number, item


@contextlib.contextmanager
def _parquet(file: TableFile) -> Iterator[Any]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        yield pq.ParquetFile(file.open(), buffer_size=1 << 20, pre_buffer=False)
    except (pa.ArrowException, OSError) as error:  # a fault of the storage is neither
        raise file.refusal(f"cannot be read as Parquet: {printable(str(error))}") from None


def _plain(column: Any) -> list[Any]:
    """pandas stores whole numbers as floats once one is missing, and the class 3.0 is the class 3."""
    import pyarrow as pa

    if pa.types.is_floating(column.type):
        return [None if text == "nan" else text for text in column.cast(pa.string()).to_pylist()]
    return list(column.to_pylist())


def _line(number: int, values: Sequence[Any]) -> Line:
    cells: list[Cell] = []
    fault = None
    for value in values:
        items = value if isinstance(value, list) else [value]
        if any(isinstance(item, dict | list) for item in items):
            fault, items = "a cell holds a nested structure, where text, a number or a list of them is needed", [None]
        texts = ["" if item is None else str(item).strip() for item in items]
        cells.append(texts if isinstance(value, list) else texts[0])
    return number, cells, fault
