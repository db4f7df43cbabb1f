"""One build from start to end: the checks, the lock, the runner and the result."""

import contextlib
import dataclasses
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from beam_pipeline import machine, process, progress
from beam_pipeline.errors import BuildError, UsageError
from beam_pipeline.filesystems.local import LocalFolder
from beam_pipeline.filesystems.objects import Clients
from beam_pipeline.format import last_check, locks, versions
from beam_pipeline.format.manifest import Manifest
from beam_pipeline.format.samples import ListingHashes, listing_digest
from beam_pipeline.format.verify import damaged_shards
from beam_pipeline.options.resolving import check_options
from beam_pipeline.pipeline import flags
from beam_pipeline.pipeline.request import Location, Request, settings_for
from beam_pipeline.sources.archives.label_names import outside_archives
from beam_pipeline.sources.inputs import listing


@dataclass(frozen=True)
class BuildResult:
    version: int | None  # the current one; None if the job was submitted and not waited for
    published: bool  # false if nothing had changed


def build(
    input: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    rebuild: bool = False,
    allow_removals: bool = False,
    break_lease: bool = False,
    workers: int | None = None,
    beam_args: Sequence[str] = (),
    wait: bool = True,
    transform_temp: str | None = None,
    **options: Any,
) -> BuildResult:
    """Builds a dataset or brings it up to date, as `beam-pipeline build` does.

    `options` are that command's, with underscores: `build("images", "out", fit="crop", split="train=0.8,val=0.2")`.
    Raises a `BeamPipelineError` if nothing could be published.
    """
    switches = {"rebuild": rebuild, "allow_removals": allow_removals, "break_lease": break_lease, "wait": wait}
    with process.left_as_found():
        request = make_request(input, output, options, beam_args, workers, transform_temp=transform_temp, **switches)
        outcome = carry_out(request, progress.Progress())
    return BuildResult(outcome.manifest.version if outcome.manifest else None, outcome.published)


class Outcome(NamedTuple):
    manifest: Manifest | None
    published: bool = False
    restored: int = 0  # shards


def make_request(
    input: Location,
    output: Location,
    options: Mapping[str, Any],
    beam_args: Sequence[str] = (),
    workers: int | None = None,
    **fields: Any,
) -> Request:
    """`fields` are those of `Request`."""
    check_options(options)
    is_local = flags.check(beam_args)
    fields |= _parallelism(workers, is_local)
    clients = _beam_clients(beam_args) if "://" in f"{input}{output}" else None
    return Request.of(input, output, options, clients, beam_args=beam_args, is_local=is_local, **fields)


def carry_out(request: Request, listener: progress.Progress) -> Outcome:
    output = request.output
    if request.is_local:  # a remote job's input may be out of this machine's sight, or appear later
        listing.check_input(request.input)

    with contextlib.ExitStack() as stack:
        if request.is_local and isinstance(output, LocalFolder):
            stack.enter_context(locks.os_lock(output, request.break_lease))
            versions.point_at_newest(output)
            settings = settings_for(output, request.options, request.rebuild)  # another run may just have published
            request = dataclasses.replace(request, settings=settings, locked=True)
        before = versions.newest(output)
        previous = None if request.rebuild else before
        damaged = damaged_shards(output, previous) if previous else frozenset()
        if request.locked and previous and not damaged and _is_current(request, previous):
            with versions.clearing_work(output):
                return Outcome(previous)

        listener.advance("Starting")
        if request.is_local:
            if request.label_stores:
                request = dataclasses.replace(request, clients=_beam_clients(request.beam_args))
            else:
                request.check_label_files()  # a wrong name is refused before Beam has loaded
            from beam_pipeline.pipeline import local

            if not request.locked:
                stack.enter_context(locks.Lease(output, request.launch).released_on(BaseException))
            local.run_graph(request, listener, is_first=previous is None)
        else:
            with process.interrupt_deferred():
                from beam_pipeline.pipeline.remote.submit import submit

            if not submit(request, listener):
                return Outcome(None)
        after = versions.load(output)
        return Outcome(after, before is None or after.version != before.version, len(damaged))


def _beam_clients(beam_args: Sequence[str]) -> Clients:
    """For a build that uses an object store. Every process that is given Beam's loads Beam, which takes seconds."""
    if not beam_args:
        return Clients()
    with process.interrupt_deferred():
        from beam_pipeline.pipeline.beam_options import BeamClients, beam_options

    return BeamClients.of(beam_options(beam_args))


def _parallelism(workers: int | None, is_local: bool) -> dict[str, int | None]:
    if workers is not None and (not isinstance(workers, int) or not 1 <= workers <= 1024):
        raise UsageError(f"--workers must be a whole number from 1 to 1024; found {workers!r}.")
    if workers is None and is_local:
        cores = machine.cores()
        return {"cores": cores, "threads": cores + 1}  # one is usually waiting for the disk or the interpreter
    return {"cores": workers or 1, "threads": workers}


def _is_current(request: Request, previous: Manifest) -> bool:
    """The graph would find the same, but only after Beam and TensorFlow have loaded."""
    if request.settings != previous.settings or not isinstance(request.input, LocalFolder) or request.label_stores:
        return False
    if not (checked := last_check.load(request.output, previous)):
        return False
    samples = listing.walk(request.input, listing.start(request.input, request.settings))
    plain, labels = request.without_archived_labels(), [ListingHashes.of(outside_archives(request.settings, None))]
    try:
        labels += [*(it.hashes for it in plain.find_tables()), *(it.hashes() for it in plain.find_annotations())]
    except BuildError:
        if previous.archives:  # a data.yaml, say, may lead to images that only an archive has
            return False
        raise
    found = sum(labels, ListingHashes.of(sample.source for sample in samples))
    return (listing_digest(found.stamps), listing_digest(found.change_times)) == (
        previous.listing,
        checked.change_times,
    )
