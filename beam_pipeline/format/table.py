"""The files table: rows as Parquet, in parts."""

import hashlib
import os
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from beam_pipeline.errors import DatasetError
from beam_pipeline.filesystems.folder import Folder, Missing
from beam_pipeline.format import names
from beam_pipeline.format.rows import Row
from beam_pipeline.text import printable, quoted, stored_name

_TYPES = {
    **dict.fromkeys(("bytes", "mtime_ns", "fingerprint", "offset", "length"), pa.int64()),
    **dict.fromkeys(("height", "width", "bucket", "stored_height", "stored_width"), pa.int64()),
    **dict.fromkeys(("lossy", "non_srgb"), pa.bool_()),
    "repairs": pa.list_(pa.string()),
    "sums": pa.list_(pa.int64()),
    "levels": pa.list_(pa.float64()),
}
_COLUMNS = [name for name in Row._fields if name != "change"]
# Parquet text is UTF-8. A path that had to be escaped has its true bytes in `raw_path`.
SCHEMA = pa.schema([*((name, _TYPES.get(name, pa.string())) for name in _COLUMNS), ("raw_path", pa.binary())])


def write_part(output: Folder, rows: Sequence[Row]) -> tuple[str, str]:
    """Returns the part's path and its SHA-256."""
    columns = dict(zip(_COLUMNS, zip(*rows, strict=True), strict=False))
    shown = tuple(map(stored_name, columns["path"]))
    raw = [None if path == text else os.fsencode(path) for path, text in zip(columns["path"], shown, strict=True)]
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table(columns | {"path": shown, "raw_path": raw}, SCHEMA), sink, compression="zstd")
    data = sink.getvalue().to_pybytes()
    sha256 = hashlib.sha256(data).hexdigest()
    output.write(names.table(sha256), data)
    return names.table(sha256), sha256


def read_part(output: Folder, path: str) -> list[Row]:
    try:
        data = output.read(path)
    except Missing:
        data = b""
    if names.table(hashlib.sha256(data).hexdigest()) != path:
        raise DatasetError(
            f"{quoted(output.url(path))}, a part of the files table, is missing or damaged. "
            f"Restore it from a backup, or run `beam-pipeline build INPUT {printable(output.root)} --rebuild`."
        )
    columns = pq.ParquetFile(pa.BufferReader(data)).read(use_threads=False).to_pydict()
    for number, (text, raw) in enumerate(zip(columns["path"], columns["raw_path"], strict=True)):
        columns["path"][number] = name = os.fsdecode(raw) if raw else text
        if text != stored_name(name):  # the first release escaped no backslash; as a changed file, it is written anew
            columns["mtime_ns"][number] = -1
    columns.setdefault("levels", [()] * len(columns["path"]))  # the first release did not write it
    for name in ("repairs", "sums", "levels"):
        columns[name] = map(tuple, columns[name])
    return list(map(Row, *(columns[name] for name in _COLUMNS)))
