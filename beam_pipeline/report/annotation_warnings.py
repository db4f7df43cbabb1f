"""Warnings about boxes and masks."""

from collections.abc import Iterator

from beam_pipeline.format.decisions import MaskRule
from beam_pipeline.planning.dataset import DatasetPlan
from beam_pipeline.planning.findings import REBUILD
from beam_pipeline.planning.summary import Summary
from beam_pipeline.targets.boxes import ANNOTATED, FILLED, REPEATED, SWAPPED, BoxCounts
from beam_pipeline.targets.segmentation import MaskCounts
from beam_pipeline.text import counted, quoted, some


def annotation_warnings(summary: Summary, dataset: DatasetPlan) -> Iterator[str]:
    counts, images = summary.targets, summary.sizes.total()
    for _, survey in dataset.annotations:
        yield from survey.warnings
    yield from _clashing_ids(dataset)
    if "boxes" in dataset.kinds:
        yield from _boxes(counts.of(BoxCounts), images, summary.splits(), dataset.object_classes)
    if "segmentation" in dataset.kinds:
        yield from _masks(counts.of(MaskCounts), images, dataset.reading.decided.masks)
    if count := counts.turned[None]:
        yield (
            f"EXIF turns or mirrors {counted(count, 'image')}, such as {quoted(counts.turned_examples[None][0][0])}, "
            "and no stated size shows which way up they were annotated. Boxes and masks are taken to be of the upright "
            "image; check that in the drawings of a build's report."
        )


def _clashing_ids(dataset: DatasetPlan) -> Iterator[str]:
    first: dict[tuple[str, str], tuple[int, str]] = {}
    for source, survey in dataset.annotations:
        for number, name in survey.categories.items():
            earlier, other = first.setdefault((survey.split or "train", name), (number, source.name))
            if earlier != number:
                yield (
                    f"{quoted(other)} and {quoted(source.name)} give different ids to one class, {quoted(name)}. "
                    "Classes are merged by name, and category_ids has the ids of the first."
                )
                break


def _boxes(counts: BoxCounts, images: int, splits: list[str], classes: list[str]) -> Iterator[str]:
    for key, sentence in (
        ("clipped", "Clipped {} that reached outside the image, such as in {}."),
        ("empty", "Dropped {} with no width or no height, such as in {}."),
        (SWAPPED, "Put right the corners of {}, which were the wrong way round, such as in {}."),
        (REPEATED, "Dropped {} that repeated another exactly, such as in {}."),
        (FILLED, "The mask is a plain rectangle for {} without a polygon, such as in {}."),
        ("cropped_away", "The crop removed {}, such as in {}. Every other --fit keeps all."),
    ):
        if count := counts.totals[key]:
            yield sentence.format(counted(count, "box"), quoted(counts.examples[key][0]))
    if count := counts.totals["unread"]:
        kinds = sorted(counts.unread, key=lambda kind: (-counts.unread[kind], kind))
        named = ", ".join(f"{counts.unread[kind]:,} {quoted(kind)}" for kind in kinds[:5])
        yield (
            f"Left out {counted(count, 'shape')} without an area, such as in {quoted(counts.examples['unread'][0])}: "
            f"{named}{', and more' * bool(kinds[5:])}."
        )
    if count := images - counts.totals[ANNOTATED]:
        yield f"No boxes are annotated for {count:,} of {counted(images, 'image')}, so those seem to show no object."
    for split in splits:
        if not counts.having[split]:
            yield f"{split} has no object at all."
    elsewhere = [name for name in classes if any(counts.objects[split, name] for split in splits)]
    if counts.having["train"] and (missing := [it for it in elsewhere if not counts.objects["train", it]]):
        yield f"train has no object of {counted(len(missing), 'class')} that another split has: {some(missing)}."


def _masks(counts: MaskCounts, images: int, rule: MaskRule | None) -> Iterator[str]:
    if count := images - counts.having.total():
        yield f"No mask was found for {count:,} of {counted(images, 'image')}; their segmentation is all 255."
    if {value for _, value in counts.values} == {0}:
        yield "Every mask is 0 all over, so a model has nothing to learn from them."
    if not (rule and rule.keeps_indices and counts.with_255[False]) or counts.with_255[True]:
        return
    if {value for _, value in counts.values} <= {0, 255}:
        yield (
            "The masks have only the values 0 and 255, and 255 also marks padding, which a loss leaves out. "
            f"{REBUILD} stores them as 0 and 1."
        )
    else:
        yield (
            f"The value 255, which a loss leaves out, occurs only in {counted(counts.with_255[False], 'mask')} without "
            f"any class, such as that of {quoted(counts.examples[False][0])}. If it is a class there, say so with "
            "--mask-classes."
        )
