"""The whole job. docs/development.md draws it."""

from typing import NamedTuple

from beam_pipeline.pipeline.elements import Labelled, OldShards, Placed
from beam_pipeline.pipeline.flow import Many, One, stage
from beam_pipeline.pipeline.request import Request
from beam_pipeline.pipeline.run import Run
from beam_pipeline.pipeline.sizes import Partitions
from beam_pipeline.pipeline.stages.analyze_pixels import Analysis, AnalyzePixels
from beam_pipeline.pipeline.stages.assign_labels import AssignLabels
from beam_pipeline.pipeline.stages.assign_shards import AssignShards
from beam_pipeline.pipeline.stages.assign_splits import AssignSplits
from beam_pipeline.pipeline.stages.find_duplicates import FindDuplicates
from beam_pipeline.pipeline.stages.find_look_alikes import FindLookAlikes
from beam_pipeline.pipeline.stages.join_annotations import JoinAnnotations
from beam_pipeline.pipeline.stages.join_labels import JoinLabels
from beam_pipeline.pipeline.stages.keep_new_images import KeepNewImages
from beam_pipeline.pipeline.stages.keep_the_rest import KeepTheRest
from beam_pipeline.pipeline.stages.list_files import ListFiles
from beam_pipeline.pipeline.stages.list_members import ListMembers
from beam_pipeline.pipeline.stages.measure_pixels import MeasurePixels
from beam_pipeline.pipeline.stages.open_output import OpenOutput
from beam_pipeline.pipeline.stages.plan_buckets import PlanBuckets
from beam_pipeline.pipeline.stages.publish import Publish
from beam_pipeline.pipeline.stages.read_headers import ReadHeaders
from beam_pipeline.pipeline.stages.read_previous import ReadPreviousVersion
from beam_pipeline.pipeline.stages.summarize import Summarize
from beam_pipeline.pipeline.stages.write_shards import WriteShards
from beam_pipeline.planning.dataset import DatasetPlan


class Planned(NamedTuple):
    new: Many[Placed]  # the images that need a record, less any that turned out to be duplicates or to be gone
    rest: Many[Labelled]  # every other sample. These are counted but not moved
    labelled: Many[Labelled]  # both of those, before --split gave them a split
    old_shards: Many[OldShards]
    dataset: One[DatasetPlan]
    partitions: One[Partitions]


@stage
def Build(name: One[str], request: Request, analysis: Analysis | None) -> One[int]:
    """Takes the name of this execution. Returns the number of the version that is current afterwards."""
    run = name | OpenOutput(request)
    new, rest, labelled, old_shards, dataset, partitions = plan(run, request)
    tasks, kept_shards, shard_plan = (new, labelled, old_shards) | AssignShards(run, dataset, request)
    if request.settings.encoding == "float16":  # its records are normalized, so the analysis comes first
        graph = tasks | MeasurePixels(run, dataset, shard_plan) | AnalyzePixels(run, dataset, analysis)
        written, new_shards = tasks | WriteShards(run, dataset, shard_plan, graph)
    else:
        written, new_shards = tasks | WriteShards(run, dataset, shard_plan)
        graph = written | AnalyzePixels(run, dataset, analysis)
    summary, parts = (written, kept_shards, new, rest) | Summarize(run, partitions, "group" in request.settings.roles)
    return summary | Publish(run, dataset, graph, kept_shards, new_shards, parts)


def plan(run: One[Run], request: Request) -> Planned:
    """The stages that write nothing. The `plan` command runs only these."""
    settings, tables, annotations = request.settings, None, None
    listed = run | ListFiles()
    members, partitions, archives, unpacked = listed | ListMembers(run)
    previous, old_shards = run | ReadPreviousVersion()
    inspected = (listed, members, previous) | ReadHeaders(run, partitions)
    if settings.table or settings.captions:
        inspected, tables = inspected | JoinLabels(run, unpacked, partitions, settings)
    if settings.is_annotated:
        inspected, annotations = inspected | JoinAnnotations(run, unpacked, partitions, settings)
    keeps_groups = bool(settings.split) and "group" in settings.roles
    labelled, layout = inspected | AssignLabels(
        run, archives, tables, partitions if keeps_groups else None, annotations
    )
    if settings.look_alikes != "ignore":
        labelled = labelled | FindLookAlikes(run, layout, partitions, settings)
    rest = labelled | KeepTheRest()
    if settings.compares_files and not settings.splits_look_alikes:
        new = labelled | FindDuplicates(run, partitions, request.sizes)
    else:
        new = labelled | KeepNewImages()
    if settings.split:
        regroups = keeps_groups and not settings.splits_look_alikes
        new = (new, rest) | AssignSplits(run, partitions, settings.split, regroups, layout if annotations else None)
    new, dataset = (new, rest) | PlanBuckets(run, layout, settings)
    return Planned(new, rest, labelled, old_shards, dataset, partitions)
