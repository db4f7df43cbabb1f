"""Files that a person must be told of: those that stop the build, and those whose fate could surprise."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from beam_pipeline.errors import BuildError
from beam_pipeline.format.manifest import Overview
from beam_pipeline.format.reasons import OFFLINE
from beam_pipeline.format.samples import Sample
from beam_pipeline.format.upgrade import has_old_rules
from beam_pipeline.options.settings import Settings
from beam_pipeline.sources.inputs.companions import LIKE_A_CAPTION, original_of
from beam_pipeline.sources.inputs.selection import Selection
from beam_pipeline.tally import Smallest, Tally
from beam_pipeline.text import counted, printable, quoted, some

_NAMED = 100  # files of each kind
_RETURNED, _LIKE_A_BACKUP = "returned", "like a backup"
REBUILD = "This dataset keeps the reading of the release that built it. --rebuild"


@dataclass
class Findings(Tally):
    counts: Counter[str] = field(default_factory=Counter)
    examples: Smallest[tuple[str, str]] = field(default_factory=lambda: Smallest(_NAMED))  # paths, with a detail

    def add(self, samples: Iterable[Sample], settings: Settings, latest: Overview | None) -> None:
        before, may_hold_backups = latest.settings if latest else None, has_old_rules(latest)
        has_new_choice = before and (before.include, before.exclude) != (settings.include, settings.exclude)
        old_choice = Selection.of(before) if before and has_new_choice else None
        for sample in samples:
            if sample.reason in (OFFLINE, "archive"):
                self._note(sample.reason, sample)
            elif sample.detail == LIKE_A_CAPTION:
                self._note(sample.detail, sample)
            elif sample.is_image:
                if may_hold_backups and original_of(sample.path):
                    self._note(_LIKE_A_BACKUP, sample)
                if old_choice and not old_choice.takes(sample.path):
                    self._note(_RETURNED, sample)

    def _note(self, kind: str, sample: Sample) -> None:
        self.counts[kind] += 1
        self.examples.add(kind, (sample.path, sample.detail or ""))

    def _some(self, kind: str, limit: int = 3) -> str:
        return some([path for path, _ in self.examples[kind]], limit, self.counts[kind])

    def check_offline(self) -> None:
        if count := self.counts[OFFLINE]:
            raise BuildError(
                f"The input has {counted(count, 'object')} in an archive tier such as Glacier, where they cannot be "
                f"read: {self._some(OFFLINE, _NAMED)}.\nRestore them with `aws s3api restore-object` and run again "
                "once that is done, or leave them out with --exclude."
            )

    def _archives(self) -> str:
        path, detail = self.examples["archive"][0]
        first = f"{self._some('archive')}. The first" if self.counts["archive"] > 1 else quoted(path)
        return f"{first} {printable(detail)}."

    def misreadings(self) -> Iterator[str]:
        """Of a dataset with the first layout rules."""
        if count := self.counts[_LIKE_A_BACKUP]:
            yield (
                f"Named like backups, and counted as images: {counted(count, 'file')}, {self._some(_LIKE_A_BACKUP)}. "
                f"{REBUILD} leaves out those whose originals are there."
            )
        if count := self.counts["archive"]:
            yield (
                f"The images of {counted(count, 'archive')} are not in the dataset: {self._archives()} "
                f"{REBUILD} reads archives."
            )

    def warnings(self, images: int, settings: Settings, before: Settings | None) -> Iterator[str]:
        if before:
            yield from self._changed_choice(settings, before)
        if self.counts[LIKE_A_CAPTION] > images / 2 and not (settings.has_text or settings.annotations):
            yield (
                f"Most images have a text file of their name, such as {quoted(self.examples[LIKE_A_CAPTION][0][0])}. "
                "If those are captions, add --captions."
            )

    def _changed_choice(self, settings: Settings, before: Settings) -> Iterator[str]:
        for flag, then, now in (
            ("--exclude", before.exclude, settings.exclude),
            ("--include", before.include, settings.include),
        ):
            if went := [pattern for pattern in then or () if pattern not in (now or ())]:
                yield (
                    f"{flag} replaces the stored patterns, so these no longer apply: {some(went, len(went))}. "
                    f"To keep one, give it in another {flag}."
                )
        if count := self.counts[_RETURNED]:
            names = self._some(_RETURNED, 10)
            yield f"This version has {counted(count, 'image')} that the earlier patterns left out: {names}."
