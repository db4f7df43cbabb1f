"""Sending each new image to its shard, and deciding what becomes of each old shard."""

from collections.abc import Iterator

from beam_pipeline.format import table
from beam_pipeline.format.samples import Sample
from beam_pipeline.pipeline import flow
from beam_pipeline.pipeline.elements import Labelled, OldShards, Placed, ShardEntries, ShardNotes, ShardTask
from beam_pipeline.pipeline.flow import Many, One, stage
from beam_pipeline.pipeline.request import Request
from beam_pipeline.pipeline.run import Run
from beam_pipeline.pipeline.sizes import Partitions
from beam_pipeline.planning import shards
from beam_pipeline.planning.dataset import DatasetPlan
from beam_pipeline.planning.duplicates import grouped
from beam_pipeline.planning.shards import Edit, OldShard, ShardCounts, ShardPlan
from beam_pipeline.text import stable_hash


@stage
def AssignShards(
    inputs: tuple[Many[Placed], Many[Labelled], Many[OldShards]],
    run: One[Run],
    dataset: One[DatasetPlan],
    request: Request,
) -> tuple[Many[ShardTask], Many[ShardEntries], One[ShardPlan]]:
    """Takes the new images, all samples as they were labelled, and the previous version's shards.

    Returns the writers' tasks, the shards that stay as they are, and the plan. An unchanged image is shuffled only if
    its small shard is merged. The writer of an outdated shard finds its images in the files table.
    """
    (new, labelled, previous), settings, all_keys = inputs, request.settings, Partitions(request.sizes)
    notes = (previous, labelled) | "ByOldShard" >> flow.Regroup(ShardNotes, (_shards, _edits), all_keys)
    old = notes | "AttachEdits" >> flow.Map(_with_edits)

    count = flow.Count(ShardCounts, (ShardCounts.add_images, ShardCounts.add_shards), settings)
    plan = (new, old) | "CountWork" >> count | "Plan" >> flow.Map(_plan, dataset, run)

    kept, rewritten, merged = old | "SortOutOldShards" >> flow.Fork(_sort_out, plan, run)
    arriving = (new, merged) | "ByTask" >> flow.Regroup(Placed, _by_task, all_keys, plan)
    tasks = (arriving | "MakeTasks" >> flow.FlatMap(_tasks, plan), rewritten) | flow.Merge(ShardTask)
    return tasks, kept, plan


def _shards(block: OldShards) -> Iterator[tuple[int, OldShard]]:
    return ((stable_hash(old.entry.shard.path), old) for old in block)


def _edits(samples: Labelled) -> Iterator[tuple[int, Edit]]:
    return ((stable_hash(edit.shard), edit) for edit in shards.edits(samples))


def _with_edits(notes: ShardNotes) -> OldShards:
    return OldShards(shards.with_edits(notes))


def _plan(counts: ShardCounts, dataset: DatasetPlan, run: Run) -> ShardPlan:
    plan = shards.plan_shards(counts, dataset.buckets, run.settings)
    run.expect_work(images=plan.images - counts.images.total())  # those that are copied
    return plan


def _sort_out(block: OldShards, plan: ShardPlan, run: Run) -> Iterator[ShardEntries | ShardTask | Placed]:
    yield ShardEntries(old.entry for old in block if not (old.is_outdated or plan.merges(old)))
    for old in block:
        if plan.merges(old):
            yield Placed(old.edited(table.read_part(run.request.output, old.entry.shard.table)))
        elif old.is_outdated:
            yield ShardTask(Placed(), old)


def _by_task(samples: Placed, plan: ShardPlan) -> Iterator[tuple[int, Sample]]:
    return ((plan.task(sample), sample) for sample in samples if sample.is_image)


def _tasks(samples: Placed, plan: ShardPlan) -> Iterator[ShardTask]:
    """There may be more tasks than keys."""
    return (ShardTask(Placed(group)) for group in grouped(samples, plan.task))
