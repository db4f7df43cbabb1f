"""JSON and Parquet. Their cells have types, and become the text that a CSV would hold."""

import contextlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from beam_pipeline.sources.decoding import LONGEST_LINE
from beam_pipeline.sources.tables.files import TableFile
from beam_pipeline.sources.tables.grid import Cell, Grid, Line, folded, is_position
from beam_pipeline.text import printable, quoted

_HEAD_ROWS = 1000
_BATCH_ROWS = 10_000
_LARGEST_ARRAY = 200_000_000  # bytes of a JSON array, whose text is held whole
_SPACE = re.compile(r"\s*")


class JsonLines(Grid):
    def lines(self, positions: Sequence[int]) -> Iterator[Line]:
        keys = [self.columns[at] for at in positions]
        return (typed_line(number, [item.get(key) for key in keys]) for number, item in self.objects())

    def objects(self) -> Iterator[tuple[int, dict[str, Any]]]:
        for number, line in enumerate(self.file.lines(), 1):
            if line.isspace():
                continue
            try:
                item, cause = _DECODER.decode(line), "it holds no object"
            except (ValueError, RecursionError) as error:
                item, cause = None, _cause(error)
            if not isinstance(item, dict):
                raise self.file.refusal(
                    f"is not JSON Lines at line {number} ({cause}): {quoted(line.strip()[:60])}. "
                    "Each line must be one whole object, or the file one array of objects, with one for each image."
                )
            yield number, item


class JsonArray(JsonLines):
    def where(self, number: int) -> str:
        return f"row {number} of {quoted(self.file.name)}"

    def objects(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """One at a time, since as objects they take many times the room of their text."""
        text, number = "".join(self.file.text()), 0
        at = _after_space(text, text.index("[") + 1)
        try:
            while not text.startswith("]", at):
                if number and not text.startswith(",", at):
                    raise json.JSONDecodeError("Expecting ',' or ']'", text, at)
                item, end = _DECODER.raw_decode(text, at := _after_space(text, at + bool(number)))
                if not isinstance(item, dict):
                    raise json.JSONDecodeError("Expecting an object, with a key for each column", text, at)
                if end - at > LONGEST_LINE:
                    raise self.file.refusal(f"has over {LONGEST_LINE:,} characters in row {number + 1}, the limit.")
                yield (number := number + 1), item
                at = _after_space(text, end)
            if (at := _after_space(text, at + 1)) < len(text):
                raise json.JSONDecodeError("More follows the array", text, at)
        except (ValueError, RecursionError) as error:
            line = text.count("\n", 0, getattr(error, "pos", at)) + 1
            raise self.file.refusal(f"is not a JSON array of rows, at line {line}: {_cause(error)}.") from None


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
                columns = {name: plain_values(batch[name]) for name in batch.column_names}
                for row in zip(*(columns.get(name, [None] * len(batch)) for name in names), strict=True):
                    yield typed_line(number := number + 1, row)


def open_json(file: TableFile, names: Sequence[str]) -> JsonLines:
    """A row may leave a key out, so the search for `names` goes on to the end if it must."""
    kind = JsonArray if next(filter(None, map(str.lstrip, file.text())), "").startswith("[") else JsonLines
    if kind is JsonArray and file.stamp.size > _LARGEST_ARRAY:
        raise file.refusal(f"has over {_LARGEST_ARRAY:,} bytes, the limit of a JSON array. Save it as JSON Lines.")
    keys: dict[str, None] = {}
    missing = {folded(name) for name in names if not is_position(name)}
    for number, item in kind(file, ()).objects():
        if not keys.keys() >= item.keys():
            keys |= dict.fromkeys(item)
            missing -= set(map(folded, item))
        if number >= _HEAD_ROWS and not missing:
            break
    if not keys:
        raise file.refusal("is empty. Check that it was saved whole.")
    return kind(file, tuple(keys))


def open_parquet(file: TableFile, names: Sequence[str]) -> Parquet:
    import pyarrow as pa

    def is_readable(kind: Any) -> bool:
        kind = getattr(kind, "value_type", kind)  # of a list, or of a dictionary of categories
        return not (pa.types.is_nested(kind) or "binary" in str(kind))

    with _parquet(file) as table:
        schema = table.schema_arrow
    return Parquet(file, tuple(schema.names), frozenset(field.name for field in schema if not is_readable(field.type)))


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON would let the last of two values win."""
    if len(found := dict(pairs)) < len(pairs) and any(found[key] != value for key, value in pairs):
        key = next(key for key, value in pairs if found[key] != value)
        raise ValueError(f"the key {quoted(key[:60])} has two values")
    return found


# Numbers stay as they are written.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str, object_pairs_hook=_object)


def _cause(error: Exception) -> str:
    return "it is nested too deeply" if isinstance(error, RecursionError) else getattr(error, "msg", str(error))


def _after_space(text: str, at: int) -> int:
    found = _SPACE.match(text, at)
    return found.end() if found else at


@contextlib.contextmanager
def _parquet(file: TableFile) -> Iterator[Any]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        yield pq.ParquetFile(file.open(), buffer_size=1 << 20, pre_buffer=False)
    except (pa.ArrowException, OSError) as error:  # a fault of the storage is neither
        raise file.refusal(f"cannot be read as Parquet: {printable(str(error))}") from None


def plain_values(column: Any) -> list[Any]:
    """pandas stores whole numbers as floats once one is missing, and the class 3.0 is the class 3."""
    import pyarrow as pa

    if pa.types.is_floating(column.type):
        return [None if text == "nan" else text for text in column.cast(pa.string()).to_pylist()]
    return list(column.to_pylist())


def typed_line(number: int, values: Sequence[Any]) -> Line:
    cells: list[Cell] = []
    fault = None
    for value in values:
        items = value if isinstance(value, list) else [value]
        if any(isinstance(item, dict | list) for item in items):
            fault, items = "a cell holds a nested structure, where text, a number or a list of them is needed", [None]
        texts = ["" if item is None else str(item).strip() for item in items]
        cells.append(texts if isinstance(value, list) else texts[0])
    return number, cells, fault
