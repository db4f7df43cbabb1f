"""What has changed since the previous version, from the listing alone."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from beam_pipeline.errors import BuildError
from beam_pipeline.images.labels import FolderSurvey, Layout, read_layout
from beam_pipeline.settings import Settings
from beam_pipeline.store.manifest import Manifest
from beam_pipeline.store.rows import FOLDER, GONE, LISTED, PENDING, REASONS, REJECTED, WRITTEN, Row
from beam_pipeline.tally import Sample, Tally
from beam_pipeline.text import counted, quoted, some

# These depend on other files, so each run decides them again. The header is known.
_RELATIVE = ("duplicate", "loose_image", "outside_splits")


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
    examples: Sample[str] = field(default_factory=Sample)

    def add(self, rows: Iterable[Row]) -> None:
        for row in rows:
            self.statuses[row.status] += 1
            if row.status == REJECTED and row.reason:
                self.reasons[row.reason] += 1
                self.examples.add(row.reason, row.path)

    def check(self, settings: Settings) -> None:
        rejected, images = self.statuses[REJECTED], self.statuses[PENDING] + self.statuses[WRITTEN]
        if not rejected and not images:
            raise BuildError("No image is left to write: all were left out by an option, or changed during the run.")
        if images and rejected / (rejected + images) <= settings.max_rejected:
            return
        commonest = sorted(self.reasons.items(), key=lambda item: (-item[1], item[0]))[:4]
        lines = [
            f"  {count:,} {reason} ({REASONS[reason]}): {some(self.examples[reason])}" for reason, count in commonest
        ]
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
    rejects: Rejects = field(default_factory=Rejects)

    def add(self, rows: list[Row]) -> None:
        self.folders.add(rows)
        self.rejects.add(rows)

    def layout(self, source: str, settings: Settings, previous: Manifest | None = None) -> Layout:
        statuses = self.rejects.statuses
        if not self.folders.images:
            if statuses[REJECTED]:
                self.rejects.check(settings)
            files = statuses.total() - statuses[FOLDER] - statuses[GONE]
            raise BuildError(
                f"There are no images in {quoted(source)}, among its {counted(files, 'file')}. "
                "Give the folder that holds the class folders, and check that its disk is mounted."
            )
        return read_layout(self.folders, settings, previous.layout if previous else None)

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
