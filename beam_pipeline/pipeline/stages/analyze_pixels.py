"""Finding the constants of normalization, and exporting the graph that applies them."""

from collections.abc import Callable

from beam_pipeline.pipeline import flow
from beam_pipeline.pipeline.elements import Finished
from beam_pipeline.pipeline.flow import Many, One, Operation, stage
from beam_pipeline.pipeline.run import Run
from beam_pipeline.planning.dataset import DatasetPlan
from beam_pipeline.planning.statistics import ExportedGraph
from beam_pipeline.planning.summary import PixelSums

# A stage from many PixelSums to one ExportedGraph. pipeline/analysis/ has them.
Analysis = Callable[[One[Run], One[DatasetPlan]], Operation]


@stage
def AnalyzePixels(
    samples: Many[Finished], run: One[Run], dataset: One[DatasetPlan], analysis: Analysis | None
) -> One[ExportedGraph]:
    """Takes samples with their channel sums. `analysis` is None for a run that is known to be an update."""
    if analysis is None:
        return run | "KeepExportedGraph" >> flow.Map(_latest_graph)
    return samples | "SumPixels" >> flow.Map(_sum_pixels) | analysis(run, dataset)


def _latest_graph(run: Run) -> ExportedGraph:
    assert run.latest_graph
    return run.latest_graph


def _sum_pixels(samples: Finished) -> PixelSums:
    sums = PixelSums()
    sums.add(samples)
    return sums
