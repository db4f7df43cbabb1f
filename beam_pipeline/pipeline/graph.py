"""The whole build as one graph. docs/development.md draws it."""

import dataclasses
import os
from functools import partial
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import GoogleCloudOptions, PipelineOptions, WorkerOptions

from beam_pipeline import process
from beam_pipeline.errors import UsageError
from beam_pipeline.filesystems import open_folder
from beam_pipeline.format import locks, names
from beam_pipeline.pipeline import crew, dataflow, flags, same_release, side_analysis
from beam_pipeline.pipeline.elements import Finished, Many, One
from beam_pipeline.pipeline.listing import ListFiles
from beam_pipeline.pipeline.measuring import MeasurePixels
from beam_pipeline.pipeline.opening import OpenOutput
from beam_pipeline.pipeline.options import BeamClients
from beam_pipeline.pipeline.preparing import prepare
from beam_pipeline.pipeline.previous import ReadPreviousVersion
from beam_pipeline.pipeline.publishing import Publish
from beam_pipeline.pipeline.request import Location, Request
from beam_pipeline.pipeline.run import Run
from beam_pipeline.pipeline.sharding import AssignShards
from beam_pipeline.pipeline.summarizing import Summarize
from beam_pipeline.pipeline.transforms import BEAM, stage
from beam_pipeline.pipeline.writing import WriteShards
from beam_pipeline.planning.dataset import DatasetPlan
from beam_pipeline.planning.statistics import ExportedGraph
from beam_pipeline.settings import Settings, check_options


@stage
def Build(begin: beam.pvalue.PBegin, request: Request, temp_dir: str | None) -> One[int]:
    """Returns the number of the current version.

    `temp_dir` is TF Transform's. It is None only when a caller that holds the output knows that there is a
    previous version, whose graph and constants stay.
    """
    request = _for_workers(request, begin.pipeline)
    run = begin | OpenOutput(request)
    listed = run | ListFiles()
    previous, old_shards = run | ReadPreviousVersion()
    # ReadHeaders, JoinLabels, JoinAnnotations, AssignLabels, FindDuplicates, AssignSplits and PlanBuckets:
    new, rest, dataset, partitions = prepare(listed, previous, run, request, BEAM)
    tasks, kept_shards, plan = (new, rest, old_shards) | AssignShards(run, dataset, request)
    if request.settings.encoding == "float16":  # its records are normalized, so the analysis comes first
        graph = _analyze(tasks | MeasurePixels(run, plan), run, dataset, request.settings, temp_dir)
        written, new_shards = tasks | WriteShards(run, dataset, plan, graph)
    else:
        written, new_shards = tasks | WriteShards(run, dataset, plan)
        graph = _analyze(written, run, dataset, request.settings, temp_dir)
    summary, parts = (written, kept_shards, new, rest) | Summarize(run, partitions, "group" in request.settings.roles)
    version = summary | Publish(run, dataset, graph, kept_shards, new_shards, parts)
    if not request.is_local:
        same_release.guard_steps(begin.pipeline.transforms_stack[-1])  # this stage, and none of a user's own
    return version


def _analyze(
    samples: Many[Finished], run: One[Run], dataset: One[DatasetPlan], settings: Settings, temp_dir: str | None
) -> Any:
    if temp_dir is None:
        return run | "KeepExportedGraph" >> beam.Map(lambda run: run.latest_graph).with_output_types(ExportedGraph)
    if (local := crew.current()) and local.analysis:
        return samples | side_analysis.AnalyzePixels(run, dataset)
    with process.interrupt_deferred():
        from beam_pipeline.pipeline.analysis import AnalyzePixels  # TF Transform is slow to load

    return samples | AnalyzePixels(run, dataset, settings, temp_dir)


def _for_workers(request: Request, pipeline: beam.Pipeline) -> Request:
    """The request travels in the graph. Dataflow's workers have an account of their own, and impersonate none."""
    clients = BeamClients.of(pipeline.options, impersonate="Dataflow" not in type(pipeline.runner).__name__)
    source, output = (open_folder(folder.root, clients) for folder in (request.input, request.output))
    for_labels = clients if request.label_stores else None  # whoever unpickles them loads Beam
    return dataclasses.replace(request, input=source, output=output, clients=for_labels, beam_args=())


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
        self._request = partial(Request.of, source, target, options, transform_temp=transform_temp, **fields)
        if "://" not in os.fspath(output):  # an object store can be checked only once the pipeline's options are known
            self._request(clients=None)

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection[int]:
        check_runner(begin.pipeline)
        options = begin.pipeline.options
        request = self._request(clients=BeamClients.of(options))
        return begin | Build(request, shared_temp_dir(request, options))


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
