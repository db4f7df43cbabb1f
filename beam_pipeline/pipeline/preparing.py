"""The stages from a listing to placed images. `build` runs them on Beam and `plan` in memory, both from here."""

from typing import NamedTuple

from beam_pipeline.pipeline.annotating import JoinAnnotations
from beam_pipeline.pipeline.buckets import PlanBuckets
from beam_pipeline.pipeline.duplicates import FindDuplicates
from beam_pipeline.pipeline.elements import Labelled, Listed, Many, One, Placed
from beam_pipeline.pipeline.flow import Flow, Partitions
from beam_pipeline.pipeline.headers import ReadHeaders
from beam_pipeline.pipeline.joining import JoinLabels
from beam_pipeline.pipeline.labels import AssignLabels
from beam_pipeline.pipeline.request import Request
from beam_pipeline.pipeline.run import Run
from beam_pipeline.pipeline.splits import AssignSplits
from beam_pipeline.planning.dataset import DatasetPlan


class Prepared(NamedTuple):
    new: Many[Placed]  # the images that need a record, less any that turned out to be duplicates or to be gone
    rest: Many[Labelled]  # every other sample. From AssignLabels on, these are counted but not moved
    dataset: One[DatasetPlan]
    partitions: One[Partitions]


def prepare(listed: Many[Listed], previous: Many[Listed], run: One[Run], request: Request, flow: Flow) -> Prepared:
    inspected, partitions = (listed, previous) | flow.Stage(ReadHeaders, run)
    settings, tables, annotations = request.settings, None, None
    if settings.table or settings.captions:
        inspected, tables = inspected | flow.Stage(JoinLabels, run, partitions, settings)
    if settings.is_annotated:
        inspected, annotations = inspected | flow.Stage(JoinAnnotations, run, partitions, settings)
    keeps_groups = bool(settings.split) and "group" in settings.roles
    by_groups = partitions if keeps_groups else None
    new, rest, layout = inspected | flow.Stage(AssignLabels, run, tables, by_groups, annotations)
    if settings.compares_files:
        new = (new, rest) | flow.Stage(FindDuplicates, run, partitions, request.sizes)
    if settings.split:
        new = (new, rest) | flow.Stage(AssignSplits, partitions, settings.split, keeps_groups)
    new, dataset = (new, rest) | flow.Stage(PlanBuckets, run, layout, settings)
    return Prepared(new, rest, dataset, partitions)
