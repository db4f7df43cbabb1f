"""Finding the cause in what a runner reports of a failed job, which may be pages of Java and Python traces."""

import itertools
import re
import textwrap

import grpc

from beam_pipeline.errors import REFUSALS, BeamPipelineError, BuildError
from beam_pipeline.pipeline.flow.step_errors import as_lines, raised_by_us
from beam_pipeline.pipeline.remote.same_release import REMEDY
from beam_pipeline.text import printable

_CAUSE_LENGTH = 300
_PYTHON_ERROR = re.compile(r'^  File ".*\n(?:[ \t].*\n)*(\w.*)', re.MULTILINE)
_JAVA_CAUSE = re.compile(r"^Caused by: (.*)", re.MULTILINE)
_JAVA_CLASSES = re.compile(r"(?:(?:[a-z_]\w*\.)+(?:\w+\$)*([A-Z]\w*)(?:: |$))+")
# A pattern in the report, and what to do about it. The first that is found counts.
_ADVICE = {
    "number of network buffers": "Give the task managers the memory settings in docs/scale.md.",
    "NoResourceAvailableException": "The cluster needs as many free task slots as --parallelism.",
    "No module named 'beam_pipeline'": "Install this package where the workers run.",
    r"No module named 'beam_pipeline\.|Can't get attribute .* on <module 'beam_pipeline": (
        f"The workers have another release of beam-pipeline. {REMEDY}"
    ),
    "runtime environment are not compatible": "Give the workers this command's versions of Python and of Beam.",
    "ExternalEnvironmentFactory": "Each task manager needs a worker pool at the address in --environment_config.",
    "Multiplexer hanging up|CANCELLED: client cancelled": "A Python worker died, perhaps for lack of memory.",
    "RecipientUnreachable|RemoteTransportException|PartitionConnectionException|TaskManager with id": (
        "A task manager was lost; docs/scale.md has restart settings that outlast that. Run again to go on."
    ),
}


def explained(what: str, report: str, remark: str = "") -> BeamPipelineError:
    """The error that one of our steps raised, or else `what` with the root cause."""
    report = as_lines(report)
    if ours := raised_by_us(report):
        return ours
    advice = next((text for pattern, text in _ADVICE.items() if re.search(pattern, report)), "")
    second_line = " ".join(filter(None, [advice, remark, "--verbose shows the runner's whole report."]))
    return BuildError(f"{what}: {_root_cause(report)}\n{second_line}")


def is_refusal(report: str) -> bool:
    """Whether one of our steps raised an error that no retry can change."""
    return isinstance(raised_by_us(report), REFUSALS)


def most_telling(reports: list[str]) -> str:
    """Of a job's failures, newest first. Restarting one task can interrupt others, which then fail after it."""
    causes = [report for report in reports if "java.lang.InterruptedException" not in report]
    return next(itertools.chain(filter(is_refusal, reports), causes, reports), "")


def text_of(error: Exception) -> str:
    """For an error on this side, whose message alone may be empty, as a timeout's is."""
    if isinstance(error, grpc.Call):
        return str(error.details())
    return str(error) or type(error).__name__


def _root_cause(report: str) -> str:
    """Python's traces and Java's both end with the error that matters. A Python one, if any, started it all."""
    lines = _PYTHON_ERROR.findall(report) or _JAVA_CAUSE.findall(report) or [report.partition("\n\tat ")[0]]
    cause = _JAVA_CLASSES.sub(r"\1: ", lines[-1]).strip(": \n") or "The runner gave no cause."
    return printable(textwrap.shorten(cause, _CAUSE_LENGTH, placeholder=" ..."))
