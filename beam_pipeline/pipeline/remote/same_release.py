"""Making every worker refuse a job of another release.

A graph holds its functions by name, so a worker would run whatever code it has under those names.
"""

from typing import Any

import apache_beam as beam
from apache_beam.pipeline import AppliedPTransform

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
    """Puts a `ReleaseCheck` into the DoFn of a step, and of all steps inside it, TF Transform's among them."""
    if isinstance(step.transform, beam.ParDo):
        do_fn = step.transform.fn
        # In first place, so that it is loaded before anything that another release may lack.
        do_fn.__dict__ = {"release_check": ReleaseCheck(do_fn)} | vars(do_fn)
    for part in step.parts:
        guard_steps(part)


class ReleaseCheck:
    """When another release unpickles it, it turns its DoFn into one that only raises a BuildError.

    Raising any sooner, even in `start_bundle`, would not do. A worker opens its data channel only after that, and Flink
    would wait three minutes for it and then report only the timeout.
    """

    def __init__(self, do_fn: beam.DoFn) -> None:
        self._do_fn = do_fn

    def __reduce__(self) -> tuple[Any, ...]:
        # Beam pickles a nested function with its code, so this runs on a worker of any release. Until the releases
        # are known to match, it may use only modules that every release has.
        def load(do_fn: Any, job: str, unknown: str, template: str) -> Any:
            import importlib.util
            import logging

            name = "beam_pipeline.release"  # no release may move it
            if (own := importlib.import_module(name).identity() if importlib.util.find_spec(name) else unknown) == job:
                from beam_pipeline.pipeline.remote.same_release import ReleaseCheck

                return ReleaseCheck(do_fn)  # a runner may load the graph and store it again
            message = template.format(job=job, worker=own)
            logging.getLogger(name).error(message)  # in case the rest of the step fails to load

            def refuse(*args: Any, **named: Any) -> None:
                raise BuildError(message)

            class Refusing(beam.DoFn):
                process = finish_bundle = property(lambda _: refuse)  # outranks the `process` that a Map has set

            do_fn.__class__ = Refusing
            return None

        return load, (self._do_fn, RELEASE, _UNKNOWN, _MISMATCH + REMEDY)
