"""Getting back the error that one of our steps raised, from what a Beam runner makes of it."""

import contextlib
import re
from collections.abc import Iterator

from beam_pipeline import errors
from beam_pipeline.errors import BeamPipelineError

_STEP = " [while running"


@contextlib.contextmanager
def our_errors() -> Iterator[None]:
    """Runners append a step's name to an error, or pass on only its traceback as text."""
    try:
        yield
    except BeamPipelineError as error:
        raise type(error)(str(error).partition(_STEP)[0]) from error
    except Exception as error:
        if isinstance(error.__context__, KeyboardInterrupt):
            raise KeyboardInterrupt from error
        if ours := raised_by_us(as_lines(str(error))):
            raise ours from error
        raise


def as_lines(report: str) -> str:
    """A report that came as one line, inside JSON or a protobuf, has its line ends escaped."""
    return report if "\n" in report.strip() else report.replace("\\n", "\n").replace("\\t", "\t").replace('\\"', '"')


def raised_by_us(report: str) -> BeamPipelineError | None:
    pattern = rf"beam_pipeline\.(?:errors|filesystems\.folder)\.(\w+): (.*?)(?:{re.escape(_STEP)}|\n\n|\n\t|\Z)"
    if not (found := re.findall(pattern, report, re.DOTALL)):
        return None
    name, message = found[-1]
    kind: type[BeamPipelineError] = getattr(errors, name, errors.StorageError)  # Missing is a StorageError
    return kind(message.strip())
