"""The files table: a row for each sample, as Parquet, in parts."""

import contextlib
import hashlib
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from beam_pipeline.errors import DatasetError
from beam_pipeline.filesystems.folder import Folder, Missing
from beam_pipeline.filesystems.local import LocalFolder
from beam_pipeline.format import names, upgrade
from beam_pipeline.format.reasons import WRITTEN
from beam_pipeline.format.samples import PARTS, Geometry, Header, LeftOut, Look, Sample, Stored
from beam_pipeline.targets import KINDS, Targets
from beam_pipeline.targets.kind import ColumnType, TargetKind
from beam_pipeline.text import printable, quoted, stored_name

_TEXT, _NUMBER = pa.string(), pa.int64()


def _arrow_type(spelled: ColumnType) -> Any:
    if isinstance(spelled, dict):
        return pa.struct({name: _arrow_type(field) for name, field in spelled.items()})
    return pa.list_(_arrow_type(spelled[0])) if isinstance(spelled, list) else pa.type_for_alias(spelled)


# Each column's type, and its value where a sample lacks that part, or a part of the table lacks the column.
_COLUMNS: dict[str, tuple[Any, Any]] = {
    "path": (_TEXT, None),
    "bytes": (_NUMBER, 0),
    "mtime_ns": (_NUMBER, 0),
    "etag": (_TEXT, ""),
    "ctime_ns": (_NUMBER, 0),
    "locator": (_TEXT, ""),
    **dict.fromkeys(("status", "reason", "detail", "split"), (_TEXT, None)),
    **{kind.name: (_arrow_type(kind.column_type), getattr(Targets(), kind.name)) for kind in KINDS},
    "group": (_TEXT, None),
    "unlisted": (pa.bool_(), False),
    "format": (_TEXT, None),
    **dict.fromkeys(("height", "width"), (_NUMBER, None)),
    "orientation": (_NUMBER, 0),
    **dict.fromkeys(("lossy", "non_srgb"), (pa.bool_(), False)),
    "repairs": (pa.list_(_TEXT), ()),
    "fingerprint": (_NUMBER, None),
    "sha256": (_TEXT, None),
    "used_bits": (_NUMBER, None),
    "opaque_share": (pa.float64(), None),
    "look_hash": (pa.binary(), None),
    "look_group": (_TEXT, None),
    **dict.fromkeys(("bucket", "stored_height", "stored_width"), (_NUMBER, None)),
    "crop": (pa.list_(pa.float64()), ()),
    "shard": (_TEXT, None),
    **dict.fromkeys(("offset", "length"), (_NUMBER, None)),
    "sums": (pa.list_(_NUMBER), ()),
    "levels": (pa.list_(pa.float64()), ()),
    "mask_values": (pa.list_(_NUMBER), ()),
    "raw_path": (pa.binary(), None),  # Parquet text is UTF-8. A path that had to be escaped has its true bytes here
}
SCHEMA = pa.schema([(name, kind) for name, (kind, _) in _COLUMNS.items()])
_HAS_CHECKSUMS = b"page_checksums"  # a key of a part's metadata

_PARTS: dict[str, Any] = {name: kind for name, kind in PARTS.items() if name not in ("change", "raw")}


class Part(NamedTuple):
    path: str
    sha256: str


def write_part(output: Folder, samples: Sequence[Sample], folder: str = names.TABLES) -> Part:
    sink = pa.BufferOutputStream()
    # Parquet's own schema says all, and a part without Arrow's beside it opens in half the time.
    with pq.ParquetWriter(sink, SCHEMA, compression="zstd", write_page_checksum=True, store_schema=False) as writer:
        writer.add_key_value_metadata({_HAS_CHECKSUMS: b"crc32"})
        writer.write_table(pa.table(_to_columns(samples), SCHEMA))
    data = sink.getvalue().to_pybytes()
    sha256 = hashlib.sha256(data).hexdigest()
    output.write(path := names.table(sha256, folder), data)
    return Part(path, sha256)


def checked_bytes(output: Folder, path: str) -> bytes:
    try:
        data = output.read(path)
    except Missing:
        data = b""
    return checked(data, output.root, path)


def checked(data: bytes, root: str, path: str) -> bytes:
    if names.table(hashlib.sha256(data).hexdigest(), path[: path.find("/") + 1]) != path:
        raise DatasetError(
            f"{quoted(f'{root}/{path}')}, a part of the files table, is missing or damaged. "
            f"Restore it from a backup, or run `beam-pipeline build INPUT {printable(root)} --rebuild`."
        )
    return data


