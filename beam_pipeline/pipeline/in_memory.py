"""The job without Beam: its first half for `plan`, and all of it for tests. No user's build runs here."""

from beam_pipeline import progress
from beam_pipeline.format.samples import Sample
from beam_pipeline.pipeline import graph
from beam_pipeline.pipeline.analysis.in_numpy import AnalyzeInNumpy
from beam_pipeline.pipeline.flow.blocks import unpacked
from beam_pipeline.pipeline.flow.memory import InMemory
from beam_pipeline.pipeline.request import Request
from beam_pipeline.pipeline.run import Run
from beam_pipeline.planning.dataset import DatasetPlan


def plan(run: Run) -> tuple[list[Sample], DatasetPlan]:
    planned = graph.plan(InMemory().just("Run", run), run.request)
    (dataset,) = planned.dataset.data
    return [sample for block in planned.new.data + planned.rest.data for sample in unpacked(block)], dataset


def run_graph(request: Request, listener: progress.Progress, is_first: bool) -> None:
    """As `local.run_graph`. TF Transform needs Beam, so numpy finds the constants and no graph is exported."""
    with progress.listening(request.launch, listener):
        _ = InMemory().just("Name", request.launch) | graph.Build(request, AnalyzeInNumpy if is_first else None)
