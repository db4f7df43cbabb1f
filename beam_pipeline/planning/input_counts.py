"""The input as a whole, before labels mean anything: how to read it, and the reasons to refuse it."""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from beam_pipeline.errors import BuildError
from beam_pipeline.format.manifest import Overview
from beam_pipeline.format.reasons import REJECTED, WRITTEN
from beam_pipeline.format.samples import Sample, change_time_hash
from beam_pipeline.format.upgrade import has_old_rules, postpones_look_hashes
from beam_pipeline.options.settings import Settings
from beam_pipeline.planning.dataset import kinds_given
from beam_pipeline.planning.deciding import Evidence
from beam_pipeline.planning.findings import REBUILD, Findings
from beam_pipeline.planning.losses import Losses
from beam_pipeline.planning.refusals import FileCounts
from beam_pipeline.sources.annotations.source import Surveyed
from beam_pipeline.sources.archives.findings import ArchiveFindings
from beam_pipeline.sources.inputs.companions import pattern_like
from beam_pipeline.sources.inputs.selection import Selection, is_too_small
from beam_pipeline.sources.labels.folders import FOLDER, FolderCounts, Layout, Reading, label_source, read_layout
from beam_pipeline.sources.labels.mask_clues import MaskClues
from beam_pipeline.sources.labels.not_classes import LayoutClues
from beam_pipeline.sources.labels.split_folders import SplitFolders
from beam_pipeline.sources.tables.path_column import nothing_matches
from beam_pipeline.sources.tables.table import Table
from beam_pipeline.tally import Smallest, Tally
from beam_pipeline.text import counted, quoted


class RunContext(NamedTuple):
    """What a run knows before it has seen the input."""

    source: str  # the input's root
    settings: Settings
    latest: Overview | None
    previous: Overview | None  # the version that it builds on, which a rebuild has not
    has_label_option: bool  # the user has said what the folders are
    allow_removals: bool
    archives: ArchiveFindings


