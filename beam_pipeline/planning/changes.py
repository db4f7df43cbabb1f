"""What has changed since the previous version: from the listing and, where that leaves a doubt, from the content."""

from collections.abc import Callable, Collection, Iterable

from beam_pipeline.format.reasons import ABSENT, UNMATCHED
from beam_pipeline.format.samples import Change, LeftOut, Look, Placement, Sample, Source
from beam_pipeline.targets import Targets

ADDED, PREVIOUS, RECHECKED = Change("added"), Change("previous"), Change("rechecked")
# These depend on other files, so each run decides them again. The header is known, if the file has a good one.
_RELATIVE = "duplicate look_alike too_small loose_image outside_splits unlisted bad_annotation bad_mask".split()
# These hold whatever the content, and outlast their image: its backup or mask must not take its place.
_BY_NAME = ("backup", "mask")
_EARLIER = "/"  # begins the path of an overwritten file's earlier content, and no listed one


def compare(
    samples: Iterable[Sample], reopen_left_out: bool, read_whole: Callable[[list[Sample]], list[Sample]]
) -> list[Sample]:
    """Joins listed samples with the previous version's. `read_whole` gives samples their SHA-256.

    An unchanged file comes back as that version has it. A removed one comes back without header and record, and so
    does the earlier content of an overwritten one, which lasts for this run.
    """
    listed, previous = _apart(samples)
    current, doubtful = [], {}
    for new in listed:
        old = previous.pop(new.path, None)
        if new.is_folder:
            current.append(new)
        elif old is None or _must_reopen(new, old, reopen_left_out):
            current += _as_new(new, old)
        elif not new.source.stamp.shows_no_edit_since(old.source.stamp):
            doubtful[new.path] = new, old
        elif new.source.ctime_ns != old.source.ctime_ns:
            doubtful[new.path] = new.rechecked(), old
        else:
            current.append(_kept(old, new, None))
    comparable = [new for new, old in doubtful.values() if old.sha256 and _may_be_the_same(new.source, old.source)]
    contents = {sample.path: sample.sha256 for sample in read_whole(comparable)}
    for path, (new, old) in doubtful.items():
        current += _compared(new, old, contents.get(path))
    return current + [_removed(old) for old in previous.values() if old.split]


def needs_opening(sample: Sample) -> bool:
    return not (sample.status or sample.is_folder or sample.is_removed)


def is_remembered(sample: Sample, generated: Collection[str]) -> bool:
    """Earlier contents are not, or each edit would add a row for good."""
    return sample.is_removed and sample.split in generated and not sample.path.startswith(_EARLIER)


def remembered(removed: Sample) -> Sample:
    """The row that keeps a removed file's split: for itself, for its copies and look-alikes, and for its group."""
    targets, absent = Targets(group=removed.targets.group), LeftOut(ABSENT, ABSENT)
    place, look = Placement(removed.split), removed.look and Look(removed.look.look_hash)
    source, digests = Source(removed.path), removed.digests
    return Sample(source, digests=digests, look=look, targets=targets, placement=place, left_out=absent)


def noted(rechecked: Sample) -> Sample:
    """The row that spares the next run from reading an image again. Only its stamps can have changed."""
    return Sample(rechecked.source).with_mask(rechecked.targets.segmentation)


def _apart(samples: Iterable[Sample]) -> tuple[list[Sample], dict[str, Sample]]:
    """The listed ones, and the previous version's as the last run left them."""
    listed, previous, notes = [], {}, []
    for sample in samples:
        if sample.change == RECHECKED:
            notes.append(sample)
        elif sample.change != PREVIOUS:
            listed.append(sample)
        elif sample.status != UNMATCHED:
            previous[sample.path] = sample
    for note in notes:
        if (old := previous.get(note.path)) and bool(old.left_out) == bool(note.left_out):
            newer = note if note.left_out else old._replace(source=note.source).with_mask(note.targets.segmentation)
            if (newer.source, newer.targets) != (old.source, old.targets):
                previous[note.path] = newer.rechecked()
    return listed, previous


def _must_reopen(listed: Sample, old: Sample, reopen_left_out: bool) -> bool:
    if listed.left_out or old.source.mtime_ns == -1:
        return True
    hides_a_fault = old.reason == "unlisted" and not old.header
    return bool(old.left_out) and (reopen_left_out or hides_a_fault or old.status == ABSENT)


def _may_be_the_same(listed: Source, old: Source) -> bool:
    return listed.bytes == old.bytes and not listed.is_offline


def _compared(listed: Sample, old: Sample, sha256: str | None) -> list[Sample]:
    """For a file with another stamp. Unless only the change time has moved, its published row is written again."""
    only_change_time = listed.source.is_rechecked
    if (sha256 and sha256 == old.sha256) or (only_change_time and old.reason in _BY_NAME):
        change = Change("changed", old.stored.shard) if old.stored and not only_change_time else None
        return [_kept(old._replace(source=listed.source), listed, change)]
    return _as_new(listed, old)


def _as_new(listed: Sample, old: Sample | None) -> list[Sample]:
    """It is followed by its earlier content, if that has a split to pass on."""
    if old is None:
        return [listed._replace(change=ADDED)]
    is_known = bool(old.split and old.sha256)
    change = Change("changed", old.stored.shard, is_known) if old.stored else Change("added", None, is_known)
    # While the file is left out, its group keeps the group's place.
    targets = listed.targets._replace(group=old.targets.group)  # a caption in an archive has been read already
    new = listed._replace(targets=targets, placement=Placement(old.split), change=change)
    earlier = old._replace(source=Source(_EARLIER + old.path), targets=Targets(), stored=None)
    return [new, _removed(earlier)] if is_known else [new]


def _kept(old: Sample, listed: Sample, change: Change | None) -> Sample:
    if listed.raw:
        old = old._replace(raw=listed.raw)
    if old.reason in _RELATIVE and old.header:
        return old._replace(left_out=None, change=ADDED)
    return old._replace(change=change)


def _removed(old: Sample) -> Sample:
    change = Change("removed", old.stored.shard if old.stored else None)
    return old._replace(header=None, stored=None, left_out=None, change=change)
