"""The first stage: take the output, and find the newest version as it is when the job runs."""

import dataclasses

from beam_pipeline.errors import BeamPipelineError
from beam_pipeline.format import upgrade, versions
from beam_pipeline.format.locks import Lease
from beam_pipeline.options.resolving import check_unchanged
from beam_pipeline.pipeline import flow
from beam_pipeline.pipeline.flow import One, stage
from beam_pipeline.pipeline.request import Request
from beam_pipeline.pipeline.run import Run
from beam_pipeline.planning.statistics import ExportedGraph, Moments
from beam_pipeline.sources.inputs.listing import check_input


@stage
def OpenOutput(name: One[str], request: Request) -> One[Run]:
    """Takes the name of this execution. The name holds the lease, so executions that share one share the output."""
    return name | "Open" >> flow.Map(_open, request)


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
    if not (latest := versions.newest(request.output)):
        return Run(request, name)
    if latest.run == name:  # restarted after its own commit: a rebuild has been done
        request = dataclasses.replace(request, rebuild=False)
    if not request.rebuild:
        upgrade.check_updatable(latest, request.output.root)
        check_unchanged(request.settings, latest.settings, latest.decided.as_options)
    digests = {path: digest for path, digest in latest.digests.items() if path.startswith(latest.transform + "/")}
    graph = ExportedGraph(latest.transform, Moments(latest.mean, latest.std), digests)
    return Run(request, name, latest.overview(), graph)
