"""What Beam's Flink runner leaves to its caller.

It submits in one of two ways: through a job server, a Java process that it starts here, or by uploading that server's
jar to the cluster with the job inside (--flink_submit_uber_jar).
"""

import contextlib
import time
from typing import Any

import requests
from apache_beam.options.pipeline_options import FlinkRunnerOptions, PipelineOptions, PortableOptions
from apache_beam.runners.portability.flink_runner import MAGIC_HOST_NAMES
from apache_beam.runners.portability.flink_uber_jar_job_server import FlinkUberJarJobServer
from apache_beam.runners.runner import PipelineState

from beam_pipeline.errors import UsageError
from beam_pipeline.pipeline.remote.failures import is_refusal, most_telling

_POLL_SECONDS = 1


def is_embedded(options: PipelineOptions) -> bool:
    """Whether Flink itself runs inside the job server that this process starts."""
    has_endpoint = options.view_as(PortableOptions).job_endpoint
    return not has_endpoint and options.view_as(FlinkRunnerOptions).flink_master in MAGIC_HOST_NAMES


def check_no_wait(options: PipelineOptions) -> None:
    if is_embedded(options):
        raise UsageError("--no-wait needs a cluster that outlives this command. Give one with --flink_master.")
    if not (options.view_as(PortableOptions).job_endpoint or options.view_as(FlinkRunnerOptions).flink_submit_uber_jar):
        raise UsageError(
            "--no-wait would end the job server before it has submitted the job. Leave --no-wait out, or use "
            "--flink_submit_uber_jar with a cluster that takes jars (web.submit.enable)."
        )


def uploaded_job(job_server: Any) -> Any:
    """Beam's handle on the job, if it went to Flink inside a jar. The runner's result does not offer it."""
    return next(iter(job_server._jobs.values()), None) if isinstance(job_server, FlinkUberJarJobServer) else None


def wait_for_uploaded(job: Any, result: Any) -> Any:
    """In place of `result.wait_until_finish()`.

    That asks as rarely as once a minute, reports some task's last error in place of the one that ended the job, and
    sits through restarts that can only meet the same refusal.
    """
    path, refusal = f"v1/jobs/{job._flink_job_id}", ""

    def cause() -> str:
        entries = job.get(f"{path}/exceptions")["exceptionHistory"]["entries"]
        return most_telling([entry["stacktrace"] for entry in entries])

    while not PipelineState.is_terminal(state := result.state):
        if not refusal and is_refusal(failure := cause()):
            refusal = failure
            with contextlib.suppress(RuntimeError):  # it may have ended meanwhile
                job.request(requests.patch, path, expected_status=202)  # cancels
        time.sleep(_POLL_SECONDS)
    if state == PipelineState.FAILED or (refusal and state != PipelineState.DONE):
        raise RuntimeError(refusal or cause())
    return state
