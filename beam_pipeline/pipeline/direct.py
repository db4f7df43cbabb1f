"""Beam's direct runner, in the calling thread."""

import contextlib
from collections.abc import Iterator, Sequence

import apache_beam as beam
from apache_beam.options.pipeline_options import DirectOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from beam_pipeline.pipeline.failures import our_errors
from beam_pipeline.pipeline.options import beam_options


@contextlib.contextmanager
def direct_pipeline(beam_args: Sequence[str] = ()) -> Iterator[beam.Pipeline]:
    """Runs as the block ends, on the runner's own engine: `DirectRunner` itself would first try to download Prism.

    It has one worker. More would share this interpreter, or open ports and hang when one of them dies.
    """
    options = beam_options(beam_args)
    options.view_as(DirectOptions).direct_num_workers = 1
    with our_errors():
        yield (pipeline := beam.Pipeline(FnApiRunner(), options))
        pipeline.run().wait_until_finish()
