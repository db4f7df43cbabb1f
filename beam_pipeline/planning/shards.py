"""Which shards stay, which are written anew, and which images go into each."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from beam_pipeline.format.manifest import Shard
from beam_pipeline.format.rows import Row, stable_hash
from beam_pipeline.settings import Settings, Shape

MOST_RECORDS = 20_000  # bounds a task's time and rows when images are tiny
_FILL = 0.8  # sizes are estimates, and a task that overflows leaves a small second shard
_SMALL = 1 / 8  # of the limits in bytes and records
_SMALL_SHARDS_TO_KEEP = 4

Group = tuple[str, int]  # split and bucket


class Task(NamedTuple):
    """The work of one writer: normally one shard."""

    split: str
    bucket: int
    number: int
    since: int


@dataclass(frozen=True)
class ShardPlan:
    version: int
    kept: list[Shard]
    rewritten: dict[str, Task]  # by the path of a shard that lost images or is damaged
    merged: frozenset[str]  # small shards whose images join the new ones
    task_counts: dict[Group, int]
    images: int  # to be written or copied

    def task(self, row: Row) -> Task | None:
        """None for an image whose shard stays."""
        if row.shard and row.shard not in self.merged:
            return self.rewritten.get(row.shard)
        assert row.split is not None and row.bucket is not None
        # The hash mixes classes over the shards, whatever the order of the listing.
        number = stable_hash("shard:" + row.path) % self.task_counts[row.split, row.bucket]
        return Task(row.split, row.bucket, number, self.version)


def record_order(row: Row) -> tuple[int, str]:
    """The same in every shard, so that merging reads each old one from front to back."""
    return stable_hash("order:" + row.path), row.path


def plan_shards(
    arriving: Mapping[Group, tuple[int, float]],
    staying: Mapping[str, int],
    old: Sequence[Shard],
    damaged: frozenset[str],
    buckets: Sequence[Shape],
    version: int,
    settings: Settings,
) -> ShardPlan:
    """`arriving` has the count and estimated bytes of new images; `staying` the unchanged images of each old shard."""
    limit = settings.shard_mb * 1e6
    alive = [shard for shard in old if staying.get(shard.path)]
    groups = defaultdict(list)
    for shard in alive:
        groups[shard.split, buckets.index(shard.shape)].append(shard)

    merged: set[str] = set()
    counts, sizes = Counter[Group](), defaultdict[Group, float](float)
    for group, (count, size) in arriving.items():
        joining = _to_merge(groups[group], limit)
        merged.update(shard.path for shard in joining)
        counts[group] = count + sum(staying[shard.path] for shard in joining)
        sizes[group] = size + sum(shard.bytes for shard in joining)

    touched = {shard.path for shard in alive if staying[shard.path] != shard.count} | damaged
    rewritten = {
        shard.path: Task(shard.split, buckets.index(shard.shape), -1 - number, shard.since)
        for number, shard in enumerate(alive)
        if shard.path in touched and shard.path not in merged
    }
    return ShardPlan(
        version=version,
        kept=[shard for shard in alive if shard.path not in touched and shard.path not in merged],
        rewritten=rewritten,
        merged=frozenset(merged),
        task_counts={g: math.ceil(max(sizes[g] / limit, counts[g] / MOST_RECORDS) / _FILL) for g in counts},
        images=counts.total() + sum(staying[path] for path in rewritten),
    )


def _to_merge(shards: Iterable[Shard], limit: float) -> list[Shard]:
    """Merges shards of like size only, so that an image is copied a few times in its life, not every night."""
    small = [shard for shard in shards if shard.bytes < limit * _SMALL and shard.count < MOST_RECORDS * _SMALL]
    if len(small) < _SMALL_SHARDS_TO_KEEP:
        return []
    small.sort(key=lambda shard: (shard.bytes, shard.path))
    taken = 2
    while taken < len(small) and small[taken].bytes <= 2 * sum(shard.bytes for shard in small[:taken]):
        taken += 1
    return small[:taken]
