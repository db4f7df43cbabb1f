"""Submitting the graph to a runner, following the job to its end, and cleaning up after it."""

import contextlib
from typing import Any

import apache_beam as beam
import tensorflow as tf
from apache_beam.options.pipeline_options import DebugOptions, GoogleCloudOptions, PipelineOptions
from apache_beam.runners.dataflow.dataflow_runner import DataflowPipelineResult
from apache_beam.runners.portability.flink_runner import FlinkRunner
from apache_beam.runners.portability.portable_runner import PortableRunner
from apache_beam.runners.portability.prism_runner import PrismRunner
from apache_beam.runners.runner import PipelineState

from beam_pipeline.errors import BuildError, StorageError, UsageError
from beam_pipeline.format.locks import Lease
from beam_pipeline.pipeline.beam_options import beam_options, is_template
from beam_pipeline.pipeline.remote import dataflow, failures, flink
from beam_pipeline.pipeline.remote.portable_job import add_job, check_runner, shared_temp_dir
from beam_pipeline.pipeline.request import Request
from beam_pipeline.progress import Progress
from beam_pipeline.text import printable

_RUNS_ON = "The job may still be running, and holds the output until it ends."


def submit(request: Request, listener: Progress) -> bool:
    """Returns whether the job has run to its end."""
    options, wait = beam_options(request.beam_args), request.wait
    try:
        pipeline = beam.Pipeline(options=options)
    except ValueError as error:
        raise UsageError(f"Beam refuses these options. {printable(' '.join(str(error).split()))}") from error
    check_runner(pipeline)
    job = _SubmittedJob(pipeline, options, listener)
    if is_template(options):  # a Flex Template's launcher must not wait, but a job server takes time to write a jar
        wait = isinstance(pipeline.runner, PortableRunner)
    elif not wait and isinstance(pipeline.runner, FlinkRunner):
        flink.check_no_wait(options)
    elif job.ends_with_us:  # Prism, like the local runner, has nowhere to run on
        wait = True

    temp_dir = shared_temp_dir(request, options)
    try:
        add_job(pipeline, request, temp_dir)
        return job.run(wait) and not is_template(options)
    finally:
        if not job.runs_on:
            with contextlib.suppress(StorageError, tf.errors.OpError):
                Lease(request.output, request.launch).release()
                tf.io.gfile.rmtree(temp_dir)


class _SubmittedJob:
    def __init__(self, pipeline: beam.Pipeline, options: PipelineOptions, listener: Progress) -> None:
        self._pipeline, self._listener, runner = pipeline, listener, pipeline.runner
        self._job_server: Any = None
        self.runs_on = False  # whether the job may be running after `run` has returned or raised
        self.ends_with_us = isinstance(runner, PrismRunner) or (
            isinstance(runner, FlinkRunner) and flink.is_embedded(options)
        )
        if isinstance(runner, PrismRunner):  # else the server that we stop could be serving the caller's pipelines
            options.view_as(DebugOptions).add_experiment("disable_prism_server_singleton")
        if isinstance(runner, PortableRunner):
            self._keep_job_server(runner)

    def run(self, wait: bool) -> bool:
        """Returns whether the job has run to its end."""
        try:
            result = self._start()
            if isinstance(result, DataflowPipelineResult):
                if not result.has_job:  # a dry run, or a template
                    return False
                cloud, job_id = self._pipeline.options.view_as(GoogleCloudOptions), result.job_id()
                self._listener.submitted(job_id, dataflow.console_url(cloud.project, cloud.region, job_id))
            if not wait:
                return False
            self._follow(result)
            return True
        except KeyboardInterrupt as interrupt:
            if self.runs_on:
                raise KeyboardInterrupt(_RUNS_ON) from interrupt
            raise
        finally:
            if uploaded := flink.uploaded_job(self._job_server):
                uploaded.delete_jar()  # a job that runs on has its own copy
            elif self._job_server and wait:
                self._job_server.stop()

    def _keep_job_server(self, runner: PortableRunner) -> None:
        """Beam stops a job server that it has started only in `atexit`: never after `os._exit`, late in a notebook."""
        make = runner.default_job_server

        def make_and_keep(options: PipelineOptions) -> Any:
            self._job_server = make(options)
            return self._job_server

        runner.default_job_server = make_and_keep

    def _start(self) -> Any:
        self.runs_on = not self.ends_with_us
        try:
            return self._pipeline.run()
        except Exception as error:  # each runner fails in its own way
            self.runs_on = False
            raise failures.explained("The job could not be submitted", failures.text_of(error)) from error

    def _follow(self, result: Any) -> None:
        uploaded = flink.uploaded_job(self._job_server)
        try:
            state = flink.wait_for_uploaded(uploaded, result) if uploaded else result.wait_until_finish()
        except Exception as error:
            if state := _final_state(result):
                self.runs_on = False
                raise failures.explained(f"The job ended as {state}", str(error)) from error
            what = "Lost contact with the job"
            raise failures.explained(what, failures.text_of(error), _RUNS_ON if self.runs_on else "") from error
        self.runs_on = False
        if state != PipelineState.DONE:
            raise BuildError(f"The job ended as {state}. The runner's log has the cause.")


def _final_state(result: Any) -> str | None:
    with contextlib.suppress(Exception):  # the runner may be out of reach
        if PipelineState.is_terminal(state := result.state):
            return str(state)
    return None
