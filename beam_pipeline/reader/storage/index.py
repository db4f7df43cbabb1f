"""Where each record of some shards lies."""

import contextlib
import functools
import io
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.errors import DatasetError
from beam_pipeline.format import names
from beam_pipeline.format.manifest import Shard
from beam_pipeline.reader.selection.chosen import ChosenShard, stored
from beam_pipeline.reader.storage.files import DAMAGED, Files
from beam_pipeline.text import quoted

Place = tuple[str, int, int]  # a shard's path in the dataset, and a record's offset and length


class Addresses(NamedTuple):
    """Each list has an entry for each of some images."""

    shards: list[int]  # positions among those of an `Index`
    records: list[int]  # positions in the files
    repeats: list[int]  # how often a selection has the same record before


class Index:
    """Reads a shard's `.idx` when a step first needs it, and keeps 8 bytes for each record."""

    def __init__(self, files: Files, shards: Sequence[Shard]) -> None:
        self._files, self.shards = files, shards
        self._firsts = np.cumsum([0, *(shard.count for shard in shards)])
        self.count = int(self._firsts[-1])
        self._offsets: dict[int, NDArray[np.int64]] = {}

    def addresses(self, positions: NDArray[np.int64]) -> Addresses:
        """Reads nothing."""
        numbers = np.searchsorted(self._firsts, positions, "right") - 1
        found = Addresses(numbers.tolist(), (positions - self._firsts[numbers]).tolist(), [0] * len(positions))
        for row, (number, position) in enumerate(zip(found.shards, found.records, strict=True)):
            if isinstance(shard := self.shards[number], ChosenShard):
                found.records[row], found.repeats[row] = shard.records.item(position), shard.repeat_at(position)
        return found

    def place(self, number: int, record: int) -> Place:
        start, end = self.offsets(number)[record : record + 2].tolist()
        return self.shards[number].path, start, end - start

    def offsets(self, number: int) -> NDArray[np.int64]:
        """Those of a shard's records, and then its size."""
        if number not in self._offsets:
            shard = stored(self.shards[number])
            self._offsets[number] = self._files.read_whole(
                names.index(shard.path), functools.partial(self._parse, shard)
            )
        return self._offsets[number]

    def _parse(self, shard: Shard, data: bytes) -> NDArray[np.int64]:
        """Records that lie end to end and fill the shard, each with its right checksum, are all of its records."""
        if data := data.strip():
            with contextlib.suppress(ValueError):
                offsets, lengths = np.loadtxt(io.BytesIO(data), np.int64, ndmin=2, unpack=True)
                ends = np.cumsum(lengths)
                is_whole = len(ends) == shard.count and ends[-1] == shard.bytes
                if is_whole and lengths.min() > 0 and (offsets == ends - lengths).all():
                    return np.append(0, ends)
        path = f"{self._files.root}/{names.index(shard.path)}"
        raise DatasetError(f"The index {quoted(path)} is missing, or it {DAMAGED}{self._files.damage_advice}")
