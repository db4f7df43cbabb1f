"""The last stage: the manifest, the report, and the commit. It alone receives a list of all shards."""

import dataclasses
import hashlib

from beam_pipeline.format import index_files, last_check, names, versions
from beam_pipeline.format.manifest import Manifest, Overview
from beam_pipeline.format.samples import listing_digest
from beam_pipeline.format.table import Part
from beam_pipeline.format.upgrade import has_old_rules
from beam_pipeline.pipeline import flow
from beam_pipeline.pipeline.elements import ShardEntries
from beam_pipeline.pipeline.flow import Many, One, stage
from beam_pipeline.pipeline.run import Run
from beam_pipeline.pipeline.writing.manifests import make_manifest
from beam_pipeline.planning.dataset import DatasetPlan
from beam_pipeline.planning.statistics import ExportedGraph
from beam_pipeline.planning.summary import Summary
from beam_pipeline.report.warnings import build_warnings

_COMPARED = "listing", "classes", "tags", "object_classes", "mask_classes", "reasons", "settings", "look_alikes"


@dataclasses.dataclass(frozen=True)
class Draft:
    """A version before its commit."""

    manifest: Manifest | None  # None if the current version stays
    summary: Summary
    rechecked: list[str]  # the table parts of files that only have a new change time
    page: bytes = b""  # the report


@stage
def Publish(
    summary: One[Summary],
    run: One[Run],
    dataset: One[DatasetPlan],
    graph: One[ExportedGraph],
    kept: Many[ShardEntries],
    written: Many[ShardEntries],
    parts: Many[Part],
) -> One[int]:
    """Returns the number of the version that is current afterwards.

    The commit is a light step of its own, so a local run makes it in the thread that holds the lock and gets Ctrl-C.
    """
    draft = summary | "MakeManifest" >> flow.Map(_draft, run, dataset, graph, *map(flow.All, (kept, written, parts)))
    reported = draft | "Report" >> flow.Map(_with_report, run, needs_tensorflow=True)
    return reported | "Commit" >> flow.Map(_publish, run, dataset)


def _draft(
    summary: Summary,
    run: Run,
    dataset: DatasetPlan,
    graph: ExportedGraph,
    kept: list[ShardEntries],
    written: list[ShardEntries],
    parts: list[Part],
) -> Draft:
    rechecked = sorted(part.path for part in parts if part.path.startswith(names.RECHECKED))
    with run.may_refuse():
        if run.committed():
            return Draft(None, summary, rechecked)
        summary.files.check(run.settings)
        run.advance("Publishing")
        entries = [entry for block in (*kept, *written) for entry in block]
        manifest = make_manifest(run, summary, dataset, graph, entries, parts)
        if run.previous and _same_content(manifest, run) and _has_warnings(run.previous, dataset):
            return Draft(None, summary, rechecked)
        warnings = build_warnings(summary, dataset, manifest)
        return Draft(dataclasses.replace(manifest, warnings=warnings), summary, rechecked)


def _publish(draft: Draft, run: Run, dataset: DatasetPlan) -> int:
    with run.may_refuse():
        if current := run.committed():
            versions.point_at_newest(run.request.output)
            return _finish(run, current)
        standing = _commit(draft.manifest, draft.page, run) if draft.manifest else run.previous
        assert standing
        if change_times := dataset.reading.change_times + dataset.label_hashes.change_times:  # object stores have none
            check = last_check.LastCheck(listing_digest(change_times), draft.rechecked)
            last_check.save(run.request.output, standing, check)
        index_files.discard_others(run.request.output, dataset.reading.archives.indexes)
        return _finish(run, standing)


def _has_warnings(previous: Overview, dataset: DatasetPlan) -> bool:
    """A version from an earlier release may lack those on how its input is read, and is then published again."""
    return not has_old_rules(previous) or set(dataset.reading.misreadings) <= set(previous.warnings)


def _same_content(new: Manifest, run: Run) -> bool:
    """A shard that was restored has the bytes, and so the name, that it had before."""
    if any(new.changes.values()) or any(getattr(new, key) != getattr(run.previous, key) for key in _COMPARED):
        return False
    old = versions.newest(run.request.output)
    return old is not None and [shard.path for shard in new.shards] == [shard.path for shard in old.shards]


def _commit(manifest: Manifest, page: bytes, run: Run) -> Manifest:
    output, digest = run.request.output, hashlib.sha256(page).hexdigest()
    report = names.report(run.version, digest)
    output.write(report, page)
    if run.lease:
        run.lease.renew()
    manifest = dataclasses.replace(manifest, report=report, digests=manifest.digests | {report: digest})
    return versions.publish(output, manifest)


def _with_report(draft: Draft, run: Run) -> Draft:
    if not draft.manifest:
        return draft
    from beam_pipeline.report.page import render_report  # these need TensorFlow
    from beam_pipeline.report.thumbnails import thumbnails_for

    thumbnails = thumbnails_for(run.request.output, draft.manifest, draft.summary)
    page = render_report(draft.manifest, draft.summary, thumbnails, run.previous)
    return dataclasses.replace(draft, page=page.encode())


def _finish(run: Run, current: Overview) -> int:
    if not run.lease or run.lease.is_held():  # else this step is being repeated, and the work is another run's
        with versions.clearing_work(run.request.output):
            if run.lease:
                run.lease.release()
    return current.version
