"""What has changed since the previous version, from the listing alone."""

from collections.abc import Iterable

from beam_pipeline.format.reasons import UNMATCHED
from beam_pipeline.format.samples import Change, Placement, Sample, Targets

ADDED, PREVIOUS = Change("added"), Change("previous")
# These depend on other files, so each run decides them again. The header is known, if the file has a good one.
_RELATIVE = ("duplicate", "loose_image", "outside_splits", "unlisted", "bad_annotation", "bad_mask")


def compare(samples: Iterable[Sample], reopen_left_out: bool) -> list[Sample]:
    """Joins listed samples with the previous version's, whose change is PREVIOUS.

    An unchanged file comes back as that version has it. A removed image comes back without header and record.
    """
    listed: list[Sample] = []
    previous: dict[str, Sample] = {}
    for sample in samples:
        if sample.change != PREVIOUS:
            listed.append(sample)
        elif sample.status != UNMATCHED:
            previous[sample.path] = sample
    current = [_compared(sample, previous.pop(sample.path, None), reopen_left_out) for sample in listed]
    for old in previous.values():
        if old.stored:
            current.append(old._replace(header=None, stored=None, change=Change("removed", old.stored.shard)))
    return current


def needs_opening(sample: Sample) -> bool:
    return not (sample.status or sample.is_folder or sample.is_removed)


def _compared(listed: Sample, old: Sample | None, reopen_left_out: bool) -> Sample:
    if listed.is_folder:
        return listed
    if old is None:
        return listed._replace(change=ADDED)
    hides_a_fault = old.reason == "unlisted" and not old.header
    if old.source != listed.source or listed.left_out or hides_a_fault or (old.left_out and reopen_left_out):
        change = Change("changed", old.stored.shard) if old.stored else ADDED
        if old.targets.group:  # while the file is left out, this keeps the group's place
            listed = listed._replace(targets=Targets(group=old.targets.group))
        return listed._replace(placement=Placement(old.split), change=change)
    if old.reason in _RELATIVE and old.header:
        return old._replace(left_out=None, change=ADDED)
    return old._replace(change=None)
