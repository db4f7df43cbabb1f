"""From a build's counts to its manifest."""

import datetime
from typing import Any

from beam_pipeline.format.manifest import Manifest, Shard
from beam_pipeline.format.rows import IGNORED, REJECTED, WRITTEN, listing_digest
from beam_pipeline.planning.census import Frame
from beam_pipeline.planning.placement import Histogram, measure
from beam_pipeline.planning.statistics import Moments
from beam_pipeline.planning.summary import Summary
from beam_pipeline.settings import Settings, split_order


def describe(
    summary: Summary,
    frame: Frame,
    settings: Settings,
    constants: Moments,
    shards: list[Shard],
    previous: Manifest | None,
    **identity: Any,
) -> Manifest:
    """`identity` has the manifest's keys that name this run and its files. Warnings and report are added later."""
    usage = measure(Histogram.of(summary.sizes), frame.buckets, settings)
    counts = {status: summary.rejects.statuses[status] for status in (WRITTEN, REJECTED, IGNORED)}
    measured = summary.pixels.moments(settings.channels)._asdict()
    fitted = {
        "version": identity["version"],
        "images": counts[WRITTEN],
        "waste": usage.waste,
        "shrunk_to_fit": usage.shrunk_to_fit,
        **measured,
    }
    splits = sorted({shard.split for shard in shards}, key=split_order)
    return Manifest(
        # A release that knows only format 1 would add darker images, or a second class of the same name.
        format=2 if settings.value_range or summary.totals["respelled"] else 1,
        created=datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        settings=settings,
        listing=listing_digest(summary.totals["listing"]),
        classes=frame.classes,
        buckets=frame.buckets,
        mean=constants.mean,
        std=constants.std,
        waste=usage.waste,
        shrunk_to_fit=usage.shrunk_to_fit,
        measured=measured,
        fitted=previous.fitted if previous else fitted,
        counts=counts,
        class_counts={split: [summary.classes[split, name] for name in frame.classes] for split in splits},
        reasons=dict(sorted(summary.reasons.items())),
        repairs=dict(sorted(summary.repairs.items())),
        non_srgb=summary.totals["non_srgb"],
        duplicates={
            key: summary.duplicates[key] for key in ("groups", "extra_copies", "across_splits", "across_classes")
        },
        changes={key: summary.changes[key] for key in ("added", "changed", "removed")},
        warnings=[],
        shards=shards,
        report="",
        **identity,
    )
