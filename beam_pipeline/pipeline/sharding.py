"""Sending each new image to its shard, and deciding what becomes of each old shard."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import TaggedOutput

from beam_pipeline.format import table
from beam_pipeline.format.samples import Sample, stable_hash
from beam_pipeline.pipeline.elements import Labelled, OldShards, Placed, ShardEntries, ShardNotes, Task
from beam_pipeline.pipeline.flow import Many, One, Partitions
from beam_pipeline.pipeline.request import Request
from beam_pipeline.pipeline.run import Run
from beam_pipeline.pipeline.transforms import Count, FlatMap, Map, Merge, Regroup, Stage
from beam_pipeline.planning import shards
from beam_pipeline.planning.dataset import DatasetPlan
from beam_pipeline.planning.duplicates import grouped
from beam_pipeline.planning.shards import Edit, OldShard, ShardCounts, ShardPlan


class AssignShards(Stage):
    """Takes the new images, the rest, and the previous version's shards.

    Returns the writers' tasks, the shards that stay as they are, and the plan. An unchanged image is shuffled only if
    its small shard is merged. The writer of an outdated shard finds its images in the files table.
    """

    def __init__(self, run: One[Run], dataset: One[DatasetPlan], request: Request) -> None:
        super().__init__()
        self._run, self._dataset, self._request = run, dataset, request

    def expand(
        self, inputs: tuple[Many[Placed], Many[Labelled], Many[ShardNotes]]
    ) -> tuple[Many[Task], Many[ShardEntries], One[ShardPlan]]:
        (new, rest, previous), settings, all_keys = inputs, self._request.settings, Partitions(self._request.sizes)
        notes = previous, new | "ReplacedRecords" >> beam.Map(_edits), rest | "OutdatedRecords" >> beam.Map(_edits)
        old = notes | "ByOldShard" >> Regroup(ShardNotes, _by_shard, all_keys) | "AttachEdits" >> beam.Map(_with_edits)

        count = Count(ShardCounts, (ShardCounts.add_images, ShardCounts.add_shards), settings)
        plan = (new, old) | "CountWork" >> count | "Plan" >> Map(_plan, self._dataset, self._run)

        sort = FlatMap(_sort_out, plan, self._run).with_output_types(ShardEntries, rewritten=Task, merged=Placed)
        fates = old | "SortOutOldShards" >> sort.with_outputs("rewritten", "merged", main="kept")
        arriving = (new, fates.merged) | "ByTask" >> Regroup(Placed, _by_task, all_keys, plan)
        tasks = (arriving | "MakeTasks" >> FlatMap(_tasks, plan), fates.rewritten) | Merge(Task)
        return tasks, fates.kept, plan


def _edits(samples: Labelled) -> ShardNotes:
    return ShardNotes(shards.edits(samples))


def _by_shard(notes: ShardNotes) -> Iterator[tuple[int, OldShard | Edit]]:
    return ((stable_hash(note.shard if isinstance(note, Edit) else note.entry.shard.path), note) for note in notes)


def _with_edits(notes: ShardNotes) -> OldShards:
    return OldShards(shards.with_edits(notes))


def _plan(counts: ShardCounts, dataset: DatasetPlan, run: Run) -> ShardPlan:
    return shards.plan_shards(counts, dataset.buckets, run.settings)


def _sort_out(block: OldShards, plan: ShardPlan, run: Run) -> Iterator[Any]:
    yield ShardEntries(old.entry for old in block if plan.keeps(old))
    for old in block:
        if plan.rewrites(old):
            yield TaggedOutput("rewritten", Task(Placed(), old))
        elif plan.merges(old):
            yield TaggedOutput("merged", Placed(old.edited(table.read_part(run.request.output, old.entry.shard.table))))


def _by_task(samples: Placed, plan: ShardPlan) -> Iterator[tuple[int, Sample]]:
    return ((plan.task(sample), sample) for sample in samples if sample.is_image)


def _tasks(samples: Placed, plan: ShardPlan) -> Iterator[Task]:
    """There may be more tasks than keys."""
    return (Task(Placed(group)) for group in grouped(samples, plan.task))