@dataclass
class InputCounts(Tally):
    folders: FolderCounts = field(default_factory=FolderCounts)
    clues: LayoutClues = field(default_factory=LayoutClues)
    masks: MaskClues = field(default_factory=MaskClues)
    files: FileCounts = field(default_factory=FileCounts)
    findings: Findings = field(default_factory=Findings)
    evidence: Evidence = field(default_factory=Evidence)
    losses: Losses = field(default_factory=Losses)
    reasons: Counter[str | None] = field(default_factory=Counter)
    change_times: Counter[None] = field(default_factory=Counter)  # the sum of their hashes
    unhashed: Counter[bool] = field(default_factory=Counter)  # images with no look-alike hash; True for new ones
    matched_tables: set[int] = field(default_factory=set)  # each a bit for each table that names some file
    matched_annotations: set[int] = field(default_factory=set)  # likewise
    paths: Smallest[str] = field(default_factory=lambda: Smallest(1))  # of an image, left out or not

    def add(self, samples: list[Sample], settings: Settings, latest: Overview | None) -> None:
        self.folders.add(samples, settings)
        self.masks.add(samples, Selection.of(settings))
        self.files.add(samples)
        self.findings.add(samples, settings, latest)
        self.evidence.add(samples, settings)
        if latest:
            self.losses.add(samples, settings, bool(latest.archives.get("gives")))
        else:
            self.clues.add(s for s in samples if not s.is_image or _is_classed_by_its_path(s, settings))
        self.reasons.update(sample.reason for sample in samples if sample.left_out)
        self.change_times[None] += sum(change_time_hash(sample.source) for sample in samples if not sample.is_removed)
        self.unhashed.update(
            not it.stored for it in samples if it.lacks_look_hash and not is_too_small(it, settings.min_side)
        )
        self.matched_tables.update(sample.raw.tables for sample in samples if sample.raw)
        if settings.is_annotated:
            self.matched_annotations.update(sample.raw.annotations for sample in samples if sample.raw)
            for sample in samples:
                if sample.header:
                    self.paths.add(None, sample.path)

    def layout(self, run: RunContext, tables: Sequence[Table], annotations: Sequence[Surveyed]) -> Layout:
        """The checks that --allow-removals cannot fix come first."""
        settings = run.settings
        self.findings.check_offline()
        self.files.check_missing(settings)
        self._check_labels(run, tables)
        self._check_annotations(annotations)
        if run.latest and not run.allow_removals:
            self.losses.check_images(run.source, run.latest)
            self.losses.check_targets(
                run.latest, settings, kinds_given(settings, annotations, run.latest.archives.get("gives", ()))
            )
        self._check_any_image(run)
        layout = read_layout(self.folders, settings, run.previous)
        if not run.latest and not run.has_label_option:
            self.clues.check(run.source, layout.reading.folders)
        reading = self._decided(self._reading(run, layout.reading.folders), run, annotations)
        seeks = self._seeks_look_alikes(run, reading.folders)
        reading = dataclasses.replace(
            reading, seeks_look_alikes=seeks, unhashed=self.unhashed.total(), archives=run.archives
        )
        return dataclasses.replace(layout, reading=reading, tables=tables, annotations=annotations)

    def _reading(self, run: RunContext, folders: SplitFolders) -> Reading:
        doubtful = None if run.settings.is_annotated else self.masks.among_the_images()
        seem_masks = f"Files such as {quoted(doubtful or '')} seem to be masks, and are taken as images."
        before = run.latest.settings if run.latest else None
        warnings = [*run.archives.warnings, *self.findings.warnings(self.files.statuses[WRITTEN], run.settings, before)]
        misreadings: list[str] = []
        if has_old_rules(run.previous):
            misreadings += [*self._other_split_folders(run, folders), *self.findings.misreadings()]
            misreadings += [f"{seem_masks} {REBUILD} leaves them out, or asks."] * bool(doubtful)
        else:
            self._check_masks(run, doubtful)
            warnings += [f"{seem_masks} {_about_masks(doubtful)}"] if doubtful else []
        takes_masks = bool(doubtful) and not has_old_rules(run.previous)
        has_masks, change_times = bool(self.masks.left_out()), self.change_times[None]
        return Reading(folders, has_masks, takes_masks, change_times, tuple(misreadings), tuple(warnings))

    def _decided(self, reading: Reading, run: RunContext, annotations: Sequence[Surveyed]) -> Reading:
        decided = self.evidence.decide(run.settings, run.previous, annotations)
        warnings = (*reading.warnings, *self.evidence.scans.warnings(decided))
        rare_classes = self.evidence.rare_classes(run.settings, decided.masks)
        return dataclasses.replace(reading, warnings=warnings, decided=decided, rare_classes=rare_classes)

    def _seeks_look_alikes(self, run: RunContext, folders: SplitFolders) -> bool:
        """A dataset that has its hashes keeps them up, even if it is left with one split."""
        settings, previous = run.settings, run.previous
        if settings.look_alikes == "ignore" or postpones_look_hashes(previous, settings, self.unhashed[True] > 0):
            return False
        has_several_splits = settings.splits_look_alikes or len(self.folders.splits(folders)) > 1
        return bool(settings.look_alikes or has_several_splits or (previous and previous.look_alikes))

    def _other_split_folders(self, run: RunContext, folders: SplitFolders) -> Iterator[str]:
        """Ignores folders that agree with the images' own splits."""
        counts = self.folders
        try:
            found = counts.split_folders(run.settings, None)
        except BuildError as question:
            yield f"Some folders seem to be splits, and are not read as such. {REBUILD} would ask: {question}"
            return
        for parts in sorted(counts.images):
            (split, _, below), (new_split, _, new_below) = folders.place(parts), found.place(parts)
            is_elsewhere = (split or "train") != (new_split or "train") and new_split not in counts.given_splits
            if is_elsewhere or (counts.labelled[parts] and below[:1] != new_below[:1]):
                folder = quoted("/".join(parts))
                yield f"Folders such as {folder} name splits, and are not read as such. {REBUILD} reads them."
                return

    def _check_masks(self, run: RunContext, doubtful: str | None) -> None:
        settings = run.settings
        has_other_targets = settings.lists_images or settings.captions
        if run.has_label_option and not has_other_targets:  # beside those, --label none is no word on the folders
            return
        if doubtful and not (run.latest and run.latest.takes_masks_as_images):
            raise BuildError(
                f"Files such as {quoted(doubtful)} seem to be masks, and would become training images. "
                f"{_about_masks(doubtful)} If they are images of their own, take them back with --exclude "
                f"{quoted('!' + pattern_like(doubtful))}."
            )
        if (mask := self.masks.left_out()) and not run.latest and not has_other_targets:
            raise BuildError(
                f"The images in {quoted(run.source)} have masks beside them, such as {quoted(mask)}, which a build "
                f"would not use. {_about_masks(mask)}"
            )

    def _check_labels(self, run: RunContext, tables: Sequence[Table]) -> None:
        for table in tables:
            if not any(bits >> table.number & 1 for bits in self.matched_tables):
                raise nothing_matches(table)
        if run.settings.captions and self.files.statuses[WRITTEN] and not self.reasons["caption"]:
            raise BuildError(
                f"No image in {quoted(run.source)} has a caption: a .txt or .caption file beside it, such as 1.txt or "
                "1.png.txt for 1.png. Add those, or give --no-captions."
            )

    def _check_annotations(self, annotations: Sequence[Surveyed]) -> None:
        """Where the input has no image at all, another check says so."""
        for source, _ in annotations:
            if self.paths[None] and not any(bits >> source.number & 1 for bits in self.matched_annotations):
                first = next(source.annotations(), None)
                if first is None and source.format == "table" and any(self.matched_annotations):
                    continue  # an export's empty split
                found = f"It has {quoted(first.image[:200])}" if first else "It has none that counts"
                raise source.refusal(
                    f"names none of the images. {found}, and a real path is {quoted(self.paths[None][0])}. "
                    f"{source.pairing_rule}."
                )

    def _check_any_image(self, run: RunContext) -> None:
        if self.files.statuses[WRITTEN]:
            return
        if self.files.statuses[REJECTED]:
            self.files.check(run.settings)
        files, advice = sum(self.files.by_status().values()), "Give the folder that holds the class folders, and"
        if excluded := self.reasons["excluded"]:
            advice = f"--include and --exclude left out {excluded:,}. Compare them with the paths below INPUT, and"
        elif masks := self.reasons["mask"]:
            advice = f"{masks:,} were taken for masks. Give --masks a folder or a glob that takes only those, and"
        raise BuildError(
            f"There are no images in {quoted(run.source)}, among its {counted(files, 'file')}. "
            f"{advice} check that its disk is mounted."
        )


def _is_classed_by_its_path(image: Sample, settings: Settings) -> bool:
    return label_source(image, settings) == FOLDER and not (image.raw and image.raw.folder is not None)


def _glob_like(mask: str) -> str:
    pattern = pattern_like(mask)
    return f"INPUT/**/{pattern}{'*' * pattern.endswith('/')}"


def _about_masks(mask: str) -> str:
    return (
        f"For segmentation, give --masks their folder, or a glob such as {quoted(_glob_like(mask))}. "
        f"Else leave them out with --exclude {quoted(pattern_like(mask))}."
    )
