"""The last stage: the manifest, the report, and the commit. It alone receives a list of all shards."""

import dataclasses
import hashlib
from collections.abc import Iterable

import apache_beam as beam
from apache_beam.pvalue import AsIter, AsSingleton

from beam_pipeline.format import names, versions
from beam_pipeline.format.manifest import Manifest, Overview
from beam_pipeline.format.table import Part
from beam_pipeline.pipeline.elements import ShardEntries
from beam_pipeline.pipeline.flow import Many, One
from beam_pipeline.pipeline.run import Run
from beam_pipeline.pipeline.transforms import Stage
from beam_pipeline.planning.dataset import DatasetPlan
from beam_pipeline.planning.manifests import make_manifest
from beam_pipeline.planning.statistics import ExportedGraph
from beam_pipeline.planning.summary import Summary
from beam_pipeline.report.page import render_report
from beam_pipeline.report.thumbnails import sample_thumbnails
from beam_pipeline.report.warnings import build_warnings
from beam_pipeline.sources.folders import Layout


class Publish(Stage):
    """Returns the number of the version that is current afterwards."""

    def __init__(
        self,
        run: One[Run],
        layout: One[Layout],
        dataset: One[DatasetPlan],
        graph: One[ExportedGraph],
        kept: Many[ShardEntries],
        written: Many[ShardEntries],
        parts: Many[Part],
    ) -> None:
        super().__init__()
        self._sides = [AsSingleton(one) for one in (run, layout, dataset, graph)]
        self._sides += [AsIter(many) for many in (kept, written, parts)]

    def expand(self, summary: One[Summary]) -> One[int]:
        return summary | "Commit" >> beam.Map(_publish, *self._sides)


def _publish(
    summary: Summary,
    run: Run,
    layout: Layout,
    dataset: DatasetPlan,
    graph: ExportedGraph,
    kept: Iterable[ShardEntries],
    written: Iterable[ShardEntries],
    parts: Iterable[Part],
) -> int:
    with run.may_refuse():
        if current := run.committed():
            versions.point_at_newest(run.request.output)
            return _finish(run, current)
        summary.files.check(run.settings)
        run.advance("Publishing")
        manifest = make_manifest(
            summary,
            version=run.version,
            run=run.name,
            settings=run.settings,
            layout=layout.kind,
            dataset=dataset,
            graph=graph,
            entries=[entry for block in (*kept, *written) for entry in block],
            left_out_parts=dict(parts),
            previous=run.previous,
        )
        if run.previous and _same_content(manifest, run):
            return _finish(run, run.previous)
        return _finish(run, _commit(manifest, summary, run))


def _same_content(new: Manifest, run: Run) -> bool:
    """A shard that was restored has the bytes, and so the name, that it had before."""
    if any(getattr(new, key) != getattr(run.previous, key) for key in ("listing", "classes", "reasons", "settings")):
        return False
    old = versions.newest(run.request.output)
    return old is not None and [shard.path for shard in new.shards] == [shard.path for shard in old.shards]


def _commit(manifest: Manifest, summary: Summary, run: Run) -> Manifest:
    output = run.request.output
    manifest = dataclasses.replace(manifest, warnings=build_warnings(summary, manifest))
    page = render_report(manifest, summary, sample_thumbnails(output, manifest), run.previous).encode()
    digest = hashlib.sha256(page).hexdigest()
    report = names.report(run.version, digest)
    output.write(report, page)
    if run.lease:
        run.lease.renew()
    manifest = dataclasses.replace(manifest, report=report, digests=manifest.digests | {report: digest})
    return versions.publish(output, manifest)


def _finish(run: Run, current: Overview) -> int:
    if not run.lease or run.lease.is_held():  # else this step is being repeated, and the work is another run's
        with versions.clearing_work(run.request.output):
            if run.lease:
                run.lease.release()
    return current.version
