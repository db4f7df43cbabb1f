"""What a first build would do, without writing: the build's own stages, in memory and without Beam."""

import dataclasses
import tempfile
from collections.abc import Mapping
from typing import Any

from beam_pipeline import machine
from beam_pipeline.filesystems.folder import Folder
from beam_pipeline.filesystems.local import LocalFolder
from beam_pipeline.format.buckets import Buckets
from beam_pipeline.format.samples import Sample
from beam_pipeline.imaging.encodings import estimated_bytes
from beam_pipeline.options.resolving import resolve
from beam_pipeline.options.settings import Settings
from beam_pipeline.pipeline import in_memory
from beam_pipeline.pipeline.request import Request
from beam_pipeline.pipeline.run import Run
from beam_pipeline.planning import baselines, fits
from beam_pipeline.planning.buckets.choosing import Planner
from beam_pipeline.planning.dataset import DatasetPlan
from beam_pipeline.planning.duplicates import copies, group_members
from beam_pipeline.planning.mixing import class_mixing
from beam_pipeline.planning.placement import Histogram, measure
from beam_pipeline.planning.summary import Summary
from beam_pipeline.report.warnings import content_warnings
from beam_pipeline.sources.inputs import listing
from beam_pipeline.sources.inputs.locations import with_stored_paths

BUCKET_COUNTS = (1, 2, 4, 8, 16, 32)


def prepare_in_memory(source: Folder, options: Mapping[str, Any]) -> tuple[list[Sample], DatasetPlan, Settings]:
    options = with_stored_paths(options, source)
    settings = resolve(options)
    listing.check_input(source)
    with tempfile.TemporaryDirectory() as work:  # for the indexes and copies of archives
        request = Request(source, LocalFolder(work), options, settings, dry_run=True, threads=machine.cores())
        request.check_label_files()  # a wrong name is refused before any header is read
        return *in_memory.plan(Run(request, "plan")), settings


def preview(source: Folder, options: Mapping[str, Any]) -> dict[str, Any]:
    """Keys that the manifest also has mean the same there."""
    samples, dataset, settings = prepare_in_memory(source, options)
    classes, buckets = dataset.classes, dataset.buckets

    summary = Summary()
    summary.add(samples)
    summary.add_copies(copies(samples))
    summary.look_alikes.add(samples)
    summary.add_groups(group_members(samples))
    histogram = Histogram.of(summary.sizes)
    usage = measure(histogram, buckets, settings)
    is_refused = summary.files.rejected_share() > settings.max_rejected
    refusal = ["The rejected files exceed --max-rejected, so a build would publish nothing."] if is_refused else []
    return {
        "settings": settings.to_json(),
        "layout": dataset.reading.folders.kind,
        "decided": dataset.reading.decided.to_json(),
        "classes": classes,
        **buckets.to_json(),
        **usage.figures,
        "worst_losses": summary.poor.described_losses(settings),
        "counts": summary.files.by_status(),
        "class_counts": summary.class_counts(classes),
        **summary.targets.describe(summary.splits(), dataset),
        "tables": dataset.tables,
        "reasons": dict(sorted(summary.reasons.items())),
        "split_counts": summary.split_counts(),
        "look_alikes": summary.described_look_alikes(dataset),
        "bucket_counts": usage.bucket_counts,
        "bucket_waste": usage.bucket_waste,
        "estimated_bytes": sum(estimated_bytes(sample, settings) for sample in samples if sample.is_image),
        "warnings": refusal + content_warnings(summary, dataset, usage, settings),
        "class_mixing": class_mixing(summary.train_classes)._asdict(),
        "alternatives": _alternatives(histogram, settings) | _other_fits(histogram, buckets, usage.waste, settings),
    }


def _alternatives(histogram: Histogram, settings: Settings) -> dict[str, Any]:
    planned = dataclasses.replace(settings, shapes=None)
    planner = Planner(histogram, planned)
    usages = {count: measure(histogram, planner.plan(count), planned) for count in BUCKET_COUNTS}
    return {
        "buckets": [{"most": count, **usage.figures} for count, usage in usages.items()],
        "padded_batch": baselines.padded_batch_waste(histogram, planned),
        "square_crop": baselines.square_crop_waste(histogram),
    }


def _other_fits(histogram: Histogram, buckets: Buckets, waste: float, settings: Settings) -> dict[str, Any]:
    trials = fits.try_fits(histogram, buckets, settings)
    better = fits.much_better(trials, settings.fit, waste)
    return {"fits": [trial._asdict() for trial in trials], "better_fit": better and better.fit}
