"""The TF Transform analysis of a local run, in a writer's process while shards are written.

TF Transform traces as its transforms are applied, and the direct runner starts no stage before all are applied and
runs one stage at a time. So a writer applies the analysis to a pipeline of its own, which runs up to
the step that needs the pixel sums. The graph's stage hands those over, and takes the exported graph.
"""

import threading
from collections.abc import Iterator
from concurrent.futures import Future

from beam_pipeline.options.settings import Settings
from beam_pipeline.pipeline import flow
from beam_pipeline.pipeline.flow import Many, One, stage
from beam_pipeline.pipeline.local.workers import Workers, current
from beam_pipeline.pipeline.run import Run
from beam_pipeline.pipeline.stages.analyze_pixels import Analysis
from beam_pipeline.planning.dataset import DatasetPlan
from beam_pipeline.planning.statistics import ExportedGraph
from beam_pipeline.planning.summary import PixelSums

# In the writer's process, which lives for one build.
_given: Future[tuple[Run, DatasetPlan, list[PixelSums]]] = Future()
_exported: Future[ExportedGraph] = Future()


def begin(workers: Workers, temp_dir: str) -> Analysis:
    workers.writers.submit_to_first(_start, workers.request.settings, temp_dir)
    return AnalyzeInWriter


@stage
def AnalyzeInWriter(sums: Many[PixelSums], run: One[Run], dataset: One[DatasetPlan]) -> One[ExportedGraph]:
    return run | "HandOver" >> flow.Map(_hand_over, dataset, flow.All(sums))


def _hand_over(run: Run, dataset: DatasetPlan, sums: list[PixelSums]) -> ExportedGraph:
    run.advance("Exporting the TF Transform graph")
    return current().writers.submit_to_first(_finish, run, dataset, sums).result()


def _start(settings: Settings, temp_dir: str) -> None:
    threading.Thread(target=_analyze, args=(settings, temp_dir), daemon=True).start()


def _finish(run: Run, dataset: DatasetPlan, sums: list[PixelSums]) -> ExportedGraph:
    _given.set_result((run, dataset, sums))
    return _exported.result()


def _analyze(settings: Settings, temp_dir: str) -> None:
    try:
        from beam_pipeline.pipeline.analysis.on_beam import AnalyzeWithTransform
        from beam_pipeline.pipeline.flow.on_beam import OnBeam
        from beam_pipeline.pipeline.local.direct import direct_pipeline

        with direct_pipeline() as pipeline:
            # The shuffle puts the wait behind TF Transform's own first stage, which traces again.
            run, dataset, sums = OnBeam(pipeline).just("Start", "") | flow.Spread() | "Wait" >> flow.Fork(_wait)
            _ = sums | AnalyzeWithTransform(run, dataset, settings, temp_dir) | "Keep" >> flow.Map(_keep)
    except Exception as error:  # noqa: BLE001  # `_finish` raises it
        _exported.set_exception(error)


def _wait(start: str) -> Iterator[Run | DatasetPlan | PixelSums]:
    run, dataset, sums = _given.result()
    yield run
    yield dataset
    yield from sums


def _keep(graph: ExportedGraph) -> str:
    _exported.set_result(graph)
    return graph.path
