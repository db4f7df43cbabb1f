"""Files by status, and refusing a build in which too many are bad or have vanished."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from beam_pipeline.errors import BuildError
from beam_pipeline.format.reasons import IGNORED, REASONS, REJECTED, WRITTEN
from beam_pipeline.format.samples import IMAGE_SUFFIXES, Sample, suffix
from beam_pipeline.options.settings import Settings
from beam_pipeline.tally import Smallest, Tally
from beam_pipeline.text import counted, printable, quoted, some

_MISSING = "changed_during_run"
_MOST_MISSING = 0.5  # whatever --max-rejected says, which may be 1 for a folder full of bad files


@dataclass
class FileCounts(Tally):
    """Files by status, and the images that could not be used. WRITTEN includes those that are still to be written."""

    statuses: Counter[str | None] = field(default_factory=Counter)
    reasons: Counter[str] = field(default_factory=Counter)
    examples: Smallest[tuple[str, str]] = field(default_factory=Smallest)  # paths, with a detail
    hidden: Counter[None] = field(
        default_factory=Counter
    )  # by damaged archives, each of which is one rejected file too

    def add(self, samples: Iterable[Sample]) -> None:
        for sample in samples:
            self.statuses[sample.status] += 1
            if sample.left_out:
                status, reason, detail = sample.left_out
                self.hidden[None] += max(0, sample.source.hides - 1)
                is_missing = reason == _MISSING and (sample.header or suffix(sample.path) in IMAGE_SUFFIXES)
                if status == REJECTED or is_missing:
                    self.reasons[reason] += sample.source.hides or 1
                    self.examples.add(reason, (sample.path, detail or ""))

    def by_status(self) -> dict[str, int]:
        return {status: self.statuses[status] for status in (WRITTEN, REJECTED, IGNORED)}

    def rejected_share(self) -> float:
        return self._rejected / (self._rejected + self.statuses[WRITTEN])

    @property
    def _rejected(self) -> int:
        return self.statuses[REJECTED] + self.hidden[None]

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
        rejected, images = self._rejected, self.statuses[WRITTEN]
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
