"""A pass over the pixels that writes nothing. float16 needs the statistics before it can write."""

from collections.abc import Iterator

from beam_pipeline.format.samples import Sample
from beam_pipeline.pipeline import flow, threads
from beam_pipeline.pipeline.elements import Finished, ShardTask
from beam_pipeline.pipeline.flow import Many, One, stage
from beam_pipeline.pipeline.run import Run
from beam_pipeline.planning.dataset import DatasetPlan
from beam_pipeline.planning.refusals import FileCounts
from beam_pipeline.planning.shards import ShardPlan


@stage
def MeasurePixels(
    tasks: Many[ShardTask], run: One[Run], dataset: One[DatasetPlan], plan: One[ShardPlan]
) -> Many[Finished]:
    """Returns the tasks' samples with their channel sums. In an update, whose constants stay, it returns none."""
    measured = tasks | "Measure" >> flow.FlatMap(_measure, run, dataset, plan, needs_tensorflow=True)
    counts = measured | "CountFiles" >> flow.Count(FileCounts, FileCounts.add)
    return measured | "Check" >> flow.Map(_unless_too_many_are_missing, counts, run)


def _measure(task: ShardTask, run: Run, dataset: DatasetPlan, plan: ShardPlan) -> Iterator[Finished]:
    if run.previous:
        return
    from beam_pipeline.imaging.graph import encoder  # only a process that decodes loads TensorFlow

    render, measured = encoder.renderer(run.settings, measure_only=True), Finished()

    def measure(chunk: list[Sample]) -> list[Sample]:
        files = run.request.files.fetching(sample.source for sample in chunk)
        results = encoder.encode(files, chunk, run.settings, dataset.reading.decided, render)
        return [result.sample for result in results]

    for chunk in threads.in_order(measure, task.samples, run.request):
        run.advance("Measuring pixels", len(chunk), plan.images)
        measured += chunk
    yield measured


def _unless_too_many_are_missing(samples: Finished, counts: FileCounts, run: Run) -> Finished:
    """The input may be back by the time it is written, and the statistics would then be those of a fragment."""
    with run.may_refuse():
        counts.check_missing(run.settings)
    return samples
