"""One local run, from starting its processes to ending them."""

import functools
import sys
import tempfile

from beam_pipeline import process
from beam_pipeline.pipeline.local.libraries import unused_libraries
from beam_pipeline.pipeline.local.workers import working
from beam_pipeline.pipeline.request import Request
from beam_pipeline.progress import Progress


def run_graph(request: Request, listener: Progress, is_first: bool) -> None:
    """`is_first` if there is no previous version. The first shard writer starts before Beam loads here."""
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temp_dir,
        working(request, listener, temp_dir, is_first) as workers,
    ):
        if request.owns_process and "apache_beam" not in sys.modules:  # else some are half loaded
            process.hide(unused_libraries(request, runs_transform=is_first and not workers.writers))
        with process.interrupt_deferred():
            from beam_pipeline.pipeline.graph import Build
            from beam_pipeline.pipeline.local import side_analysis
            from beam_pipeline.pipeline.stages.analyze_pixels import Analysis

        analysis: Analysis | None = None
        if is_first and workers.writers:
            analysis = side_analysis.begin(workers, temp_dir)
        with process.interrupt_deferred():
            from beam_pipeline.pipeline.local.direct import HandingOut, direct_pipeline

            if is_first and not analysis:
                from beam_pipeline.pipeline.analysis.on_beam import AnalyzeWithTransform

                analysis = functools.partial(AnalyzeWithTransform, settings=request.settings, temp_dir=temp_dir)

        with direct_pipeline(request.beam_args) as pipeline:
            _ = HandingOut(pipeline).just("Name", request.launch) | Build(request, analysis)
