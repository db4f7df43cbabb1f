"""The job as a graph that travels to workers: for a cluster, or inside a user's own pipeline."""

import dataclasses
import functools
import os
import uuid
from typing import Any

import apache_beam as beam
from apache_beam.metrics import Metrics
from apache_beam.options.pipeline_options import GoogleCloudOptions, PipelineOptions, WorkerOptions
from apache_beam.runners.portability.portable_runner import PortableRunner

from beam_pipeline import process
from beam_pipeline.errors import UsageError
from beam_pipeline.filesystems import open_folder
from beam_pipeline.format import locks, names
from beam_pipeline.options.resolving import check_options
from beam_pipeline.pipeline import flags
from beam_pipeline.pipeline.beam_options import BeamClients, is_template
from beam_pipeline.pipeline.flow import One
from beam_pipeline.pipeline.flow.on_beam import OnBeam
from beam_pipeline.pipeline.graph import Build
from beam_pipeline.pipeline.remote import dataflow, same_release
from beam_pipeline.pipeline.request import Location, Request


class BuildDataset(beam.PTransform):
    """Builds or updates a dataset inside your own pipeline: `pipeline | BuildDataset("images", "out", fit="crop")`.

    Takes the keywords of `beam_pipeline.build` that do not choose a runner. The result is a PCollection
    with one element, the number of the version that is current once the build has ended.
    """

    def __init__(
        self,
        input: Location,
        output: Location,
        *,
        rebuild: bool = False,
        allow_removals: bool = False,
        break_lease: bool = False,
        transform_temp: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        check_options(options)
        fields: dict[str, Any] = {"rebuild": rebuild, "allow_removals": allow_removals, "break_lease": break_lease}
        source, target = open_folder(input).root, open_folder(output).root
        self._request = functools.partial(Request.of, source, target, options, transform_temp=transform_temp, **fields)
        if "://" not in os.fspath(output):  # an object store can be checked only once the pipeline's options are known
            self._request(clients=None)

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection[int]:
        check_runner(begin.pipeline)
        options = begin.pipeline.options
        request = self._request(clients=BeamClients.of(options))
        return add_job(begin.pipeline, request, shared_temp_dir(request, options))


def add_job(pipeline: beam.Pipeline, request: Request, temp_dir: str) -> beam.PCollection[int]:
    """`temp_dir` is TF Transform's. The graph always has the analysis, since it may run later as a first build."""
    with process.interrupt_deferred():
        from beam_pipeline.pipeline.analysis.on_beam import AnalyzeWithTransform  # TF Transform is slow to load

    analysis = functools.partial(AnalyzeWithTransform, settings=request.settings, temp_dir=temp_dir)
    name = One[str](OnBeam(pipeline), _execution_name(pipeline, request.launch))
    version = name | Build(_for_workers(request, pipeline), analysis)
    same_release.guard_steps(pipeline.transforms_stack[-1])  # the job's steps, and none of a user's own
    return version.data


def _execution_name(pipeline: beam.Pipeline, launch: str) -> beam.PCollection[str]:
    """The shuffle fixes a drawn name on Dataflow.

    It also keeps the first stage free of this package's classes, so a worker of any release can load it and refuse.
    """
    if isinstance(pipeline.runner, PortableRunner) and not is_template(pipeline.options):
        # After a failure, Flink and Spark run the graph again from its start, and must arrive at the same name.
        name = beam.Map(lambda _: launch)
    else:  # a stored graph runs many times, so each execution draws a name
        name = beam.Map(lambda _: f"{launch}-{uuid.uuid4().hex[:8]}")
    return pipeline | beam.Impulse() | "Name" >> name.with_output_types(str) | "FixName" >> beam.Reshuffle()


def _for_workers(request: Request, pipeline: beam.Pipeline) -> Request:
    """The request travels in the graph. Dataflow's workers have an account of their own, and impersonate none."""
    clients = BeamClients.of(pipeline.options, impersonate="Dataflow" not in type(pipeline.runner).__name__)
    source, output = (open_folder(folder.root, clients) for folder in (request.input, request.output))
    return dataclasses.replace(
        request, input=source, output=output, clients=clients, beam_args=(), add_to_counter=_add_to_counter
    )


def _add_to_counter(name: str, amount: int) -> None:
    Metrics.counter("beam_pipeline", name).inc(amount)


def check_runner(pipeline: beam.Pipeline) -> None:
    """Refuses options that the pipeline's runner must not be given. Call it before anything is written."""
    runner = pipeline.runner
    if type(runner).__name__ == "InteractiveRunner":  # a notebook's, which hands the job to another
        runner = runner._underlying_runner
    options = pipeline.options.get_all_options(drop_default=True, retain_unknown_options=True)
    flags.check_secrets(type(runner).__name__, options)
    image = pipeline.options.view_as(WorkerOptions).sdk_container_image
    if image and "Dataflow" in type(runner).__name__:
        dataflow.check_image_python(image)


def shared_temp_dir(request: Request, options: PipelineOptions) -> str:
    """A folder that TensorFlow can open from every worker."""
    base = request.transform_temp or options.view_as(GoogleCloudOptions).temp_location or request.output.url(names.WORK)
    if "://" in base and not base.startswith("gs://"):
        raise UsageError(
            f"TF Transform needs a temporary folder that TensorFlow can open, and it cannot open {base!r}. "
            "Add --transform-temp with a gs:// prefix, or a path that this machine and every worker share."
        )
    if base.startswith(request.output.url("")):  # TF Transform makes its folder as the graph is put together
        locks.mark(request.output)
    return f"{(base if '://' in base else os.path.abspath(base)).rstrip('/')}/transform-{request.launch[:8]}"
