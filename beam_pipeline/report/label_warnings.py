"""Warnings about the choice of files, and about labels from tables and captions."""

from collections.abc import Iterator

from beam_pipeline.format.reasons import NO_FILE
from beam_pipeline.options.settings import Settings, naming_noun
from beam_pipeline.planning.dataset import DatasetPlan
from beam_pipeline.planning.summary import Summary
from beam_pipeline.sources.inputs.companions import NAMED_AS_A_MASK, pattern_like
from beam_pipeline.sources.tables.tags import DIVIDERS, MARKS
from beam_pipeline.targets.tags import TagCounts
from beam_pipeline.targets.text import TextCounts
from beam_pipeline.targets.values import ValueCounts
from beam_pipeline.text import counted, quoted, some

_LISTS_ALL = "`beam-pipeline info OUTPUT --unmatched` lists all."
_UNLISTED = {"ignore": "left out", "unlabelled": "kept without a target", "folder": "labelled by their paths"}


def label_warnings(summary: Summary, dataset: DatasetPlan, settings: Settings) -> Iterator[str]:
    if count := summary.duplicates["groups_across_splits"]:
        yield (
            f"Images of one group are in more than one split ({counted(count, 'group')}, such as "
            f"{quoted(summary.examples['groups_across_splits'][0][0])}), which flatters validation scores. "
            "Only the splits that --split makes keep a group together."
        )
    if count := summary.totals[NAMED_AS_A_MASK]:
        first = summary.examples[NAMED_AS_A_MASK][0][0]
        yield (
            f"Left out as the masks of other images: {counted(count, 'file')}, such as {quoted(first)}. If they are "
            f"images of their own, take them back with --exclude {quoted('!' + pattern_like(first))}."
        )
    if dataset.idle_patterns:
        yield (
            f"No file matches {some(dataset.idle_patterns)} of --include and --exclude. "
            "A pattern is compared with the path below INPUT."
        )
    yield from _unmatched(summary, settings)
    yield from _missing_targets(summary, dataset, settings)
    if dataset.tables and (divider := dataset.tables[0]["tag_divider"]) not in (None, MARKS):
        yield from _other_dividers(dataset.tags, divider)


def _other_dividers(tags: list[str], divider: str) -> Iterator[str]:
    if mixed := [tag for tag in tags if any(other in tag for other in DIVIDERS)]:
        yield f"Tags are divided by {divider!r}, so these stay whole although they hold another divider: {some(mixed)}."


def _unmatched(summary: Summary, settings: Settings) -> Iterator[str]:
    noun = naming_noun(settings.to_json())
    if count := summary.reasons[NO_FILE]:
        where, value = (quoted(text[:200]) for text in summary.examples[NO_FILE][0])
        yield f"No file was found for {counted(count, noun)}, such as {value} at {where}. {_LISTS_ALL}"
    if count := summary.without_row:
        yield (
            f"No {noun} names {counted(count, 'image')}, such as {quoted(summary.examples['unlisted'][0][0])}; "
            f"by --unlisted {settings.unlisted}, such images are {_UNLISTED[settings.unlisted]}. {_LISTS_ALL}"
        )


def _missing_targets(summary: Summary, dataset: DatasetPlan, settings: Settings) -> Iterator[str]:
    images, values, tags = summary.sizes.total(), summary.targets.of(ValueCounts), summary.targets.of(TagCounts).tags
    if "text" in dataset.kinds and (count := images - summary.targets.of(TextCounts).having.total()):
        yield f"No caption was found for {count:,} of {counted(images, 'image')}; their text is empty."
    if gaps := [name for at, name in enumerate(dataset.values) if values.present[at] < images]:
        yield f"Some images have no value in {some(gaps)}. A batch has NaN there, which the loss must leave out."
    if unused := [tag for tag in dataset.tags if not any(tags[split, tag] for split in summary.splits())]:
        yield f"No image has {counted(len(unused), 'tag')}: {some(unused)}. Such a tag keeps its id."
    for role, kind, names in (("label", "class", dataset.classes), ("tags", "tag", dataset.tags)):
        if role in settings.roles and not names:
            yield f"No image has a {kind}: the column {some(list(settings.roles[role]))} is empty."
