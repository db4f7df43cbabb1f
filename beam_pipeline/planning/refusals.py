"""Counts of the whole input, and the reasons to refuse a build that they show."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from beam_pipeline.errors import BuildError
from beam_pipeline.format.manifest import Overview
from beam_pipeline.format.reasons import IGNORED, REASONS, REJECTED, WRITTEN
from beam_pipeline.format.samples import IMAGE_SUFFIXES, Sample, suffix
from beam_pipeline.settings import Settings
from beam_pipeline.sources.annotations.source import Surveyed
from beam_pipeline.sources.folders import FOLDER, FolderCounts, Layout, label_source, read_layout
from beam_pipeline.sources.not_classes import LayoutClues
from beam_pipeline.sources.tables.path_column import nothing_matches
from beam_pipeline.sources.tables.table import Table
from beam_pipeline.tally import Smallest, Tally
from beam_pipeline.text import counted, printable, quoted, some

_REMOVED = "removed"
_MISSING = "changed_during_run"
_MOST_MISSING = 0.5  # whatever --max-rejected says, which may be 1 for a folder full of bad files


@dataclass
class FileCounts(Tally):
    """Files by status, and the images that could not be used. WRITTEN includes those that are still to be written."""

    statuses: Counter[str | None] = field(default_factory=Counter)
    reasons: Counter[str] = field(default_factory=Counter)
    examples: Smallest[tuple[str, str]] = field(default_factory=Smallest)  # paths, with a detail

    def add(self, samples: Iterable[Sample]) -> None:
        for sample in samples:
            self.statuses[_REMOVED if sample.is_removed else sample.status] += 1
            if sample.left_out:
                status, reason, detail = sample.left_out
                is_missing = reason == _MISSING and (sample.header or suffix(sample.path) in IMAGE_SUFFIXES)
                if status == REJECTED or is_missing:
                    self.reasons[reason] += 1
                    self.examples.add(reason, (sample.path, detail or ""))

    def by_status(self) -> dict[str, int]:
        return {status: self.statuses[status] for status in (WRITTEN, REJECTED, IGNORED)}

    def rejected_share(self) -> float:
        return self.statuses[REJECTED] / (self.statuses[REJECTED] + self.statuses[WRITTEN])

    def check_missing(self, settings: Settings) -> None:
        """Images that were listed, and then could not be read as listed."""
        missing = self.reasons[_MISSING]
        listed = missing + self.statuses[WRITTEN] + self.statuses[REJECTED]
        if missing and missing / listed > min(settings.max_rejected, _MOST_MISSING):
            limit = f"--max-rejected, {settings.max_rejected:g}" if settings.max_rejected < _MOST_MISSING else "half"
            raise BuildError(
                f"{missing:,} of {counted(listed, 'image')} ({missing / listed:.1%}) vanished or changed during the "
                f"run, such as {quoted(self.examples[_MISSING][0][0])}. That is more than {limit}, so nothing was "
                "published. Check that the input is in place and that its disk is mounted, and run again."
            )

    def check(self, settings: Settings) -> None:
        self.check_missing(settings)
        rejected, images = self.statuses[REJECTED], self.statuses[WRITTEN]
        if not rejected and not images:
            raise BuildError("No image is left to write: all were left out by an option.")
        if images and self.rejected_share() <= settings.max_rejected:
            return
        commonest = sorted(self.reasons.keys() - {_MISSING}, key=lambda reason: (-self.reasons[reason], reason))[:4]
        lines = []
        for reason in commonest:
            paths, details = map(list, zip(*self.examples[reason], strict=True))
            first = f". The first: {printable(details[0])}" if details[0] else ""
            lines.append(f"  {self.reasons[reason]:,} {reason} ({REASONS[reason]}): {some(paths)}{first}")
        raise BuildError(
            f"{rejected:,} of {counted(rejected + images, 'image')} ({self.rejected_share():.1%}) "
            f"were rejected, and --max-rejected is {settings.max_rejected:g}, so nothing was published.\n"
            + "\n".join(lines)
            + "\n"
            "Fix or remove those files" + (", or raise --max-rejected." if images else ".")
        )


@dataclass
class InputCounts(Tally):
    """The input as a whole, before labels mean anything."""

    folders: FolderCounts = field(default_factory=FolderCounts)
    clues: LayoutClues = field(default_factory=LayoutClues)
    files: FileCounts = field(default_factory=FileCounts)
    notes: Counter[str | None] = field(default_factory=Counter)  # files by reason; and "dropped", from the dataset
    matched_tables: set[int] = field(default_factory=set)  # each a bit for each table that names some file
    matched_annotations: set[int] = field(default_factory=set)  # likewise
    paths: Smallest[str] = field(default_factory=lambda: Smallest(1))  # of an image, left out or not

    def add(self, samples: list[Sample], settings: Settings) -> None:
        self.folders.add(samples, settings)
        self.clues.add(s for s in samples if not s.is_image or label_source(s, settings) == FOLDER)
        self.files.add(samples)
        self.matched_tables.update(sample.given.tables for sample in samples if sample.given)
        if settings.is_annotated:
            self.matched_annotations.update(s.given.annotated.sources for s in samples if s.given and s.given.annotated)
            for sample in samples:
                if sample.header:
                    self.paths.add(None, sample.path)
        for sample in samples:
            if sample.left_out:
                self.notes[sample.reason] += 1
                if sample.reason in ("excluded", "unlisted") and sample.change and sample.change.shard:
                    self.notes["dropped"] += 1

    def check_labels(self, source: str, settings: Settings, tables: Sequence[Table]) -> None:
        for table in tables:
            if not any(bits >> table.number & 1 for bits in self.matched_tables):
                raise nothing_matches(table)
        if settings.captions and self.files.statuses[WRITTEN] and not self.notes["caption"]:
            raise BuildError(
                f"No image in {quoted(source)} has a caption: a .txt or .caption file beside it, such as 1.txt for "
                "1.png. Add those, or give --no-captions."
            )

    def check_annotations(self, annotations: Sequence[Surveyed]) -> None:
        """Where the input has no image at all, `layout` says so."""
        for source, _ in annotations:
            if self.paths[None] and not any(bits >> source.number & 1 for bits in self.matched_annotations):
                first = next(source.annotations(), None)
                found = f"It has {quoted(first.image[:200])}" if first else "It has none that counts"
                raise source.refusal(
                    f"names none of the images. {found}, and a real path is {quoted(self.paths[None][0])}. "
                    f"{source.pairing_rule}."
                )

    def layout(
        self, source: str, settings: Settings, previous: Overview | None, doubt_classes: bool, tables: Sequence[Table]
    ) -> Layout:
        if not self.files.statuses[WRITTEN]:
            if self.files.statuses[REJECTED]:
                self.files.check(settings)
            files, advice = sum(self.files.by_status().values()), "Give the folder that holds the class folders, and"
            if excluded := self.notes["excluded"]:
                advice = f"--include and --exclude left out {excluded:,}. Compare them with the paths below INPUT, and"
            elif masks := self.notes["mask"]:
                advice = f"{masks:,} were taken for masks. Give --masks a folder that holds only those, and"
            raise BuildError(
                f"There are no images in {quoted(source)}, among its {counted(files, 'file')}. "
                f"{advice} check that its disk is mounted."
            )
        layout = read_layout(self.folders, settings, previous, tables)
        if doubt_classes:
            self.clues.check(source, has_splits=layout.kind == "splits")
        return layout

    def check_losses(self, source: str, latest: Overview) -> None:
        had, statuses = latest.counts[WRITTEN], self.files.statuses
        # A rebuild compares no paths, so there only the count can tell.
        lost = max(statuses[_REMOVED] + self.notes["dropped"], had - statuses[WRITTEN] - statuses[REJECTED])
        if lost > had / 2:
            or_else = ", or are excluded" * bool(self.notes["excluded"])
            or_else += ", or have no row in a table and no annotation" * bool(self.notes["unlisted"])
            raise BuildError(
                f"{lost:,} of the dataset's {counted(had, 'image')} are no longer in {quoted(source)}{or_else}. "
                "Check that it is the right folder and that its disk is mounted. If they are meant to go, add "
                "--allow-removals."
            )
