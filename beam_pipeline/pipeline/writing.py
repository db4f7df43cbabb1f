"""Writing shards."""

from collections.abc import Iterator

from beam_pipeline.format.reasons import REJECTED
from beam_pipeline.pipeline.elements import Finished, Many, One, ShardEntries, Task
from beam_pipeline.pipeline.flow import BeamFlow, on_beam
from beam_pipeline.pipeline.run import Run
from beam_pipeline.planning.dataset import DatasetPlan
from beam_pipeline.planning.shards import ShardPlan
from beam_pipeline.planning.statistics import ExportedGraph


@on_beam
def WriteShards(
    tasks: Many[Task],
    flow: BeamFlow,
    run: One[Run],
    dataset: One[DatasetPlan],
    plan: One[ShardPlan],
    graph: One[ExportedGraph] | None = None,
) -> tuple[Many[Finished], Many[ShardEntries]]:
    """Returns the tasks' samples, each stored or left out, and the shards. `graph` is for float16, which it renders."""
    write = flow.Fork(_write, (Finished, ShardEntries), run, dataset, plan, graph, on_writers=True)
    samples, shards = tasks | "Write" >> write
    return samples, shards


def _write(
    task: Task, run: Run, dataset: DatasetPlan, plan: ShardPlan, graph: ExportedGraph | None
) -> Iterator[Finished | ShardEntries]:
    from beam_pipeline.pipeline.writer import Writer  # only a process that writes loads TensorFlow

    shards, left_out = Writer(task, run, dataset, plan.images, graph).complete()
    for entry, samples in shards:
        run.count("write", images=entry.shard.count, bytes=entry.shard.bytes, shards=1)
        yield ShardEntries([entry])
        yield Finished(samples)
    run.count("write", rejects=sum(sample.status == REJECTED for sample in left_out))
    yield Finished(left_out)
