"""From an expression or a list of paths to the manifest of a selection."""

import dataclasses
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from beam_pipeline.errors import UsageError
from beam_pipeline.format.manifest import Manifest, Shard
from beam_pipeline.format.table import SCHEMA, target_values
from beam_pipeline.reader.selection.chosen import ChosenShard
from beam_pipeline.reader.selection.rows import BLOCK_ROWS, TableRows, by_shard
from beam_pipeline.targets import KINDS
from beam_pipeline.targets.kind import TargetKind
from beam_pipeline.text import counted, printable, quoted, some, valid_utf8

_FORMS = "rows must be a list of paths, or a pyarrow expression such as pyarrow.compute.field('label') == 'cat'"


def select(source: TableRows, rows: Any) -> Manifest:
    rule = _ByExpression(rows) if isinstance(rows, pc.Expression) else _ByPaths(rows)
    selection, columns = SelectionBuilder(source), list(dict.fromkeys([*rule.columns, "label"]))
    for shards, block in source.blocks(source.manifest.shards, columns, rule.block_rows):
        selection.add(shards, rule.times(block), source.labels_in(block))
    rule.check()
    if not selection.shards:
        raise UsageError("The selection has no image. table() shows the rows that there are to choose from.")
    return selection.manifest()


class SelectionBuilder:
    """Collects the chosen records, and counts them by class."""

    def __init__(self, source: TableRows) -> None:
        self._source, self.shards = source, list[Shard]()
        self._class_counts: dict[str, NDArray[np.int64]] = {}
        self._origins: dict[str, str] = {}  # the split that each one's images come from

    def add(self, shards: Sequence[Shard], times: NDArray[Any], labels: NDArray[np.int32], split: str = "") -> None:
        """Takes a number and a label for each of the shards' rows. With `split`, the images move to that one."""
        width = len(self._source.manifest.classes) + 1
        for shard, own, own_labels in zip(shards, by_shard(shards, times), by_shard(shards, labels), strict=True):
            if own.any():
                self.shards.append(chosen := ChosenShard.of(shard, own, split or shard.split))
                self._origins[chosen.split] = shard.split
                counts = self._class_counts.setdefault(chosen.split, np.zeros(width, np.int64))
                counts += np.bincount(own_labels + 1, own, width).astype(np.int64)

    def manifest(self) -> Manifest:
        """Only the keys that a reader uses are made true of the selection. `most_boxes` stays as an upper bound."""
        whole = self._source.manifest
        by_split = {split: [it for it in self.shards if it.split == split] for split in self._class_counts}

        def inherited(values: Mapping[str, Any]) -> dict[str, Any]:
            return {split: values[origin] for split, origin in self._origins.items() if origin in values}

        def having(kind: TargetKind) -> dict[str, int]:
            """Also an upper bound, but 0 if no image has one."""
            counts = inherited(whole.target_counts[kind.name])
            return {split: count and count * self._has_any(kind, by_split[split]) for split, count in counts.items()}

        return dataclasses.replace(
            whole,
            shards=self.shards,
            class_counts={split: counts[1:].tolist() for split, counts in self._class_counts.items()},
            target_counts={kind.name: having(kind) for kind in KINDS if kind.name in whole.target_counts},
            category_ids=inherited(whole.category_ids),
            most_boxes=inherited(whole.most_boxes),
        )

    def _has_any(self, kind: TargetKind, shards: Sequence[Shard]) -> bool:
        """The first shard nearly always tells."""
        for _, rows in self._source.blocks(shards, [kind.name], 1):
            if any(map(kind.is_present, target_values(kind, rows[kind.name].drop_null().to_pylist()))):
                return True
        return False


class _ByExpression:
    block_rows = BLOCK_ROWS

    def __init__(self, expression: Any) -> None:
        """pyarrow does not tell an expression's columns, but its text names them all."""
        self._expression, text = expression, str(expression)
        self.columns = [name for name in SCHEMA.names if name in text or "FieldPath" in text]
        self.times(SCHEMA.empty_table())

    def times(self, rows: Any) -> NDArray[Any]:
        numbered, times = rows.append_column("#", pa.array(np.arange(len(rows)))), np.zeros(len(rows), np.uint8)
        try:
            times[numbered.filter(self._expression)["#"].to_numpy()] = 1
        except pa.ArrowException as error:
            cause = printable(str(error).partition(" in path: string")[0][:300])
            raise UsageError(
                f"The expression does not fit the table: {cause}. table().schema has its columns and their types."
            ) from error
        return times

    def check(self) -> None:
        pass


class _ByPaths:
    columns = ("path",)

    def __init__(self, rows: Any) -> None:
        counts = pc.value_counts(_paths(rows))
        self._paths, self._left = counts.field("values"), np.append(counts.field("counts").to_numpy(), 0)
        self.block_rows, self._example = max(BLOCK_ROWS, 2 * len(self._paths)), ""  # each block hashes the paths anew

    def times(self, rows: Any) -> NDArray[Any]:
        """Where the rows have a path several times, its number goes to one of them."""
        self._example = self._example or rows["path"][0].as_py()
        found = np.asarray(pc.index_in(rows["path"], self._paths).fill_null(-1))
        owners, times = np.full(len(self._left), -1), np.zeros(len(rows), np.int64)
        owners[found] = np.arange(len(rows))
        here = np.flatnonzero(owners >= 0)
        times[owners[here]], self._left[here] = self._left[here], 0
        return times

    def check(self) -> None:
        if len(absent := np.flatnonzero(self._left)):
            named = some(self._paths.take(absent[:3]).to_pylist(), total=len(absent))
            raise UsageError(
                f"The dataset lacks {counted(len(absent), 'path')} of the selection: {named}. "
                f"Paths begin below the input folder, as {quoted(self._example)} does."
            )


def _paths(rows: Any) -> Any:
    """As a pyarrow array of text. A batch of tf.data has its paths as bytes."""
    if "path" in getattr(rows, "column_names", getattr(rows, "columns", ())):  # a pyarrow Table or a DataFrame
        rows = rows["path"]
    if isinstance(rows, pa.Array | pa.ChunkedArray):
        if rows.type == pa.string() and not rows.null_count:
            return rows
        rows = rows.to_pylist()
    rows = rows.numpy() if hasattr(rows, "numpy") else rows  # a tensor
    if isinstance(rows, str | bytes | Mapping | pa.Table) or not isinstance(rows, Iterable):
        raise UsageError(f"{_FORMS}; found {rows!r:.200}.")
    paths = list(rows)
    if set(map(type, paths)) != {str}:
        paths = list(map(_as_text, paths))
    return pa.array(map(valid_utf8, paths), pa.string(), size=len(paths))


def _as_text(path: Any) -> str:
    path = path.as_py() if isinstance(path, pa.Scalar) else path
    if not isinstance(path, str | bytes | os.PathLike):
        raise UsageError(f"{_FORMS}; found {path!r:.200} in the list. For a mask, give table().filter(mask).")
    return os.fsdecode(path)
