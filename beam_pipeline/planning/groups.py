"""Keeping the images of a group, such as a patient's, in one of the splits that --split makes."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

from beam_pipeline.format.samples import Sample
from beam_pipeline.options.split_names import split_order
from beam_pipeline.planning.duplicates import grouped
from beam_pipeline.text import stable_hash


class Together(NamedTuple):
    group: str | None  # from a table
    files: str | None = None


def together(sample: Sample) -> Together:
    """The same for the images that must share a split.

    Those are the images that look-alikes tie together, or else those of one group, or else those with the same bytes.
    """
    if sample.look and sample.look.unit:
        return Together(None, sample.look.unit)
    group = sample.targets.group
    return Together(group, None if group else sample.sha256 or f"/{sample.path}")


def by_group(samples: list[Sample]) -> Iterator[tuple[int, Sample]]:
    return ((stable_hash(repr(together(sample))), sample) for sample in samples)


def united(samples: list[Sample], generated: Collection[str]) -> list[Sample]:
    """Gives all images of a group the generated split that its members have, if any has one.

    They differ once an edit has joined two groups. The unchanged images then stay, and the others move. A removed or
    unlisted image counts too, so that a group whose files are all replaced stays where it was.
    """
    result: list[Sample] = []
    for members in grouped(samples, lambda sample: sample.targets.group):
        placed = [sample for sample in members if sample.targets.group and sample.split in generated]
        if not placed:
            result += members
            continue
        present = Counter(sample.split for sample in placed if sample.is_image)
        unchanged = Counter(sample.split for sample in placed if sample.is_image and not sample.change)
        splits = sorted({sample.split or "" for sample in placed}, key=split_order)
        split = max(splits, key=lambda name: (unchanged[name], present[name]))
        result += (
            sample.moved_to(split)
            if sample.is_image and (sample.split is None or sample.split in generated)
            else sample
            for sample in members
        )
    return result
