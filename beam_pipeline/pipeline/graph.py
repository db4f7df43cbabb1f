"""The whole build as one graph."""

import os
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import GoogleCloudOptions

from beam_pipeline.errors import UsageError
from beam_pipeline.filesystems import open_folder
from beam_pipeline.format import locks, names
from beam_pipeline.pipeline.blocks import Merge
from beam_pipeline.pipeline.bucketing import AssignShards, PlanBuckets
from beam_pipeline.pipeline.labelling import AssignLabels
from beam_pipeline.pipeline.listing import ListFiles
from beam_pipeline.pipeline.opening import OpenOutput
from beam_pipeline.pipeline.probing import ProbeHeaders
from beam_pipeline.pipeline.publishing import Publish
from beam_pipeline.pipeline.run import Run
from beam_pipeline.pipeline.splitting import AssignSplits
from beam_pipeline.pipeline.stage import Stage
from beam_pipeline.pipeline.summarizing import Summarize
from beam_pipeline.pipeline.writing import MeasurePixels, WriteShards
from beam_pipeline.request import Request, check_apart, settings_for


class Build(Stage):
    """Nothing in; out, the number of the current version.

    `temp_dir` is TF Transform's. It is None only when a caller that holds the output knows that there is a
    previous version, whose graph and constants stay.
    """

    def __init__(self, request: Request, temp_dir: str | None) -> None:
        super().__init__()
        self._request, self._temp_dir = request, temp_dir

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection:
        settings = self._request.settings
        run = begin | OpenOutput(self._request)
        rows, layout, row_count = run | ListFiles() | ProbeHeaders(run) | AssignLabels(run)
        if settings.compares_files:
            rows = rows | AssignSplits(run, row_count, settings)
        rows, frame = rows | PlanBuckets(run, settings)
        tasks, settled, plan = rows | AssignShards(run, frame, settings)
        if settings.encoding == "float16":
            transform = self._transform(tasks | MeasurePixels(run, plan), run, frame)
            written, shards = tasks | WriteShards(run, frame, plan, transform)
        else:
            written, shards = tasks | WriteShards(run, frame, plan)
            transform = self._transform(written, run, frame)
        summary, parts = (written, settled) | Merge() | Summarize(run, row_count)
        return summary | Publish(
            run=run, layout=layout, frame=frame, plan=plan, transform=transform, shards=shards, parts=parts
        )

    def _transform(self, rows: beam.PCollection, run: beam.PCollection, frame: beam.PCollection) -> beam.PCollection:
        if self._temp_dir is None:
            return run | "KeepTransform" >> beam.Map(lambda run: Run.stored_transform(run))
        from beam_pipeline.pipeline.analysis import AnalyzePixels  # TF Transform is slow to load

        return rows | AnalyzePixels(run, frame, self._request.settings, self._temp_dir)


class BuildDataset(Stage):
    """Builds or updates a dataset inside your own pipeline: `pipeline | BuildDataset("images", "out", fit="crop")`.

    Takes the keywords of `beam_pipeline.build` that do not choose a runner. The result is a PCollection
    with one element, the number of the version that is current once the build has ended.
    """

    def __init__(
        self,
        input: str | os.PathLike[str],
        output: str | os.PathLike[str],
        *,
        rebuild: bool = False,
        allow_removals: bool = False,
        break_lease: bool = False,
        transform_temp: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        source, target = open_folder(input), open_folder(output)
        check_apart(source, target)
        settings = settings_for(target, options, rebuild)
        self._request = Request(
            source, target, settings, rebuild, allow_removals, break_lease, label_given=options.get("label") is not None
        )
        self._transform_temp = transform_temp

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection:
        return begin | Build(
            self._request, shared_temp_dir(self._request, self._transform_temp, begin.pipeline.options)
        )


def shared_temp_dir(request: Request, chosen: str | None, options: Any) -> str:
    """A folder that TensorFlow can open from every worker."""
    base = chosen or options.view_as(GoogleCloudOptions).temp_location or request.output.url(names.WORK)
    if "://" in base and not base.startswith("gs://"):
        raise UsageError(
            f"TF Transform needs a temporary folder that TensorFlow can open, and it cannot open {base!r}. "
            "Add --transform-temp with a gs:// prefix, or a path that this machine and every worker share."
        )
    if base.startswith(request.output.url("")):  # TF Transform makes its folder as the graph is put together
        locks.mark(request.output)
    return f"{(base if '://' in base else os.path.abspath(base)).rstrip('/')}/transform-{request.launch[:8]}"
