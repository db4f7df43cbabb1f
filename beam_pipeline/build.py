"""One build from start to end: the checks, the lock, the runner and the result."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from beam_pipeline import process, progress
from beam_pipeline.errors import UsageError
from beam_pipeline.filesystems import open_folder
from beam_pipeline.filesystems.local import LocalFolder
from beam_pipeline.format import locks, versions
from beam_pipeline.format.manifest import Manifest
from beam_pipeline.format.rows import listing_digest, listing_hash
from beam_pipeline.format.verify import damaged_shards
from beam_pipeline.pipeline import flags
from beam_pipeline.request import Request, check_apart, check_input, settings_for
from beam_pipeline.settings import check_options
from beam_pipeline.sources import listing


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
    order = Order(
        input, output, options, rebuild, allow_removals, break_lease, workers, beam_args, wait, transform_temp
    )
    with process.left_as_found():
        outcome = carry_out(order, progress.Progress())
    return BuildResult(outcome.manifest.version if outcome.manifest else None, outcome.published)


@dataclass(frozen=True)
class Order:
    input: str | os.PathLike[str]
    output: str | os.PathLike[str]
    options: Mapping[str, Any] = field(default_factory=dict)
    rebuild: bool = False
    allow_removals: bool = False
    break_lease: bool = False
    workers: int | None = None
    beam_args: Sequence[str] = ()
    wait: bool = True
    transform_temp: str | None = None


class Outcome(NamedTuple):
    manifest: Manifest | None
    published: bool = False
    restored: int = 0  # shards


def carry_out(order: Order, listener: progress.Progress) -> Outcome:
    check_options(order.options)
    runner = flags.check(order.beam_args)
    threads = _threads(order.workers if order.workers is not None else runner.workers, runner.is_local)
    clients = None
    if "://" in f"{order.input}{order.output}":
        from beam_pipeline.pipeline.options import BeamClients, beam_options

        clients = BeamClients.of(beam_options(order.beam_args))
    source, output = open_folder(order.input, clients), open_folder(order.output, clients)
    check_apart(source, output)
    settings_for(output, order.options, order.rebuild)  # refuses before the lock can leave a trace
    if runner.is_local:  # a remote job's input may be out of this machine's sight, or appear later
        check_input(source)

    with contextlib.ExitStack() as stack:
        locked = runner.is_local and isinstance(output, LocalFolder)
        if runner.is_local and isinstance(output, LocalFolder):
            stack.enter_context(locks.os_lock(output, order.break_lease))
            versions.point_at_newest(output)
        settings, before = settings_for(output, order.options, order.rebuild), versions.newest(output)
        label_given = order.options.get("label") is not None
        request = Request(
            source,
            output,
            settings,
            order.rebuild,
            order.allow_removals,
            order.break_lease,
            threads,
            locked,
            label_given,
        )
        previous = None if order.rebuild else before
        damaged = damaged_shards(output, previous) if previous else frozenset()
        if locked and previous and not damaged and _is_current(request, previous):
            with versions.clearing_work(output):
                return Outcome(previous)

        listener.advance("Starting")
        if runner.is_local:
            from beam_pipeline.pipeline.runners import run_locally

            if not locked:
                stack.enter_context(locks.Lease(output, request.launch).released_on(BaseException))
            stack.enter_context(progress.listening(request.launch, listener))
            run_locally(request, order.beam_args, analyze=previous is None)
        else:
            from beam_pipeline.pipeline.remote import submit

            if not submit(request, order.beam_args, order.transform_temp, order.wait):
                return Outcome(None)
        after = versions.load(output)
        return Outcome(after, before is None or after.version != before.version, len(damaged))


def _threads(workers: int | None, is_local: bool) -> int | None:
    if workers is not None and (not isinstance(workers, int) or not 1 <= workers <= 1024):
        raise UsageError(f"--workers must be a whole number from 1 to 1024; found {workers!r}.")
    if workers is None and is_local:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        return cores + 1  # one is usually waiting for the disk or the interpreter
    return workers


def _is_current(request: Request, previous: Manifest) -> bool:
    """The graph would find the same, but only after Beam and TensorFlow have loaded."""
    if request.settings != previous.settings or not isinstance(request.input, LocalFolder):
        return False
    rows = listing.walk(request.input, listing.start(request.input))
    return listing_digest(sum(map(listing_hash, rows))) == previous.listing
