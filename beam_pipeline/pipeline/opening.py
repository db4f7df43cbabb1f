"""The first stage: take the output, and find the newest version as it is when the job runs."""

import dataclasses
import uuid

import apache_beam as beam
from apache_beam.metrics import Metrics
from apache_beam.runners.portability.portable_runner import PortableRunner

from beam_pipeline.errors import BeamPipelineError
from beam_pipeline.format import versions
from beam_pipeline.format.locks import Lease
from beam_pipeline.pipeline import crew, same_release
from beam_pipeline.pipeline.elements import One
from beam_pipeline.pipeline.options import is_template
from beam_pipeline.pipeline.request import Request
from beam_pipeline.pipeline.run import Run
from beam_pipeline.pipeline.transforms import stage
from beam_pipeline.planning.statistics import ExportedGraph, Moments
from beam_pipeline.settings import check_unchanged
from beam_pipeline.sources.listing import check_input


@stage
def OpenOutput(begin: beam.pvalue.PBegin, request: Request) -> One[Run]:
    """The Run's name holds the lease, so executions that share a name share the output."""
    launch, pipeline = request.launch, begin.pipeline
    if isinstance(pipeline.runner, PortableRunner) and not is_template(pipeline.options):
        # After a failure, Flink and Spark run the graph again from its start, and must arrive at the same name.
        name = begin | beam.Impulse() | "Name" >> beam.Map(lambda _: launch).with_output_types(str)
    else:
        # A stored graph runs many times, so each execution draws a name. On Dataflow, a shuffle fixes it.
        draw = beam.Map(lambda _: f"{launch}-{uuid.uuid4().hex[:8]}").with_output_types(str)
        name = begin | beam.Impulse() | "Name" >> draw | "FixName" >> beam.Reshuffle()
    return name | "Open" >> beam.Map(_open, dataclasses.replace(request, release=same_release.RELEASE))


def _open(name: str, request: Request) -> Run:
    same_release.check_job(request.release)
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
    counter = None if crew.current() else _add_to_counter  # nobody can read a local run's, and its clerks have no Beam
    if not (latest := versions.newest(request.output)):
        return Run(request, name, add_to_counter=counter)
    if latest.run == name:  # restarted after its own commit: a rebuild has been done
        request = dataclasses.replace(request, rebuild=False)
    if not request.rebuild:
        check_unchanged(request.settings, latest.settings)
    digests = {path: digest for path, digest in latest.digests.items() if path.startswith(latest.transform + "/")}
    graph = ExportedGraph(latest.transform, Moments(latest.mean, latest.std), digests)
    return Run(request, name, latest.overview(), graph, counter)


def _add_to_counter(name: str, amount: int) -> None:
    Metrics.counter("beam_pipeline", name).inc(amount)