def read_columns(output: LocalFolder, path: str, columns: Sequence[str]) -> Any:
    """Of one part, as a pyarrow Table. Where its pages have checksums, no other column is read."""
    with (
        contextlib.suppress(OSError, pa.ArrowException, UnicodeError),
        pa.OSFile(os.fsencode(output.url(path))) as file,
    ):
        part = pq.ParquetFile(file, pre_buffer=False, page_checksum_verification=True)
        if _HAS_CHECKSUMS in (part.metadata.metadata or ()):
            found = part.read(columns, use_threads=False)
            if found.column_names == list(columns):  # else the part is older than a column, or its footer is damaged
                return _conformed(found, columns)
    return columns_in(checked_bytes(output, path), columns)


def columns_in(part: bytes, columns: Sequence[str]) -> Any:
    return _conformed(pq.ParquetFile(pa.BufferReader(part), pre_buffer=False).read(columns, use_threads=False), columns)


def _conformed(found: Any, columns: Sequence[str]) -> Any:
    """With today's types, and the default of each column that an older part lacks."""

    def column(name: str) -> Any:
        kind, default = _COLUMNS[name]
        if name not in found.schema.names:
            return pa.repeat(pa.scalar(default, kind), len(found))
        return own if (own := found[name]).type == kind else own.cast(kind)

    return pa.Table.from_arrays(list(map(column, columns)), list(columns))


def target_values(kind: TargetKind, cells: list[Any]) -> list[Any]:
    """From the cells of its column."""
    return [cell and _from_struct(kind.value_class, cell) for cell in cells] if kind.value_class else cells


def read_part(output: Folder, path: str) -> list[Sample]:
    table = pq.ParquetFile(pa.BufferReader(checked_bytes(output, path))).read(use_threads=False)
    defaults = {name: [default] * len(table) for name, (_, default) in _COLUMNS.items()}
    return _from_columns(defaults | table.to_pydict())


def _to_columns(samples: Sequence[Sample]) -> dict[str, Sequence[Any]]:
    """A field of a part goes to the column of its name, if there is one."""
    columns: dict[str, Sequence[Any]] = {}
    by_name = dict(zip(Sample._fields, zip(*samples, strict=True), strict=True))
    for part_name, kind in _PARTS.items():
        parts = by_name[part_name]
        absent = [_COLUMNS.get(name, (None, None))[1] for name in kind._fields]
        columns.update(zip(kind._fields, zip(*(part or absent for part in parts), strict=True), strict=True))
    paths, geometries = columns["path"], columns["geometry"]
    columns["path"] = shown = list(map(stored_name, paths))
    columns["raw_path"] = [None if path == text else os.fsencode(path) for path, text in zip(paths, shown, strict=True)]
    columns["status"] = [status or WRITTEN for status in columns["status"]]
    columns["crop"] = [geometry.crop if geometry else () for geometry in geometries]
    columns["stored_height"] = [geometry and geometry.size[0] for geometry in geometries]
    columns["stored_width"] = [geometry and geometry.size[1] for geometry in geometries]
    return {name: columns[name] for name in _COLUMNS}


def _from_struct(kind: Any, fields: dict[str, Any]) -> Any:
    known = {name: fields[name] for name in kind._fields if name in fields}
    return kind(**{name: tuple(value) if isinstance(value, list) else value for name, value in known.items()})


def _from_columns(columns: dict[str, list[Any]]) -> list[Sample]:
    for number, (text, raw) in enumerate(zip(columns["path"], columns["raw_path"], strict=True)):
        columns["path"][number] = name = os.fsdecode(raw) if raw else text
        if upgrade.has_old_spelling(name, text):  # as a changed file, it is written anew
            columns["mtime_ns"][number] = -1
    for name, (kind, _) in _COLUMNS.items():
        if pa.types.is_list(kind):
            columns[name] = list(map(tuple, columns[name]))
    for target in KINDS:
        columns[target.name] = target_values(target, columns[target.name])

    def parts(kind: Any, present_if: str) -> list[Any]:
        rows = zip(*(columns[name] for name in kind._fields if name in columns), strict=True)
        return [kind(*row) if mark is not None else None for row, mark in zip(rows, columns[present_if], strict=True)]

    columns["size"] = list(zip(columns["stored_height"], columns["stored_width"], strict=True))
    columns["geometry"] = parts(Geometry, "stored_height")
    # A sample lacks the part if that column is empty.
    needs = {Header: "height", Look: "look_hash", Stored: "shard", LeftOut: "reason"}
    return list(map(Sample, *(parts(kind, needs.get(kind, "path")) for kind in _PARTS.values())))
