"""Which shards stay, which are written anew, and which images go into each.

Nothing here holds all shards. Each old one is judged alone, by a plan that has a few numbers for each split and bucket.
"""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from beam_pipeline.format.manifest import ShardEntry
from beam_pipeline.format.samples import Look, Sample, Source
from beam_pipeline.imaging.encodings import estimated_bytes
from beam_pipeline.options.limits import Shape
from beam_pipeline.options.settings import Settings
from beam_pipeline.tally import Smallest, Tally
from beam_pipeline.targets import Targets
from beam_pipeline.text import stable_hash

MOST_RECORDS = 20_000  # bounds a task's time and memory when images are tiny
_FILL = 0.8  # sizes are estimates, and a task that overflows leaves a small second shard
_SMALL = 1 / 8  # of the limits in bytes and records
_SMALL_SHARDS_TO_KEEP = 4
_MOST_MERGED = 1000  # of one split and bucket, in one run

Group = tuple[str, int]  # split and bucket


class Edit(NamedTuple):
    """Says that a record of an old shard, or its row, is outdated."""

    shard: str
    targets: Targets | None  # its new ones; None if the record must go
    source: Source  # as it is listed now
    look: Look | None = None


def edits(samples: Iterable[Sample]) -> list[Edit]:
    return [
        Edit(it.change.shard, it.targets, it.source, it.look)
        if it.stored and not it.is_moved
        else Edit(it.change.shard, None, it.source)
        for it in samples
        if it.change and it.change.shard
    ]


class OldShard(NamedTuple):
    entry: ShardEntry
    is_damaged: bool = False
    edits: tuple[Edit, ...] = ()

    @property
    def staying(self) -> int:
        return self.entry.shard.count - sum(edit.targets is None for edit in self.edits)

    @property
    def is_outdated(self) -> bool:
        return self.is_damaged or bool(self.edits)

    def edited(self, samples: Iterable[Sample]) -> list[Sample]:
        """From its part of the files table to the images that stay. Those of a damaged shard are decoded again."""
        edits, staying = {edit.source.path: edit for edit in self.edits}, []
        for sample in samples:
            if edit := edits.get(sample.path):
                if edit.targets is None:
                    continue
                old, new = sample.targets.segmentation, edit.targets.segmentation
                if old and new and old.sha256 and old.sha256 == new.sha256:  # the record has that mask already
                    sample = sample.with_mask(new)
                sample = sample._replace(source=edit.source, look=edit.look).with_targets(edit.targets)
            staying.append(sample._replace(stored=None) if self.is_damaged else sample)
        return staying


def with_edits(items: Iterable[OldShard | Edit]) -> list[OldShard]:
    """Gives each shard its edits, and leaves out a shard that has no image left."""
    shards, by_shard = [], defaultdict(list)
    for item in items:
        if isinstance(item, Edit):
            by_shard[item.shard].append(item)
        else:
            shards.append(item)
    return [old for old in (s._replace(edits=tuple(by_shard[s.entry.shard.path])) for s in shards) if old.staying]


class _SmallShard(NamedTuple):
    bytes: int
    path: str
    staying: int
    is_outdated: bool


@dataclass
class ShardCounts(Tally):
    """The new images of each group, and what the old shards add to the work."""

    images: Counter[Group] = field(default_factory=Counter)
    bytes: Counter[Group] = field(default_factory=Counter)  # estimated
    in_outdated_shards: Counter[tuple[str, Shape]] = field(default_factory=Counter)
    small: Smallest[_SmallShard] = field(default_factory=lambda: Smallest(_MOST_MERGED))

    def add_images(self, samples: list[Sample], settings: Settings) -> None:
        for sample in samples:
            if sample.is_image:
                self.images[group := _group_of(sample)] += 1
                self.bytes[group] += estimated_bytes(sample, settings)

    def add_shards(self, shards: list[OldShard], settings: Settings) -> None:
        for old in shards:
            shard = old.entry.shard
            group = shard.split, shard.shape
            self.in_outdated_shards[group] += old.staying * old.is_outdated
            if shard.bytes < settings.shard_mb * 1e6 * _SMALL and shard.count < MOST_RECORDS * _SMALL:
                self.small.add(group, _SmallShard(shard.bytes, shard.path, old.staying, old.is_outdated))


@dataclass(frozen=True)
class ShardPlan:
    """A task is the work of one writer: normally one shard."""

    task_counts: dict[Group, int]
    first_tasks: dict[Group, int]  # the tasks of all groups are numbered in one run
    merged_up_to: dict[tuple[str, Shape], tuple[int, str]]  # bytes and path of the largest shard that is merged
    images: int  # to be written or copied

    def task(self, sample: Sample) -> int:
        """For a new image, or one of a merged shard. The hash mixes classes, whatever the order of the listing."""
        group = _group_of(sample)
        return self.first_tasks[group] + stable_hash("shard:" + sample.path) % self.task_counts[group]

    def merges(self, old: OldShard) -> bool:
        """Whether the shard's images join the new ones of its group."""
        shard = old.entry.shard
        largest = self.merged_up_to.get((shard.split, shard.shape), (0, ""))
        return shard.count < MOST_RECORDS * _SMALL and (shard.bytes, shard.path) <= largest


def plan_shards(counts: ShardCounts, buckets: Sequence[Shape], settings: Settings) -> ShardPlan:
    task_counts, merged_up_to, total = {}, {}, counts.in_outdated_shards.total()
    for group in sorted(counts.images):
        split_and_shape = group[0], buckets[group[1]]
        if merged := _to_merge(counts.small[split_and_shape]):
            merged_up_to[split_and_shape] = merged[-1].bytes, merged[-1].path
        images = counts.images[group] + sum(shard.staying for shard in merged)
        size = counts.bytes[group] + sum(shard.bytes for shard in merged)
        task_counts[group] = math.ceil(max(size / (settings.shard_mb * 1e6), images / MOST_RECORDS) / _FILL)
        total += images - sum(shard.staying for shard in merged if shard.is_outdated)
    first_tasks = dict(zip(task_counts, itertools.accumulate(task_counts.values(), initial=0), strict=False))
    return ShardPlan(task_counts, first_tasks, merged_up_to, total)


def record_order(sample: Sample) -> tuple[int, str]:
    """The same in every shard, so that merging reads each old one from front to back."""
    return stable_hash("order:" + sample.path), sample.path


def _group_of(sample: Sample) -> Group:
    split, bucket, _ = sample.placement
    assert split is not None and bucket is not None
    return split, bucket


def _to_merge(small: list[_SmallShard]) -> list[_SmallShard]:
    """Merges shards of like size only, so that an image is copied a few times in its life, not every night."""
    if len(small) < _SMALL_SHARDS_TO_KEEP:
        return []
    taken = 2
    while taken < len(small) and small[taken].bytes <= 2 * sum(shard.bytes for shard in small[:taken]):
        taken += 1
    return small[:taken]
