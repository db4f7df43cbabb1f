"""Warnings about look-alikes that the build could not, or must not, keep in one split."""

from collections import Counter
from collections.abc import Iterator

from beam_pipeline.options.settings import Settings
from beam_pipeline.planning.look_alikes.counts import LookAlikeCounts
from beam_pipeline.planning.look_alikes.settling import OTHER_LABELS
from beam_pipeline.planning.look_alikes.shares import is_far, is_near
from beam_pipeline.planning.summary import Summary
from beam_pipeline.text import counted, quoted

_LISTS_ALL = "`beam-pipeline info OUTPUT --look-alikes` lists all"


def look_alike_warnings(summary: Summary, settings: Settings) -> Iterator[str]:
    """Groups of nothing but identical files have their own warnings."""
    found, sizes = summary.look_alikes, summary.split_counts()
    for _, (first, *others) in found.examples["across_splits"][:1]:
        other = next((it for it in others if it.split != first.split), others[0])
        leaks = ((split, count) for split in sizes if (count := found.twin_in_train[split]))
        shares = "".join(f"{count / sizes[split]:.1%} of {split} has a twin in train. " for split, count in leaks)
        yield (
            f"Look-alikes are in more than one split ({counted(found.totals['across_splits'], 'group')}, such as "
            f"{quoted(first.path)} and {quoted(other.path)}), which flatters validation scores. {shares}"
            f"{_LISTS_ALL}, and --look-alikes drop leaves out the copies in train."
        )
    for _, (first, *others) in found.examples["across_labels"][:1]:
        other = next((it for it in others if it.label != first.label), others[0])
        yield (
            f"Look-alikes have different labels ({counted(found.totals['across_labels'], 'group')}, such as "
            f"{quoted(first.path)} and {quoted(other.path)}). {_LISTS_ALL}."
        )
    if count := summary.totals[OTHER_LABELS]:
        yield (
            f"Left out {counted(count, 'look-alike')} whose labels differ from those of the copy that was kept, such "
            f"as {quoted(summary.examples[OTHER_LABELS][0][0])}. Check that the kept labels are right. {_LISTS_ALL}."
        )
    yield from _missed_shares(Counter({it: sizes.get(it, 0) for it in settings.generated_splits}), found, settings)


def _missed_shares(sizes: Counter[str], found: LookAlikeCounts, settings: Settings) -> Iterator[str]:
    """Only those that would be met if each group were one image, since tiny classes miss shares too."""
    distinct = Counter({split: count - found.extra[split] for split, count in sizes.items()})
    for split, share in settings.split or ():
        if is_far(sizes[split], share * sizes.total()) and is_near(distinct[split], share * distinct.total()):
            yield (
                f"{split} has {sizes[split] / sizes.total():.0%} of the images, where --split asks for {share:.0%}, "
                "because look-alikes share a split. --look-alikes drop keeps one of each group."
            )
