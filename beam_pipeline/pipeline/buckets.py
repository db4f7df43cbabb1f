"""Fixing the classes and buckets."""

from dataclasses import dataclass

from beam_pipeline.pipeline.elements import Labelled, Placed
from beam_pipeline.pipeline.flow import Flow, Many, One
from beam_pipeline.pipeline.run import Run
from beam_pipeline.planning.dataset import DatasetPlan, ImageCounts, placed
from beam_pipeline.settings import Settings


@dataclass(frozen=True)
class PlanBuckets:
    """Takes the new images and the rest. Returns the new ones, each with its bucket and geometry, and the plan."""

    run: One[Run]
    settings: Settings

    def expand(
        self, inputs: tuple[Many[Labelled], Many[Labelled]], flow: Flow
    ) -> tuple[Many[Placed], One[DatasetPlan]]:
        new, _ = inputs
        counts = inputs | "CountImages" >> flow.Count(ImageCounts, ImageCounts.add, self.settings)
        dataset = counts | "Plan" >> flow.Map(_plan, self.run)
        return new | "Place" >> flow.Map(_place, dataset, self.settings), dataset


def _plan(counts: ImageCounts, run: Run) -> DatasetPlan:
    if not (run.request.dry_run and counts.sizes):  # `plan` only warns, as long as it has an image to plan for
        with run.may_refuse():
            counts.files.check(run.settings)  # bad headers alone may already be too many
    return counts.plan(run.settings, run.previous)


def _place(samples: Labelled, dataset: DatasetPlan, settings: Settings) -> Placed:
    return Placed(placed(samples, dataset.buckets, settings))
