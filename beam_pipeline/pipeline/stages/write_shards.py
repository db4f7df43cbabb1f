"""Writing shards."""

from collections.abc import Iterator

from beam_pipeline.format.reasons import REJECTED
from beam_pipeline.pipeline import flow
from beam_pipeline.pipeline.elements import Finished, ShardEntries, ShardTask
from beam_pipeline.pipeline.flow import Many, One, stage
from beam_pipeline.pipeline.run import Run
from beam_pipeline.planning.dataset import DatasetPlan
from beam_pipeline.planning.shards import ShardPlan
from beam_pipeline.planning.statistics import ExportedGraph


@stage
def WriteShards(
    tasks: Many[ShardTask],
    run: One[Run],
    dataset: One[DatasetPlan],
    plan: One[ShardPlan],
    graph: One[ExportedGraph] | None = None,
) -> tuple[Many[Finished], Many[ShardEntries]]:
    """Returns the tasks' samples, each stored or left out, and the shards. Only float16 needs the `graph`."""
    write = flow.Fork(_write, run, dataset, plan, graph, needs_tensorflow=True)
    samples, shards = tasks | "Write" >> write
    return samples, shards


def _write(
    task: ShardTask, run: Run, dataset: DatasetPlan, plan: ShardPlan, graph: ExportedGraph | None
) -> Iterator[Finished | ShardEntries]:
    from beam_pipeline.pipeline.writing.shard_writer import ShardWriter  # only a process that writes loads TensorFlow

    shards, left_out = ShardWriter(task, run, dataset, plan.images, graph).complete()
    for entry, samples in shards:
        run.count("write", images=entry.shard.count, bytes=entry.shard.bytes, shards=1)
        yield ShardEntries([entry])
        yield Finished(samples)
    run.count("write", rejects=sum(sample.status == REJECTED for sample in left_out))
    yield Finished(left_out)
