"""A shard of which only some records count."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.format.manifest import Shard


@dataclass(frozen=True, kw_only=True, eq=False)
class ChosenShard(Shard):
    """`count` and `split` are the selection's. It has each chosen record once, then in turns those that repeat."""

    stored: Shard
    records: NDArray[np.int32] = field(repr=False)  # their positions in the file
    repeat_starts: NDArray[np.int64] = field(repr=False)  # where in `records` the second turn starts, the third, ...

    @classmethod
    def of(cls, shard: Shard, times: NDArray[Any], split: str) -> "ChosenShard":
        """`times` says how often to take each of the shard's images. It is not all 0."""
        if isinstance(shard, ChosenShard):
            times = np.bincount(shard.records, times).astype(np.int64)
        turns = [np.flatnonzero(times).astype(np.int32)]
        while len(again := turns[-1][times[turns[-1]] > len(turns)]):
            turns.append(again)
        records, ends = np.concatenate(turns), np.cumsum(list(map(len, turns)))
        fields: dict[str, Any] = vars(stored(shard)) | {"count": len(records), "split": split}
        return cls(**fields, stored=stored(shard), records=records, repeat_starts=ends[:-1])

    def repeat_at(self, position: int) -> int:
        return int(self.repeat_starts.searchsorted(position, "right")) if len(self.repeat_starts) else 0


def stored(shard: Shard) -> Shard:
    """As the version's manifest has it."""
    return shard.stored if isinstance(shard, ChosenShard) else shard


def turn_starts(shard: Shard) -> NDArray[np.int64]:
    """The positions from which its images are in the order of the file."""
    return np.append(0, shard.repeat_starts) if isinstance(shard, ChosenShard) else np.zeros(1, np.int64)


def selection_digest(shards: Sequence[Shard]) -> str | None:
    """Tells one selection from another. None for shards that are no selection."""
    digest, chosen = hashlib.sha256(), [shard for shard in shards if isinstance(shard, ChosenShard)]
    for shard in chosen:
        digest.update(shard.sha256.encode() + shard.records.astype("<i4").tobytes())
    return digest.hexdigest()[:16] if chosen else None


def record_bytes(shard: Shard) -> float:
    """The mean."""
    return shard.bytes / stored(shard).count
