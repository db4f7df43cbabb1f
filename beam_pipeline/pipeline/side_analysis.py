"""The TF Transform analysis of a local run, in a writer's process while shards are written.

TF Transform traces as its transforms are applied, and the direct runner starts no stage before all are applied and
runs one stage at a time. So a writer applies the analysis of analysis.py to a pipeline of its own, which runs up to
the step that needs the pixel sums. The graph's stage hands those over, and takes the exported graph.
"""

import threading
from collections.abc import Iterator
from concurrent.futures import Future
from typing import Any

from beam_pipeline.pipeline import crew
from beam_pipeline.pipeline.elements import Finished, Many, One
from beam_pipeline.pipeline.flow import BeamFlow, on_beam
from beam_pipeline.pipeline.run import Run
from beam_pipeline.planning.dataset import DatasetPlan
from beam_pipeline.planning.statistics import ExportedGraph
from beam_pipeline.planning.summary import PixelSums
from beam_pipeline.settings import Settings

# In the writer's process, which lives for one build.
_given: Future[tuple[Run, DatasetPlan, list[PixelSums]]] = Future()
_exported: Future[ExportedGraph] = Future()


def begin(local: crew.Crew, temp_dir: str) -> None:
    local.analysis = local.writers.submit_to_first(_start, local.request.settings, temp_dir)


@on_beam
def AnalyzePixels(
    samples: Many[Finished], flow: BeamFlow, run: One[Run], dataset: One[DatasetPlan]
) -> One[ExportedGraph]:
    """Stands for the stage of that name in analysis.py, once `begin` has been called."""
    from apache_beam.pvalue import AsList

    sums = samples | "SumPixels" >> flow.Map(sum_pixels)
    return run | "Analyze" >> flow.Map(_hand_over, dataset, AsList(sums))


def sum_pixels(samples: Finished) -> PixelSums:
    sums = PixelSums()
    sums.add(samples)
    return sums


def _hand_over(run: Run, dataset: DatasetPlan, sums: list[PixelSums]) -> ExportedGraph:
    local = crew.current()
    assert local and local.analysis
    run.advance("Exporting the TF Transform graph")
    local.analysis.result()
    return local.writers.submit_to_first(_finish, run, dataset, sums).result()


def _start(settings: Settings, temp_dir: str) -> None:
    threading.Thread(target=_analyze, args=(settings, temp_dir), daemon=True).start()


def _finish(run: Run, dataset: DatasetPlan, sums: list[PixelSums]) -> ExportedGraph:
    _given.set_result((run, dataset, sums))
    return _exported.result()


def _analyze(settings: Settings, temp_dir: str) -> None:
    try:
        import apache_beam as beam

        from beam_pipeline.pipeline.analysis import AnalyzeSums
        from beam_pipeline.pipeline.direct import direct_pipeline
        from beam_pipeline.pipeline.transforms import BEAM

        with direct_pipeline() as pipeline:
            # The shuffle puts the wait behind TF Transform's own first stage, which traces again.
            late = pipeline | beam.Impulse() | beam.Reshuffle()
            run, dataset, sums = late | BEAM.Fork(_wait, (Run, DatasetPlan, PixelSums))
            _ = sums | AnalyzeSums(run, dataset, settings, temp_dir) | BEAM.Map(_keep)
    except Exception as error:  # noqa: BLE001  # `_finish` raises it
        _exported.set_exception(error)


def _wait(_: bytes) -> Iterator[Any]:
    run, dataset, sums = _given.result()
    return iter((run, dataset, *sums))


def _keep(graph: ExportedGraph) -> None:
    _exported.set_result(graph)
