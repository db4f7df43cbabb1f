"""What has changed since the previous version, from the listing alone."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from beam_pipeline.errors import BuildError
from beam_pipeline.format.manifest import Manifest
from beam_pipeline.format.rows import FOLDER, GONE, LISTED, PENDING, REASONS, REJECTED, WRITTEN, Row
from beam_pipeline.settings import Settings
from beam_pipeline.sources.folders import FolderSurvey, Layout, read_layout
from beam_pipeline.sources.listing import IMAGE_SUFFIXES, suffix
from beam_pipeline.sources.not_classes import Clues
from beam_pipeline.tally import Sample, Tally
from beam_pipeline.text import counted, printable, quoted, some

# These depend on other files, so each run decides them again. The header is known.
_RELATIVE = ("duplicate", "loose_image", "outside_splits")
_MISSING = "changed_during_run"
_MOST_MISSING = 0.5  # whatever --max-rejected says, which may be 1 for a folder full of bad files


def compare(rows: Iterable[Row], reopen_left_out: bool) -> list[Row]:
    """Joins listed rows with the previous version's, which come marked as `change="previous"`.

    A file that must be opened comes back as LISTED. A removed image comes back as GONE.
    """
    listed: list[Row] = []
    previous: dict[str, Row] = {}
    for row in rows:
        if row.change:
            previous[row.path] = row._replace(change=None)
        else:
            listed.append(row)
    current = [_compared(row, previous.pop(row.path, None), reopen_left_out) for row in listed]
    return current + [row._replace(status=GONE, change="removed") for row in previous.values() if row.status == WRITTEN]


def _compared(row: Row, old: Row | None, reopen_left_out: bool) -> Row:
    if row.status == FOLDER:
        return row
    if old is None:
        return row._replace(change="added")
    if old.stamp != row.stamp or row.status != LISTED or (old.status != WRITTEN and reopen_left_out):
        return row._replace(split=old.split, change="changed" if old.status == WRITTEN else "added")
    if old.reason in _RELATIVE and old.height:
        return old._replace(status=PENDING, reason=None, detail=None, change="added")
    return old


@dataclass
class Rejects(Tally):
    statuses: Counter[str] = field(default_factory=Counter)
    reasons: Counter[str] = field(default_factory=Counter)
    examples: Sample[tuple[str, str]] = field(default_factory=Sample)  # paths, with a detail

    def add(self, rows: Iterable[Row]) -> None:
        for row in rows:
            self.statuses[row.status] += 1
            is_missing = row.reason == _MISSING and (row.height or suffix(row.path) in IMAGE_SUFFIXES)
            if row.reason and (row.status == REJECTED or is_missing):
                self.reasons[row.reason] += 1
                self.examples.add(row.reason, (row.path, row.detail or ""))

    def check_missing(self, settings: Settings) -> None:
        """Images that were listed, and then could not be read as listed."""
        missing = self.reasons[_MISSING]
        listed = missing + sum(self.statuses[status] for status in (PENDING, WRITTEN, REJECTED))
        if missing and missing / listed > min(settings.max_rejected, _MOST_MISSING):
            limit = f"--max-rejected, {settings.max_rejected:g}" if settings.max_rejected < _MOST_MISSING else "half"
            raise BuildError(
                f"{missing:,} of {counted(listed, 'image')} ({missing / listed:.1%}) vanished or changed during the "
                f"run, such as {quoted(self.examples[_MISSING][0][0])}. That is more than {limit}, so nothing was "
                "published. Check that the input is in place and that its disk is mounted, and run again."
            )

    def check(self, settings: Settings) -> None:
        self.check_missing(settings)
        rejected, images = self.statuses[REJECTED], self.statuses[PENDING] + self.statuses[WRITTEN]
        if not rejected and not images:
            raise BuildError("No image is left to write: all were left out by an option.")
        if images and rejected / (rejected + images) <= settings.max_rejected:
            return
        commonest = sorted(self.reasons.keys() - {_MISSING}, key=lambda reason: (-self.reasons[reason], reason))[:4]
        lines = []
        for reason in commonest:
            paths, details = map(list, zip(*self.examples[reason], strict=True))
            first = f". The first: {printable(details[0])}" if details[0] else ""
            lines.append(f"  {self.reasons[reason]:,} {reason} ({REASONS[reason]}): {some(paths)}{first}")
        raise BuildError(
            f"{rejected:,} of {counted(rejected + images, 'image')} ({rejected / (rejected + images):.1%}) "
            f"were rejected, and --max-rejected is {settings.max_rejected:g}, so nothing was published.\n"
            + "\n".join(lines)
            + "\n"
            "Fix or remove those files" + (", or raise --max-rejected." if images else ".")
        )


@dataclass
class Survey(Tally):
    """The input as a whole, before labels mean anything."""

    folders: FolderSurvey = field(default_factory=FolderSurvey)
    clues: Clues = field(default_factory=Clues)
    rejects: Rejects = field(default_factory=Rejects)

    def add(self, rows: list[Row]) -> None:
        self.folders.add(rows)
        self.clues.add(rows)
        self.rejects.add(rows)

    def layout(self, source: str, settings: Settings, previous: Manifest | None, doubt_classes: bool) -> Layout:
        statuses = self.rejects.statuses
        if not self.folders.images:
            if statuses[REJECTED]:
                self.rejects.check(settings)
            files = statuses.total() - statuses[FOLDER] - statuses[GONE]
            raise BuildError(
                f"There are no images in {quoted(source)}, among its {counted(files, 'file')}. "
                "Give the folder that holds the class folders, and check that its disk is mounted."
            )
        layout = read_layout(self.folders, settings, previous)
        if doubt_classes:
            self.clues.check(source, has_splits=layout.kind == "splits")
        return layout

    def check_losses(self, source: str, latest: Manifest) -> None:
        had, statuses = latest.counts[WRITTEN], self.rejects.statuses
        # A rebuild compares no paths, so there only the count can tell.
        lost = max(statuses[GONE], had - statuses[PENDING] - statuses[WRITTEN] - statuses[REJECTED])
        if lost > had / 2:
            raise BuildError(
                f"{lost:,} of the dataset's {counted(had, 'image')} are no longer in {quoted(source)}. "
                "Check that it is the right folder and that its disk is mounted. If they are meant to go, add "
                "--allow-removals."
            )
