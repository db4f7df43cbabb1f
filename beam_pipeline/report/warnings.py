"""What a person should know before training on a version, in plain words, the gravest first."""

from collections import Counter
from collections.abc import Iterator

from beam_pipeline.planning.placement import Usage
from beam_pipeline.store.manifest import Manifest
from beam_pipeline.store.rows import REJECTED, WRITTEN
from beam_pipeline.text import counted, some

USUAL_BATCH = 32
_MANY_ENLARGED = 0.2
_MANY_SHRUNK = 0.02
_MOMENT_DRIFT = 0.1  # of a deviation
_WASTE_DRIFT = 0.05


def find_warnings(manifest: Manifest, usage: Usage) -> list[str]:
    return [*_leaks(manifest), *_gaps(manifest), *_left_out(manifest), *_drift(manifest), *_fit(manifest, usage)]


def _leaks(manifest: Manifest) -> Iterator[str]:
    if count := manifest.duplicates["across_splits"]:
        yield (
            f"The same image is in more than one split ({counted(count, 'case')}), which flatters validation scores. "
            "--drop-duplicates keeps one copy."
        )
    if count := manifest.duplicates["across_classes"]:
        yield f"The same image is in more than one class ({counted(count, 'case')}), so its labels disagree."


def _gaps(manifest: Manifest) -> Iterator[str]:
    by_split = manifest.class_counts
    totals = dict(zip(manifest.classes, map(sum, zip(*by_split.values(), strict=True)), strict=True))
    if empty := [name for name, total in totals.items() if not total]:
        yield f"No image is in {counted(len(empty), 'class')}: {some(empty)}. Such a class keeps its id."
    for split, counts in by_split.items():
        images = sum(shard.count for shard in manifest.shards if shard.split == split)
        if manifest.classes and (unlabelled := images - sum(counts)):
            yield f"{split} has {counted(unlabelled, 'image')} with no class; their label is -1."
        missing = [name for name, count in zip(manifest.classes, counts, strict=True) if totals[name] and not count]
        if missing and any(counts):
            yield f"{split} has no image of {counted(len(missing), 'class')}: {some(missing)}."
    if absent := [name for name, _ in manifest.settings.split or () if name not in by_split]:
        yield f"--split gave no image to {some(absent)}: the classes are too small for that share."
    if "train" not in by_split:
        yield "There is no train split, so the statistics are those of all images."


def _left_out(manifest: Manifest) -> Iterator[str]:
    if count := manifest.counts[REJECTED]:
        yield f"Rejected {counted(count, 'file')}. `beam-pipeline info OUTPUT --rejected` lists each with its reason."
    if count := manifest.reasons.get("changed_during_run", 0):
        yield f"Left out {counted(count, 'file')} that changed or vanished during the run, until the next build."
    if manifest.non_srgb and not manifest.settings.convert_icc:
        yield (
            f"Ignored a colour profile other than sRGB in {counted(manifest.non_srgb, 'image')}, "
            "so their colours differ from what a viewer shows. --convert-icc converts them."
        )


def _drift(manifest: Manifest) -> Iterator[str]:
    then, now = manifest.fitted, manifest.measured
    since, replan = f"since version {then['version']}", "--rebuild would plan new buckets."
    shift = max(
        abs(new - old) / max(scale, 1)
        for key in ("mean", "std")
        for new, old, scale in zip(now[key], then[key], then["std"], strict=True)
    )
    if shift > _MOMENT_DRIFT and manifest.settings.normalize == "standard":
        yield f"The pixel statistics have drifted by {shift:.2f} deviations {since}. --rebuild updates them."
    if manifest.settings.shapes:
        return
    if manifest.waste > then["waste"] + _WASTE_DRIFT:
        yield f"Waste has drifted from {then['waste']:.1%} to {manifest.waste:.1%} {since}. {replan}"
    if manifest.shrunk_to_fit / manifest.counts[WRITTEN] > then["shrunk_to_fit"] / then["images"] + _MANY_SHRUNK:
        yield (
            f"Image sizes have drifted {since}: {counted(manifest.shrunk_to_fit, 'image')} had to shrink "
            f"to fit a bucket. {replan}"
        )


def _fit(manifest: Manifest, usage: Usage) -> Iterator[str]:
    in_train = Counter[tuple[int, int]]()
    for shard in manifest.shards:
        if shard.split == "train":
            in_train[shard.shape] += shard.count
    if (thin := sum(count < USUAL_BATCH for count in in_train.values())) and len(in_train) > 1:
        yield (
            f"Too thin for a batch of {USUAL_BATCH} in train: {thin} of {counted(len(in_train), 'bucket')}. "
            "Their batches will be short, and remainder='drop' would skip them. Fewer --buckets would fill them."
        )
    if usage.enlarged > _MANY_ENLARGED * manifest.counts[WRITTEN]:
        yield (
            f"{usage.enlarged / manifest.counts[WRITTEN]:.0%} of the images were enlarged, "
            "which adds pixels but no detail. Consider a lower --resolution, or --fit pad."
        )
