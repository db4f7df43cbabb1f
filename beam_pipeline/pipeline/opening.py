"""The first stage: take the output, and find the previous version as it is when the job runs."""

import dataclasses
import uuid

import apache_beam as beam
from apache_beam.runners.portability.portable_runner import PortableRunner

from beam_pipeline.errors import BeamPipelineError
from beam_pipeline.format import versions
from beam_pipeline.format.locks import Lease
from beam_pipeline.format.verify import damaged_shards
from beam_pipeline.pipeline.options import is_template
from beam_pipeline.pipeline.run import Run
from beam_pipeline.pipeline.stage import Stage
from beam_pipeline.request import Request, check_input
from beam_pipeline.settings import check_unchanged


class OpenOutput(Stage):
    """Nothing in; one Run out. Its name holds the lease, so executions that share a name share the output."""

    def __init__(self, request: Request) -> None:
        super().__init__()
        self._request = request

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection:
        launch, pipeline = self._request.launch, begin.pipeline
        if isinstance(pipeline.runner, PortableRunner) and not is_template(pipeline.options):
            # After a failure, Flink and Spark run the graph again from its start, and must arrive at the same name.
            name = begin | beam.Impulse() | "Name" >> beam.Map(lambda _: launch)
        else:
            # A stored graph runs many times, so each execution draws a name. On Dataflow, a shuffle fixes it.
            drawn = begin | beam.Impulse() | "Name" >> beam.Map(lambda _: f"{launch}-{uuid.uuid4().hex[:8]}")
            name = drawn | "FixName" >> beam.Reshuffle()
        return name | "Open" >> beam.Map(_open, self._request)


def _open(name: str, request: Request) -> Run:
    check_input(request.input)
    versions.check_ours(request.output)
    if request.locked:
        return _read(name, request)
    lease = Lease(request.output, name)
    lease.acquire(request.break_lease)
    with lease.released_on(BeamPipelineError):
        return _read(name, request)


def _read(name: str, request: Request) -> Run:
    versions.point_at_newest(request.output)
    latest = versions.newest(request.output)
    if latest and latest.run == name:  # restarted after its own commit: a rebuild has been done
        request = dataclasses.replace(request, rebuild=False)
    if latest is None or request.rebuild:
        return Run(request, name, latest, frozenset())
    check_unchanged(request.settings, latest.settings)
    return Run(request, name, latest, damaged_shards(request.output, latest))
