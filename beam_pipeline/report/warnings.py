"""What a person should know before training on a version, in plain words, the gravest first."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator

from beam_pipeline.format import upgrade
from beam_pipeline.format.decisions import FULL_WHITE
from beam_pipeline.format.manifest import Manifest
from beam_pipeline.format.reasons import REJECTED, WRITTEN
from beam_pipeline.options.limits import LEAST_IN_BUCKET, LEAST_KEPT
from beam_pipeline.options.settings import Settings
from beam_pipeline.planning import fits
from beam_pipeline.planning.buckets.choosing import count_thin
from beam_pipeline.planning.dataset import DatasetPlan
from beam_pipeline.planning.duplicates import OTHER_ANNOTATIONS
from beam_pipeline.planning.mixing import USUAL_BATCH, class_mixing
from beam_pipeline.planning.placement import Histogram, Usage, measure
from beam_pipeline.planning.summary import Summary
from beam_pipeline.report.annotation_warnings import annotation_warnings
from beam_pipeline.report.label_warnings import label_warnings
from beam_pipeline.report.look_alike_warnings import look_alike_warnings
from beam_pipeline.text import counted, some

_MANY_SHRUNK = 0.02
_MANY_NARROW = 0.1
_MOMENT_DRIFT = 0.1  # of a deviation
_WASTE_DRIFT = 0.05
_KEPT_DRIFT = 0.02
_LOOK_ALIKES_SHOWN = 5


def content_warnings(summary: Summary, dataset: DatasetPlan, usage: Usage, settings: Settings) -> list[str]:
    """For `plan` too, whose summary lacks what only decoding tells."""
    return [
        *dataset.reading.misreadings,
        *dataset.reading.warnings,
        *look_alike_warnings(summary, settings),
        *_leaks(summary),
        *label_warnings(summary, dataset, settings),
        *annotation_warnings(summary, dataset),
        *_doubtful_classes(summary, dataset.classes),
        *_gaps(summary, dataset.classes, settings),
        *_dark_scans(summary),
        *_poor_mixing(summary),
        *_fit(summary, usage, settings),
    ]


def build_warnings(summary: Summary, dataset: DatasetPlan, manifest: Manifest) -> list[str]:
    usage = measure(Histogram.of(summary.sizes), manifest.buckets, manifest.settings)
    content = content_warnings(summary, dataset, usage, manifest.settings)
    return [*content, *_left_out(manifest), *_drift(manifest), *_old_graph(manifest)]


def _leaks(summary: Summary) -> Iterator[str]:
    if count := summary.duplicates["across_splits"]:
        yield (
            f"The same image is in more than one split ({counted(count, 'case')}), which flatters validation scores. "
            "--drop-duplicates keeps one copy; an existing dataset needs --rebuild for that."
        )
    if count := summary.duplicates["across_classes"]:
        yield f"The same image is in more than one class ({counted(count, 'case')}), so its labels disagree."
    if count := summary.duplicates["across_annotations"] + summary.totals[OTHER_ANNOTATIONS]:
        dropped = (path for path, _ in summary.examples[OTHER_ANNOTATIONS])
        paths = [copy.path for _, copies in summary.copies["across_annotations"][:1] for copy in copies] or [*dropped]
        yield (
            f"Copies of one image have different boxes or masks ({counted(count, 'case')}), such as {some(paths, 2)}. "
            "Keep the right one, and leave the others out with --exclude."
        )


def _doubtful_classes(summary: Summary, classes: list[str]) -> Iterator[str]:
    has_other_targets = summary.targets.has_any()
    if len(filled := {label for _, label in summary.classes if label}) == 1 and not has_other_targets:
        yield (
            f"There is only one class with images, {some(list(filled))}, so a classifier has nothing to tell apart. "
            "If its subfolders are the classes, give that folder as INPUT."
        )
    alike = defaultdict(list)
    for name in classes:
        folded = unicodedata.normalize("NFKC", name).casefold()
        alike[" ".join("".join(char for char in folded if unicodedata.category(char) != "Cf").split())].append(name)
    if groups := [names for names in alike.values() if len(names) > 1]:
        rest = f"; and {len(groups) - _LOOK_ALIKES_SHOWN:,} more" if len(groups) > _LOOK_ALIKES_SHOWN else ""
        yield (
            f"Classes with names that look alike stay apart: {'; '.join(map(_told_apart, groups[:_LOOK_ALIKES_SHOWN]))}"
            f"{rest}. If they are one class, give their images one folder or one spelling."
        )


def _told_apart(names: list[str]) -> str:
    """`repr` shows invisible characters. Only `ascii` shows how an accent is composed."""
    same_to_the_eye = len({unicodedata.normalize("NFC", name) for name in names}) < len(names)
    return " and ".join(map(ascii if same_to_the_eye else repr, names))


def _gaps(summary: Summary, classes: list[str], settings: Settings) -> Iterator[str]:
    splits = summary.splits()
    totals = Counter({name: sum(summary.classes[split, name] for split in splits) for name in classes})
    if empty := [name for name in classes if not totals[name]]:
        yield f"No image is in {counted(len(empty), 'class')}: {some(empty)}. Such a class keeps its id."
    for split in splits:
        if classes and (unlabelled := summary.classes[split, None]):
            yield f"{split} has {counted(unlabelled, 'image')} with no class; their label is -1."
        missing = [name for name in classes if totals[name] and not summary.classes[split, name]]
        if 0 < len(missing) < len(classes) - len(empty):
            yield f"{split} has no image of {counted(len(missing), 'class')}: {some(missing)}."
    if absent := [name for name, _ in settings.split or () if name not in splits]:
        yield f"--split gave no image to {some(absent)}: the classes are too small for that share."
    if "train" not in splits:
        yield "There is no train split, so the statistics are those of all images."


def _dark_scans(summary: Summary) -> Iterator[str]:
    narrow, deep = summary.totals["narrow"], summary.totals["deep"]
    if narrow and narrow >= _MANY_NARROW * deep:
        low, high = summary.narrow_range()
        advice = f"--value-range {low:g}:{high:g} would spread them out; a built dataset also needs --rebuild."
        yield (
            f"Stored dark or flat: {narrow:,} of {counted(deep, 'image')} deeper than 8 bits, using a quarter of the "
            f"range or less. The values run from {low:g} to {high:g}. {advice if low < high else ''}"
        ).strip()


def _poor_mixing(summary: Summary) -> Iterator[str]:
    if (mixing := class_mixing(summary.train_classes)).is_poor:
        bar = "half" if mixing.bar == 0.5 else f"{mixing.bar:.0%}"
        yield (
            f"Shape gives the class away: {mixing.bucketed:.0%} of train's batches of {USUAL_BATCH} are more than "
            f"{bar} one class, against {mixing.shuffled:.0%} in a plain shuffle. That skews batch normalization, and a "
            "model may learn the shape. Train with output_size=(H, W), which mixes the buckets, or build with fewer "
            "--buckets or a single shape in --shapes."
        )


def _fit(summary: Summary, usage: Usage, settings: Settings) -> Iterator[str]:
    if thin := count_thin(usage.bucket_counts):
        fewer = "Fewer --shapes" if settings.shapes else "A low number for --buckets"
        yield (
            f"Fewer than {LEAST_IN_BUCKET} images are in {thin} of {len(usage.bucket_counts)} buckets, whose batches "
            f"are then too short for batch normalization. {fewer} would fill them, but waste more."
        )
    if usage.enlarged > fits.MANY_ENLARGED * summary.sizes.total():
        yield (
            f"{usage.enlarged / summary.sizes.total():.0%} of the images were enlarged, "
            "which adds pixels but no detail. Consider a lower --resolution, or --fit pad."
        )


def _left_out(manifest: Manifest) -> Iterator[str]:
    if count := manifest.counts[REJECTED]:
        yield f"Rejected {counted(count, 'file')}. `beam-pipeline info OUTPUT --rejected` lists each with its reason."
    if count := manifest.reasons.get("changed_during_run", 0):
        yield f"Left out {counted(count, 'file')} that changed or vanished during the run, until the next build."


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
    elif (kept := manifest.pixels_kept) and kept < min(LEAST_KEPT, then.get("pixels_kept", 0)) - _KEPT_DRIFT:
        yield f"Image sizes have drifted {since}: the buckets keep only {kept:.0%} of the budget's pixels. {replan}"


def _old_graph(manifest: Manifest) -> Iterator[str]:
    white = manifest.decided.white
    if white not in (None, FULL_WHITE, manifest.fitted.get("white")):
        yield (
            "The stored TF Transform graph is older than the dataset's deep images, and would not scale a 16-bit PNG "
            f"from 0 to {white:,} as they are. Serve with data.export, or --rebuild to renew it."
        )
    misread = manifest.repairs.keys() & {"orientation", "transparency", "bit_depth", "color_space"}
    if misread and upgrade.lacks_graph_repairs(manifest):
        yield (
            "The stored TF Transform graph is from an earlier release, and would serve files like some of these "
            f"without their repair ({', '.join(sorted(misread))}). Serve with data.export, or --rebuild to renew it."
        )
