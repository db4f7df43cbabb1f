"""Running the graph here, or submitting it to a runner."""

import contextlib
import logging
import re
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial

import apache_beam as beam
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import DirectOptions, GoogleCloudOptions, PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.runners.runner import PipelineState

from beam_pipeline import errors
from beam_pipeline.errors import BuildError, UsageError
from beam_pipeline.request import Request
from beam_pipeline.text import printable

_BUNDLES = 2  # pixels have their own threads; a second bundle keeps them busy while the first closes its shard


# Advice that does not apply: threads do help when TensorFlow does the work, and only a few rows reach the analyzers.
for _logger, _words in (
    (FnApiRunner.__module__, "direct_num_workers is not equal"),
    ("absl", "passing instance dicts"),
):
    logging.getLogger(_logger).addFilter(partial(lambda words, record: words not in str(record.msg), _words))


def share_options(arguments: Sequence[str]) -> None:
    """Lets the object stores' clients see Beam's options before there is a pipeline."""
    FileSystems.set_options(_options(arguments))


def run_locally(request: Request, arguments: Sequence[str], analyze: bool) -> None:
    """Uses the direct runner's own engine: `DirectRunner` itself would first try to download Prism."""
    from beam_pipeline.job.pipeline import Build

    options = _options(arguments)
    options.view_as(DirectOptions).direct_num_workers = min(_BUNDLES, request.threads or 1)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temp_dir, _our_errors():
        pipeline = beam.Pipeline(FnApiRunner(), options)
        _ = pipeline | Build(request, temp_dir if analyze else None)
        pipeline.run().wait_until_finish()


def submit(request: Request, arguments: Sequence[str], transform_temp: str | None, wait: bool) -> bool:
    """Returns whether the job has run to its end."""
    from beam_pipeline.job.pipeline import Build, shared_temp_dir

    options = _options(arguments)
    try:
        pipeline = beam.Pipeline(options=options)
    except ValueError as error:
        raise UsageError(f"Beam refuses these options. {printable(' '.join(str(error).split()))}") from error
    with _our_errors():
        _ = pipeline | Build(request, shared_temp_dir(request, transform_temp, options))
        result = pipeline.run()
        # A Flex Template's launcher sets template_location, and must not wait.
        if not wait or options.view_as(GoogleCloudOptions).template_location or not getattr(result, "has_job", True):
            return False
        try:
            state = result.wait_until_finish()
        except Exception as error:  # each runner has its own class for a failed job
            if not PipelineState.is_terminal(result.state) or _raised_by_us(error):
                raise
            raise BuildError(f"The job ended as {result.state}. {printable(str(error)[-1000:])}") from error
    if state != PipelineState.DONE:
        raise BuildError(f"The job ended as {state}. The runner's log has the cause.")
    return True


def _options(arguments: Sequence[str]) -> PipelineOptions:
    return PipelineOptions([argument for argument in arguments if argument != "--"])


@contextlib.contextmanager
def _our_errors() -> Iterator[None]:
    """Runners append a step's name to an error, or pass on only its traceback as text."""
    try:
        yield
    except errors.BeamPipelineError as error:
        raise type(error)(str(error).partition(" [while running")[0]) from error
    except Exception as error:
        if isinstance(error.__context__, KeyboardInterrupt):
            raise KeyboardInterrupt from error
        if ours := _raised_by_us(error):
            raise ours from error
        raise


def _raised_by_us(error: Exception) -> errors.BeamPipelineError | None:
    text = str(error).replace("\\n", "\n")
    found = re.findall(r"beam_pipeline\.errors\.(\w+): (.*?)(?: \[while running|\n\n|\Z)", text, re.DOTALL)
    kinds = {kind.__name__: kind for kind in errors.BeamPipelineError.__subclasses__()}
    return kinds[found[-1][0]](found[-1][1].strip()) if found and found[-1][0] in kinds else None
