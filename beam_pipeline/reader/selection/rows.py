"""The files table's rows for the images of some shards. They are in the order of the records, so no shard is read."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from beam_pipeline import machine
from beam_pipeline.errors import UsageError
from beam_pipeline.filesystems.stopping import StoppablePool
from beam_pipeline.format.manifest import Manifest, Shard
from beam_pipeline.format.table import SCHEMA
from beam_pipeline.reader.selection.chosen import ChosenShard
from beam_pipeline.reader.storage.files import Files
from beam_pipeline.text import some

BLOCK_ROWS = 1 << 19
_DOWNLOADS = 16


class TableRows:
    def __init__(self, files: Files, manifest: Manifest) -> None:
        self.files, self.manifest = files, manifest

    def table(self, shards: Sequence[Shard], columns: Sequence[str] | None = None) -> Any:
        columns = SCHEMA.names if columns is None else _checked(columns)
        return pa.concat_tables(rows for _, rows in self.blocks(shards, columns))

    def blocks(
        self, shards: Sequence[Shard], columns: Sequence[str], least: int = BLOCK_ROWS
    ) -> Iterator[tuple[list[Shard], Any]]:
        """Some shards at a time, with a pyarrow Table of their rows. The next are read while those are in use."""
        threads = _DOWNLOADS if self.files.is_fetched else machine.cores()
        with self.files.noticing_pruning(self.manifest.version), StoppablePool(threads) as pool:
            read = functools.partial(self._of_shard, columns=columns)
            started = ((block, pool.map(read, block)) for block in _blocks(shards, least))
            upcoming = next(started, None)
            while upcoming:
                block, rows = upcoming[0], pa.concat_tables(upcoming[1])
                upcoming = next(started, None)
                yield block, rows

    def labels(self, shards: Sequence[Shard]) -> NDArray[np.int32]:
        return np.concatenate([self.labels_in(rows) for _, rows in self.blocks(shards, ["label"])])

    def labels_in(self, rows: Any) -> NDArray[np.int32]:
        """As a batch has them, so -1 for an image without one."""
        return np.asarray(pc.index_in(rows["label"], pa.array(self.manifest.classes, pa.string())).fill_null(-1))

    def _of_shard(self, shard: Shard, columns: Sequence[str]) -> Any:
        rows = self.files.read_columns(shard.table, columns)
        if not isinstance(shard, ChosenShard):
            return rows
        rows = rows.take(shard.records)
        if "split" not in columns:
            return rows
        return rows.set_column(columns.index("split"), "split", pa.repeat(shard.split, len(rows)))


def by_shard(shards: Sequence[Shard], values: NDArray[Any]) -> list[NDArray[Any]]:
    """From a value for each of their rows."""
    return np.split(values, np.cumsum([shard.count for shard in shards])[:-1])


def _blocks(shards: Sequence[Shard], least: int) -> Iterator[list[Shard]]:
    block, count = list[Shard](), 0
    for shard in shards:
        block.append(shard)
        if (count := count + shard.count) >= least:
            yield block
            block, count = [], 0
    if block:
        yield block


def _checked(columns: Any) -> list[str]:
    if not isinstance(columns, list | tuple) or not columns:
        raise UsageError(f"columns must be a list of names, such as ['path', 'label']; found {columns!r:.200}.")
    if unknown := [str(name) for name in columns if name not in SCHEMA.names]:
        raise UsageError(f"The table has no column {some(unknown)}. It has {', '.join(SCHEMA.names)}.")
    return list(dict.fromkeys(columns))
