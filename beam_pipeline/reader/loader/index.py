"""Where each record of a group lies."""

import contextlib
import io
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.errors import DatasetError
from beam_pipeline.format import names
from beam_pipeline.format.manifest import Shard
from beam_pipeline.reader.files import DAMAGED, Files, read_file
from beam_pipeline.text import quoted

Place = tuple[str, int, int]  # a shard's path in the dataset, and a record's offset and length


class Index:
    """Reads a shard's `.idx` when a step first needs it, and keeps 8 bytes for each record."""

    def __init__(self, files: Files, shards: Sequence[Shard]) -> None:
        self._files, self._shards = files, shards
        self._firsts = np.cumsum([0, *(shard.count for shard in shards)])
        self.count = int(self._firsts[-1])
        self._offsets = np.zeros(self.count + len(shards), np.int64)  # each shard's are followed by its size
        self._is_read = np.zeros(len(shards), bool)

    def places(self, positions: NDArray[np.int64]) -> list[Place]:
        numbers = np.searchsorted(self._firsts, positions, "right") - 1
        for number in set(numbers[~self._is_read[numbers]].tolist()):
            start = self._firsts[number] + number
            self._offsets[start + 1 : start + 1 + self._shards[number].count] = self._ends(self._shards[number])
            self._is_read[number] = True
        starts, ends = self._offsets[positions + numbers], self._offsets[positions + numbers + 1]
        paths = [self._shards[number].path for number in numbers.tolist()]
        return list(zip(paths, starts.tolist(), (ends - starts).tolist(), strict=True))

    def _ends(self, shard: Shard) -> NDArray[np.int64]:
        """Records that lie end to end and fill the shard, each with its right checksum, are all of its records."""
        path = f"{self._files.root}/{names.index(shard.path)}"
        if data := (read_file(path) or b"").strip():
            with contextlib.suppress(ValueError):
                offsets, lengths = np.loadtxt(io.BytesIO(data), np.int64, ndmin=2, unpack=True)
                ends: NDArray[np.int64] = np.cumsum(lengths)
                is_whole = len(ends) == shard.count and ends[-1] == shard.bytes
                if is_whole and lengths.min() > 0 and (offsets == ends - lengths).all():
                    return ends
        raise DatasetError(f"The index {quoted(path)} is missing, or it {DAMAGED}{self._files.damage_advice}")
