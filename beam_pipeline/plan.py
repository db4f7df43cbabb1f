"""What a first build would do, from headers alone: the build's own steps, in one process and without Beam."""

import dataclasses
from collections import Counter
from collections.abc import Mapping
from typing import Any

from beam_pipeline.filesystems.folder import Folder
from beam_pipeline.format.rows import IGNORED, PENDING, REJECTED, WRITTEN, Row
from beam_pipeline.imaging import inspection
from beam_pipeline.planning import baselines, duplicates, splits
from beam_pipeline.planning.buckets import plans_up_to
from beam_pipeline.planning.census import Census, Load, placed
from beam_pipeline.planning.changes import Survey, compare
from beam_pipeline.planning.placement import Histogram, Usage, measure
from beam_pipeline.planning.summary import Summary
from beam_pipeline.report.warnings import content_warnings
from beam_pipeline.request import check_input
from beam_pipeline.settings import Settings, resolve, split_order
from beam_pipeline.sources import listing

BUCKET_COUNTS = (1, 2, 4, 8, 16, 32)


def preview(source: Folder, options: Mapping[str, Any]) -> dict[str, Any]:
    """Keys that the manifest also has mean the same there."""
    settings = resolve(options)
    check_input(source)
    rows = compare(listing.walk(source, listing.start(source)), reopen_left_out=False)
    rows = inspection.probe_new(source, rows, settings)
    survey, census, load = Survey(), Census(), Load()
    survey.add(rows)
    survey.rejects.check_missing(settings)
    layout = survey.layout(source.root, settings, None, doubt_classes=options.get("label") is None)
    rows = _with_splits(source, layout.apply(rows), settings)
    census.add(rows, settings)
    if not census.sizes:
        census.rejects.check(settings)
    frame, histogram = census.frame(settings), Histogram.of(census.sizes)
    rows = placed(rows, frame.buckets, settings)
    load.add(rows, settings)

    usage, statuses = measure(histogram, frame.buckets, settings), census.rejects.statuses
    members = Counter((row.split, row.label) for row in rows if row.is_image)
    split_counts = Counter(row.split for row in rows if row.is_image and row.split)
    split_names = sorted(split_counts, key=split_order)
    return {
        "settings": settings.to_json(),
        "layout": layout.kind,
        "classes": frame.classes,
        "buckets": frame.buckets,
        "waste": usage.waste,
        "shrunk_to_fit": usage.shrunk_to_fit,
        "counts": {WRITTEN: statuses[PENDING], REJECTED: statuses[REJECTED], IGNORED: statuses[IGNORED]},
        "class_counts": {split: [members[split, name] for name in frame.classes] for split in split_names},
        "reasons": dict(sorted(Counter(row.reason for row in rows if row.reason).items())),
        "split_counts": {split: split_counts[split] for split in split_names},
        "bucket_counts": usage.bucket_counts,
        "bucket_waste": usage.bucket_waste,
        "estimated_bytes": load.bytes.total(),
        "warnings": _warnings(rows, frame.classes, usage, settings),
        "alternatives": _alternatives(histogram, settings),
    }


def _with_splits(source: Folder, rows: list[Row], settings: Settings) -> list[Row]:
    if settings.compares_files:
        rows = inspection.digest_some(source, rows, duplicates.in_need_of_digest(rows))
        rows = duplicates.settle(rows, settings.drop_duplicates)
    if not settings.split:
        return rows
    demand, units = splits.Demand(), splits.units(rows)
    demand.add(rows)
    quotas = splits.quotas(demand, settings.split)
    dealt = quotas.assign(units, splits.first_ranks(Counter(map(quotas.cell, units))))
    return dealt + [row for row in rows if not splits.is_undecided(row)]


def _warnings(rows: list[Row], classes: list[str], usage: Usage, settings: Settings) -> list[str]:
    summary = Summary()
    summary.add(rows)
    summary.add_copies(
        [duplicates.Copy(r.sha256, r.path, r.split, r.label) for r in rows if r.is_image and r.sha256 and r.split]
    )
    rejected = summary.rejects.statuses[REJECTED]
    refused = rejected > settings.max_rejected * (rejected + summary.sizes.total())
    first = ["The rejected files exceed --max-rejected, so a build would publish nothing."] if refused else []
    return first + content_warnings(summary, classes, usage, settings)


def _alternatives(histogram: Histogram, settings: Settings) -> dict[str, Any]:
    planned = dataclasses.replace(settings, shapes=None)
    plans = plans_up_to(max(BUCKET_COUNTS), histogram, planned)
    usages = {count: measure(histogram, plans[count - 1], planned) for count in BUCKET_COUNTS}
    return {
        "buckets": [
            {"most": n, "waste": usage.waste, "shrunk_to_fit": usage.shrunk_to_fit} for n, usage in usages.items()
        ],
        "padded_batch": baselines.padded_batch_waste(histogram, planned),
        "square_crop": baselines.square_crop_waste(histogram),
    }
