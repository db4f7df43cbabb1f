"""Running the graph in this process."""

import logging
import tempfile

import apache_beam as beam
from apache_beam.options.pipeline_options import DirectOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from beam_pipeline.pipeline.failures import our_errors
from beam_pipeline.pipeline.graph import Build
from beam_pipeline.pipeline.options import beam_options
from beam_pipeline.pipeline.request import Request

_BUNDLES = 2  # pixels have their own threads; a second bundle keeps them busy while the first closes its shard


def run_locally(request: Request, analyze: bool) -> None:
    """Uses the direct runner's own engine: `DirectRunner` itself would first try to download Prism."""
    options = beam_options(request.beam_args)
    options.view_as(DirectOptions).direct_num_workers = min(_BUNDLES, request.threads or 1)
    log = logging.getLogger(FnApiRunner.__module__)  # it warns that threads gain nothing, which TensorFlow's do
    log.addFilter(keep := lambda record: "direct_num_workers is not equal" not in str(record.msg))
    try:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temp_dir, our_errors():
            pipeline = beam.Pipeline(FnApiRunner(), options)
            _ = pipeline | Build(request, temp_dir if analyze else None)
            pipeline.run().wait_until_finish()
    finally:
        log.removeFilter(keep)
