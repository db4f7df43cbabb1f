"""Parquet with a column of images: their bytes, or `{bytes, path}` as Hugging Face's `datasets` writes it."""

import contextlib
import itertools
import json
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from beam_pipeline.format.samples import IMAGE_SUFFIXES, suffix
from beam_pipeline.sources import signatures
from beam_pipeline.sources.archives import limits
from beam_pipeline.sources.archives.copies import CopyWriter
from beam_pipeline.sources.archives.kinds.fields import IndexOptions, Schema, key_in, value_in
from beam_pipeline.sources.archives.members import CutOff, Damaged, Extent, Member, NotRead, Region, plain_name
from beam_pipeline.sources.tables.typed import plain_values
from beam_pipeline.text import printable, quoted, some

_USUAL_IMAGES, _USUAL_LABELS = ("image", "img", "jpg"), ("label", "labels")
_ROWS_TRIED = 64  # for an image, in a column of bytes
_BATCH_ROWS, _BATCH_BYTES = 1024, 8 << 20
_WORST_BATCH_BYTES = 2 << 30  # if every row repeated one value that fills its column


class ImageTable:
    def __init__(self, region: Region, options: IndexOptions) -> None:
        if region.read(max(0, region.size - 4), 4) != b"PAR1":
            raise Damaged("is encrypted") if region.read(0, 4) == b"PARE" else CutOff()
        with _naming_damage():
            self._file = pq.ParquetFile(
                region.open(),
                buffer_size=max(region.buffer, 1 << 20),
                pre_buffer=False,
                page_checksum_verification=True,
            )
            self._types = {field.name: field.type for field in self._file.schema_arrow}
            self._features, self._size = _hub_features(self._file.schema_arrow.metadata), region.size
            images = list(filter(self._holds_images, self._types))
        for name in () if images else filter(self._holds_lists_of_images, self._types):
            raise NotRead(f"has lists of images in its column {quoted(name)}, where one image for each row is read")
        self.schema = Schema(options.roles)
        self.schema.note_names(self._types)
        self._image = self._image_column(images, options.image_column)
        self._choose_label()

    @property
    def has_images(self) -> bool:
        return self._image is not None

    @property
    def rows(self) -> int:
        return int(self._file.metadata.num_rows)

    def members(self, new_copy: Callable[[str], CopyWriter]) -> Iterator[Member]:
        """Each is named by its path, or else by its row. `new_copy` takes what tells this column from another."""
        assert self._image
        limits.check_members(self.rows, self._size)
        copy, taken = new_copy(f".{list(self._types).index(self._image)}"), set[str]()
        fields = (name for names in self.schema.roles.values() for name in names)
        columns = list(dict.fromkeys(filter(None, map(self._column_of, fields))))
        numbers = itertools.count()
        try:
            with _naming_damage():
                for batch in self._batches(self._image, columns):
                    cells = {column: self._cells(column, batch[column]) for column in columns}
                    for at, (data, path) in enumerate(zip(*_images(batch[self._image]), strict=True)):
                        name = _name(next(numbers), path, data, taken)
                        row = {column: values[at] for column, values in cells.items()}
                        extent = Extent(copy.name, copy.size, len(data))
                        copy.append(data)
                        yield Member(name, "file", len(data), extent, fields=self.schema.cells(row))
        finally:
            copy.flush()

    def _holds_images(self, column: str) -> bool:
        """A column of paths alone is a table's."""
        kind = self._types[column]
        is_struct = pa.types.is_struct(kind) and kind.get_field_index("bytes") >= 0
        if not _is_bytes(kind.field("bytes").type if is_struct else kind):
            return False
        is_declared = value_in(self._features.get(column), "_type") == "Image"
        values = (data for batch in self._batches(column, []) for data in _images(batch[column])[0] if data)
        tried = itertools.islice(values, _ROWS_TRIED)
        return any(is_declared or signatures.sniff(data[: signatures.SIGNATURE_BYTES]) for data in tried)

    def _holds_lists_of_images(self, column: str) -> bool:
        item = getattr(self._types[column], "value_type", None)
        return item is not None and pa.types.is_struct(item) and item.get_field_index("bytes") >= 0

    def _image_column(self, images: list[str], wanted: str | None) -> str | None:
        usual = [name for name in images if name.lower() in _USUAL_IMAGES]
        chosen = key_in(dict.fromkeys(images), wanted) if wanted else None
        if not chosen and images and (wanted or len(usual or images) > 1):
            self.schema.question = f"has images in the columns {some(images, 10)}. Choose one with --column path=NAME"
        return chosen or next(iter(usual or images), None)

    def _choose_label(self) -> None:
        schema = self.schema
        if "label" not in schema.roles:
            single = [name for name, kind in self._types.items() if _is_a_name(kind)]
            usual = [name for name in single if name.lower() in _USUAL_LABELS]
            if len(rivals := usual or list(filter(self._class_names, single))) == 1:
                schema.roles["label"] = (rivals[0],)
            else:
                schema.rival_labels = rivals
        if column := "label" in schema.roles and key_in(self._types, schema.roles["label"][0]):
            schema.classes = self._class_names(column)

    def _class_names(self, column: str) -> list[str]:
        """Two ids with one name stay two classes, as ImageNet's bird and machine, which are both a crane."""
        feature = self._features.get(column)
        names = value_in(feature, "names") if "names" in (feature or ()) else value_in(feature, "feature.names")
        names = [str(name).strip() for name in names] if isinstance(names, list) else []
        counts = Counter(names)
        return [name if name and counts[name] == 1 else f"{name} ({at})".strip() for at, name in enumerate(names)]

    def _column_of(self, name: str) -> str | None:
        column = key_in(self._types, name) or key_in(self._types, name.partition(".")[0])
        return column if column and column != self._image and not _is_bytes(self._types[column]) else None

    def _cells(self, column: str, values: Any) -> list[Any]:
        """The Hub gives an image without a class the id -1."""
        names = self._class_names(column)

        def named(value: Any) -> Any:
            if isinstance(value, list):
                return list(map(named, value))
            if not isinstance(value, int):
                return value
            if value >= len(names):
                raise Damaged(f"has the class {value} in its column {printable(column)}, which names {len(names)}")
            return names[value] if value >= 0 else None

        return list(map(named, plain_values(values))) if names else plain_values(values)

    def _batches(self, image: str, others: list[str]) -> Iterator[Any]:
        metadata = self._file.metadata
        groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
        total = sum(sizes := [group.total_byte_size for group in groups])
        limits.check_inflated(total, self._size, limits.COPIED_BYTES)
        rows = min(_BATCH_ROWS, _BATCH_BYTES * self.rows // (total or 1), _WORST_BATCH_BYTES // max([1, *sizes]))
        for number in range(len(groups)):  # one by one, or pyarrow would hold on to all that it has read
            yield from self._file.iter_batches(max(1, rows), [number], [image, *others], use_threads=False)


@contextlib.contextmanager
def _naming_damage() -> Iterator[None]:
    try:
        yield
    except MemoryError:  # pyarrow's own is an ArrowException too, and says nothing of the file
        raise
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:  # a fault of the storage is none of these
        raise Damaged(f"cannot be read as Parquet ({printable(str(error)[:200].strip())})") from None


def _hub_features(metadata: dict[bytes, bytes] | None) -> dict[str, Any]:
    try:
        features = value_in(json.loads((metadata or {}).get(b"huggingface", b"{}")), "info.features")
    except (ValueError, RecursionError):
        raise Damaged("has metadata of Hugging Face's that is not JSON") from None
    return {name: it for name, it in features.items() if isinstance(it, dict)} if isinstance(features, dict) else {}


def _is_bytes(kind: Any) -> bool:
    return not pa.types.is_nested(kind) and "binary" in str(kind)


def _is_a_name(kind: Any) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_boolean(kind) or (not kind.num_fields and "string" in str(kind))


def _images(column: Any) -> tuple[list[bytes], list[Any]]:
    """The bytes and the path of each. A row without bytes is like an empty file."""
    is_struct = pa.types.is_struct(column.type)
    parts = (
        dict(zip((it.name for it in column.type), column.flatten(), strict=True)) if is_struct else {"bytes": column}
    )
    paths = parts["path"].to_pylist() if "path" in parts else [None] * len(column)
    return [data or b"" for data in parts["bytes"].to_pylist()], paths


def _name(row: int, path: Any, data: bytes, taken: set[str]) -> str:
    """Every row is an image, so its name ends as one's does. The Hub keeps only file names, which may repeat."""
    name = plain_name(path.replace("\\", "/")).rpartition("/")[2].lstrip(".") if isinstance(path, str) else ""
    if suffix(name) not in IMAGE_SUFFIXES:
        name = f"{name or row}{signatures.suffix_for(data)}"
    if name in taken:
        return f"{row}/{name}"
    taken.add(name)
    return name
