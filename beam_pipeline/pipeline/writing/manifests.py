"""From a build's counts to its manifest."""

import datetime

from beam_pipeline.format import names
from beam_pipeline.format.manifest import CHANGE_COUNTS, DUPLICATE_COUNTS, FORMAT, Manifest, ShardEntry
from beam_pipeline.format.reasons import WRITTEN
from beam_pipeline.format.samples import listing_digest
from beam_pipeline.format.table import Part
from beam_pipeline.format.upgrade import LAYOUT_RULES
from beam_pipeline.pipeline.run import Run
from beam_pipeline.planning.dataset import DatasetPlan
from beam_pipeline.planning.placement import Histogram, measure, only_sizes
from beam_pipeline.planning.statistics import ExportedGraph
from beam_pipeline.planning.summary import Summary


def make_manifest(
    run: Run, summary: Summary, dataset: DatasetPlan, graph: ExportedGraph, entries: list[ShardEntry], parts: list[Part]
) -> Manifest:
    """`parts` are those that belong to no shard. The warnings and the report are added at the commit."""
    settings, version, previous = run.settings, run.version, run.previous
    histogram = Histogram.of(summary.sizes)
    usage = measure(histogram, dataset.buckets, settings)
    counts, measured = summary.files.by_status(), summary.pixels.moments(settings.channels)._asdict()
    fitted = {"version": version, "images": counts[WRITTEN], **usage.figures, **measured, "graph_repairs": True}
    fitted["white"] = dataset.reading.decided.white
    left_out, absent = (
        {it.path: it.sha256 for it in parts if it.path.startswith(f)} for f in (names.TABLES, names.ABSENT)
    )
    tables = left_out | {entry.shard.table: entry.table_sha256 for entry in entries}
    return Manifest(
        format=FORMAT,
        version=version,
        created=datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        run=run.name,
        settings=settings,
        layout=dataset.reading.folders.kind,
        layout_rules=previous.layout_rules if previous else LAYOUT_RULES,
        split_folders=sorted(dataset.reading.folders.paths),
        takes_masks_as_images=dataset.reading.takes_masks_as_images,
        archives=dataset.reading.archives.to_json(),
        decided=dataset.reading.decided,
        listing=listing_digest(summary.totals["listing"] + dataset.label_hashes.stamps),
        classes=dataset.classes,
        buckets=dataset.buckets,
        image_sizes=only_sizes(histogram, dataset.buckets, settings),
        mean=graph.constants.mean,
        std=graph.constants.std,
        **usage.figures,
        worst_losses=summary.poor.described_losses(settings),
        measured=measured,
        fitted=previous.fitted if previous else fitted,
        counts=counts,
        class_counts=summary.class_counts(dataset.classes),
        named_images=counts[WRITTEN] - summary.totals["unlisted"] if settings.lists_images else 0,
        **summary.targets.describe(summary.splits(), dataset),
        tables=dataset.tables,
        reasons=dict(sorted(summary.reasons.items())),
        repairs=dict(sorted(summary.repairs.items())),
        non_srgb=summary.totals["non_srgb"],
        duplicates={key: summary.duplicates[key] for key in DUPLICATE_COUNTS},
        look_alikes=summary.described_look_alikes(dataset),
        changes={key: summary.changes[key] for key in CHANGE_COUNTS},
        transform=graph.path,
        shards=sorted((entry.shard for entry in entries), key=lambda shard: shard.path),
        files=sorted(tables),
        absent=sorted(absent),
        digests=dict(sorted((tables | absent | graph.digests).items())),
    )
