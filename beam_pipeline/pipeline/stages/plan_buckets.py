"""Fixing the classes and buckets."""

from beam_pipeline.options.settings import Settings
from beam_pipeline.pipeline import flow
from beam_pipeline.pipeline.elements import Labelled, NewAndRest, Placed
from beam_pipeline.pipeline.flow import Many, One, stage
from beam_pipeline.pipeline.run import Run
from beam_pipeline.planning.dataset import DatasetPlan, ImageCounts, placed
from beam_pipeline.sources.labels.folders import Layout


@stage
def PlanBuckets(
    inputs: NewAndRest, run: One[Run], layout: One[Layout], settings: Settings
) -> tuple[Many[Placed], One[DatasetPlan]]:
    """Takes the new images and the rest. Returns the new ones, each with its bucket and geometry, and the plan."""
    new, _ = inputs
    counts = inputs | "CountImages" >> flow.Count(ImageCounts, ImageCounts.add, settings)
    dataset = counts | "Plan" >> flow.Map(_plan, layout, run)
    return new | "Place" >> flow.Map(_place, dataset, settings), dataset


def _plan(counts: ImageCounts, layout: Layout, run: Run) -> DatasetPlan:
    if not (run.request.dry_run and counts.sizes):  # `plan` only warns, as long as it has an image to plan for
        with run.may_refuse():
            counts.files.check(run.settings)  # bad headers alone may already be too many
    return counts.plan(run.settings, run.previous, layout.reading, layout.tables, layout.annotations)


def _place(samples: Labelled, dataset: DatasetPlan, settings: Settings) -> Placed:
    return Placed(placed(samples, dataset.buckets, settings))
