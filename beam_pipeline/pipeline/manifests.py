"""From a build's counts to its manifest."""

import datetime

from beam_pipeline.format.manifest import CHANGE_COUNTS, DUPLICATE_COUNTS, Manifest, ShardEntry
from beam_pipeline.format.reasons import WRITTEN
from beam_pipeline.format.samples import listing_digest
from beam_pipeline.format.table import Part
from beam_pipeline.pipeline.run import Run
from beam_pipeline.planning.dataset import DatasetPlan
from beam_pipeline.planning.placement import Histogram, measure, only_sizes
from beam_pipeline.planning.statistics import ExportedGraph
from beam_pipeline.planning.summary import Summary


def make_manifest(
    run: Run, summary: Summary, dataset: DatasetPlan, graph: ExportedGraph, entries: list[ShardEntry], parts: list[Part]
) -> Manifest:
    """`parts` are those of the table that belong to no shard. The warnings and the report are added at the commit."""
    settings, version, previous = run.settings, run.version, run.previous
    histogram = Histogram.of(summary.sizes)
    usage = measure(histogram, dataset.buckets, settings)
    counts, measured = summary.files.by_status(), summary.pixels.moments(settings.channels)._asdict()
    waste = {"waste": usage.waste, "shrunk_to_fit": usage.shrunk_to_fit}
    fitted = {"version": version, "images": counts[WRITTEN], **waste, **measured, "graph_repairs": True}
    tables = dict(parts) | {entry.shard.table: entry.table_sha256 for entry in entries}
    return Manifest(
        # A release that knows only format 1 would add a second class for one that is not spelled as its folder.
        format=2 if settings.needs_format_2 or summary.totals["respelled"] else 1,
        version=version,
        created=datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        run=run.name,
        settings=settings,
        layout=dataset.layout,
        listing=listing_digest(summary.totals["listing"] + dataset.labels_hash),
        classes=dataset.classes,
        buckets=dataset.buckets,
        image_sizes=only_sizes(histogram, dataset.buckets, settings),
        mean=graph.constants.mean,
        std=graph.constants.std,
        waste=usage.waste,
        shrunk_to_fit=usage.shrunk_to_fit,
        measured=measured,
        fitted=previous.fitted if previous else fitted,
        counts=counts,
        class_counts=summary.class_counts(dataset.classes),
        **summary.describe_targets(dataset, settings),
        tables=dataset.tables,
        reasons=dict(sorted(summary.reasons.items())),
        repairs=dict(sorted(summary.repairs.items())),
        non_srgb=summary.totals["non_srgb"],
        duplicates={key: summary.duplicates[key] for key in DUPLICATE_COUNTS},
        changes={key: summary.changes[key] for key in CHANGE_COUNTS},
        transform=graph.path,
        shards=sorted((entry.shard for entry in entries), key=lambda shard: shard.path),
        files=sorted(tables),
        digests=dict(sorted((tables | graph.digests).items())),
    )
