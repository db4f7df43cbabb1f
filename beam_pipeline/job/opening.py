"""The first stage: take the output, and find the previous version as it is when the job runs."""

import uuid

import apache_beam as beam

from beam_pipeline.errors import BeamPipelineError
from beam_pipeline.job.run import Run
from beam_pipeline.job.stage import Stage
from beam_pipeline.request import Request, check_input
from beam_pipeline.settings import check_unchanged
from beam_pipeline.store import versions
from beam_pipeline.store.locks import Lease
from beam_pipeline.store.verify import damaged_shards


class OpenOutput(Stage):
    """Nothing in; one Run out."""

    def __init__(self, request: Request) -> None:
        super().__init__()
        self._request = request

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection:
        launch = self._request.launch
        return (
            begin
            | beam.Impulse()
            # A template runs many times, so the name is drawn here. The shuffle fixes it for any retry of Open.
            | "Name" >> beam.Map(lambda _: f"{launch}-{uuid.uuid4().hex[:8]}")
            | "FixName" >> beam.Reshuffle()
            | "Open" >> beam.Map(_open, self._request)
        )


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
    if latest is None or request.rebuild:
        return Run(request, name, latest, frozenset())
    check_unchanged(request.settings, latest.settings)
    return Run(request, name, latest, damaged_shards(request.output, latest))
