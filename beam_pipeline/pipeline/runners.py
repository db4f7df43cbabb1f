"""Running the graph on this machine."""

import tempfile

from beam_pipeline import process
from beam_pipeline.pipeline import crew
from beam_pipeline.pipeline.request import Request
from beam_pipeline.progress import Progress


def run_locally(request: Request, listener: Progress, is_first: bool) -> None:
    """`is_first` if there is no previous version. Work that can do without an import is started before it."""
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temp_dir,
        crew.working(request, listener, temp_dir) as local,
    ):
        with process.interrupt_deferred():
            from beam_pipeline.pipeline import head_start, side_analysis

        if is_first and local.writers:
            side_analysis.begin(local, temp_dir)
        if local.clerks:
            local.done_ahead = head_start.HeadStart(local, is_first).take
        with process.interrupt_deferred():
            from beam_pipeline.pipeline.direct import direct_pipeline
            from beam_pipeline.pipeline.graph import Build

        with direct_pipeline(request.beam_args) as pipeline:
            _ = pipeline | Build(request, temp_dir if is_first else None)
