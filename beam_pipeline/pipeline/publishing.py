"""The last stage: the report, the version, and the manifest."""

import dataclasses
import hashlib
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsList, AsSingleton

from beam_pipeline.format import names, versions
from beam_pipeline.format.manifest import Manifest
from beam_pipeline.pipeline.run import Run, Transform
from beam_pipeline.pipeline.stage import Stage
from beam_pipeline.planning.census import Frame
from beam_pipeline.planning.manifests import describe
from beam_pipeline.planning.shards import ShardPlan
from beam_pipeline.planning.summary import Summary
from beam_pipeline.report.page import render_report
from beam_pipeline.report.thumbnails import sample_thumbnails
from beam_pipeline.report.warnings import build_warnings
from beam_pipeline.sources.folders import Layout


class Publish(Stage):
    """The Summary in; out, the number of the version that is current afterwards."""

    def __init__(self, *, shards: beam.PCollection, parts: beam.PCollection, **single: beam.PCollection) -> None:
        super().__init__()
        self._sides = {"shards": AsList(shards), "parts": AsList(parts)}
        self._sides |= {name: AsSingleton(value) for name, value in single.items()}

    def expand(self, summary: beam.PCollection) -> beam.PCollection:
        return summary | beam.Map(_publish, **self._sides)


def _publish(summary: Summary, run: Run, **sides: Any) -> Any:
    return run.refusing(lambda: _commit(summary, run, **sides))


def _commit(
    summary: Summary,
    run: Run,
    layout: Layout,
    frame: Frame,
    plan: ShardPlan,
    transform: Transform,
    shards: list[Any],
    parts: list[Any],
) -> int:
    output, previous = run.request.output, run.previous
    if current := run.committed():
        versions.point_at_newest(output)
        return _finish(run, current)
    summary.rejects.check(run.settings)
    run.advance("Publishing")

    tables = dict(parts) | {shard.table: digest for shard, digest in shards}
    if previous:
        tables |= {shard.table: previous.digests[shard.table] for shard in plan.kept}
    manifest = describe(
        summary,
        frame,
        run.settings,
        transform.constants,
        sorted([*plan.kept, *(shard for shard, _ in shards)], key=lambda shard: shard.path),
        previous,
        version=run.version,
        run=run.name,
        layout=layout.kind,
        files=sorted(tables),
        transform=transform.path,
        digests=dict(sorted((tables | transform.digests).items())),
    )
    if previous and _same_content(manifest, previous):
        return _finish(run, previous)

    manifest = dataclasses.replace(manifest, warnings=build_warnings(summary, manifest))
    page = render_report(manifest, summary, sample_thumbnails(output, manifest), previous).encode()
    digest = hashlib.sha256(page).hexdigest()
    report = names.report(run.version, digest)
    output.write(report, page)
    if run.lease:
        run.lease.renew()
    manifest = dataclasses.replace(manifest, report=report, digests=manifest.digests | {report: digest})
    return _finish(run, versions.publish(output, manifest))


def _same_content(new: Manifest, old: Manifest) -> bool:
    """A shard that was restored has the bytes, and so the name, that it had before."""
    same_shards = [shard.path for shard in new.shards] == [shard.path for shard in old.shards]
    return same_shards and all(
        getattr(new, key) == getattr(old, key) for key in ("listing", "classes", "reasons", "settings")
    )


def _finish(run: Run, current: Manifest) -> int:
    if not run.lease or run.lease.is_held():  # else this step is being repeated, and the work is another run's
        with versions.clearing_work(run.request.output):
            if run.lease:
                run.lease.release()
    return current.version
