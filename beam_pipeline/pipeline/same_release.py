"""Making every worker refuse a job of another release.

A graph holds its functions by name, so a worker would run whatever code it has under those names.
"""

from typing import Any

from apache_beam.pipeline import AppliedPTransform
from apache_beam.transforms.ptransform import PTransformWithSideInputs

from beam_pipeline import release
from beam_pipeline.errors import BuildError

# Read as the graph's modules load. A worker pool keeps running those after an upgrade has replaced their files.
RELEASE = release.identity()
REMEDY = (
    "Install the same release on both sides, restart the workers or rebuild their image, and make any stored template "
    "again. `beam-pipeline --version` shows a release."
)
_UNKNOWN = "an earlier one"
_MISMATCH = "Workers must have the job's release of beam-pipeline. The job has {job}, and a worker has {worker}. "


def guard_steps(step: AppliedPTransform) -> None:
    """Puts a `ReleaseCheck` into the function of a step, and of all steps inside it, TF Transform's among them."""
    if isinstance(step.transform, PTransformWithSideInputs):
        function = step.transform.fn
        # In first place, so that it is loaded before anything that another release may lack.
        function.__dict__ = {"release_check": ReleaseCheck()} | vars(function)
    for part in step.parts:
        guard_steps(part)


def check_job(job_release: str) -> None:
    """On a worker, for a job whose own release puts no check into its steps."""
    if job_release != RELEASE:
        raise BuildError(_MISMATCH.format(job=job_release or _UNKNOWN, worker=RELEASE) + REMEDY)


class ReleaseCheck:
    """Raises a BuildError when it is unpickled by another release, so before the step that holds it can run."""

    def __reduce__(self) -> tuple[Any, ...]:
        # Beam pickles a nested function with its code, so this runs on a worker that has no such module. It must use
        # none of this module's names but by importing them.
        def load(job_release: str, unknown: str, message: str) -> Any:
            import importlib.util

            from beam_pipeline.errors import BuildError

            name = "beam_pipeline.pipeline.same_release"
            module: Any = importlib.import_module(name) if importlib.util.find_spec(name) else None
            if (own := module.RELEASE if module else unknown) != job_release:
                raise BuildError(message.format(job=job_release, worker=own))
            return module.ReleaseCheck()  # a runner may load the graph and store it again

        return load, (RELEASE, _UNKNOWN, _MISMATCH + REMEDY)
