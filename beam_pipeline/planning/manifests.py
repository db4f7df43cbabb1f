"""From a build's counts to its manifest."""

import datetime
from collections.abc import Mapping

from beam_pipeline.format.manifest import CHANGE_COUNTS, DUPLICATE_COUNTS, Manifest, Overview, ShardEntry
from beam_pipeline.format.reasons import WRITTEN
from beam_pipeline.format.samples import listing_digest
from beam_pipeline.planning.dataset import DatasetPlan
from beam_pipeline.planning.placement import Histogram, measure
from beam_pipeline.planning.statistics import ExportedGraph
from beam_pipeline.planning.summary import Summary
from beam_pipeline.settings import Settings, split_order


def make_manifest(
    summary: Summary,
    *,
    version: int,
    run: str,
    settings: Settings,
    layout: str,
    dataset: DatasetPlan,
    graph: ExportedGraph,
    entries: list[ShardEntry],
    left_out_parts: Mapping[str, str],
    previous: Overview | None,
) -> Manifest:
    """`left_out_parts` has the SHA-256 of each table part that belongs to no shard. Warnings and report come later."""
    usage = measure(Histogram.of(summary.sizes), dataset.buckets, settings)
    counts, measured = summary.files.by_status(), summary.pixels.moments(settings.channels)._asdict()
    fitted = {
        "version": version,
        "images": counts[WRITTEN],
        "waste": usage.waste,
        "shrunk_to_fit": usage.shrunk_to_fit,
        **measured,
    }
    shards = sorted((entry.shard for entry in entries), key=lambda shard: shard.path)
    splits = sorted({shard.split for shard in shards}, key=split_order)
    parts = {**left_out_parts, **{entry.shard.table: entry.table_sha256 for entry in entries}}
    return Manifest(
        # A release that knows only format 1 would add darker images, or a second class of the same name.
        format=2 if settings.value_range or summary.totals["respelled"] else 1,
        version=version,
        created=datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        run=run,
        settings=settings,
        layout=layout,
        listing=listing_digest(summary.totals["listing"]),
        classes=dataset.classes,
        buckets=dataset.buckets,
        mean=graph.constants.mean,
        std=graph.constants.std,
        waste=usage.waste,
        shrunk_to_fit=usage.shrunk_to_fit,
        measured=measured,
        fitted=previous.fitted if previous else fitted,
        counts=counts,
        class_counts={split: [summary.classes[split, name] for name in dataset.classes] for split in splits},
        reasons=dict(sorted(summary.reasons.items())),
        repairs=dict(sorted(summary.repairs.items())),
        non_srgb=summary.totals["non_srgb"],
        duplicates={key: summary.duplicates[key] for key in DUPLICATE_COUNTS},
        changes={key: summary.changes[key] for key in CHANGE_COUNTS},
        transform=graph.path,
        shards=shards,
        files=sorted(parts),
        digests=dict(sorted((parts | graph.digests).items())),
    )
