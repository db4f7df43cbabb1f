"""The choice of files that --include and --exclude make, in gitignore's syntax."""

import functools
import re
import unicodedata
from typing import TYPE_CHECKING, NamedTuple

from beam_pipeline.errors import UsageError
from beam_pipeline.format.reasons import IGNORED
from beam_pipeline.format.samples import Sample
from beam_pipeline.options.settings import Settings
from beam_pipeline.sources.inputs.file_names import is_archive
from beam_pipeline.sources.labels.captions import is_caption

if TYPE_CHECKING:
    import pathspec


class Selection(NamedTuple):
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    captions: bool = False  # these follow their images, so they need not be included

    @classmethod
    def of(cls, settings: Settings) -> "Selection":
        """Refuses a pattern that is not valid."""
        patterns = settings.include or (), settings.exclude or ()
        selection = cls(*patterns, settings.captions)
        for pattern in selection.patterns:
            try:
                _compiled((pattern,))
            except (ValueError, re.error):
                raise UsageError(
                    f"--include and --exclude take gitignore's patterns, such as drafts/ or '*.gif'; found {pattern!r}."
                ) from None
        return selection

    @property
    def patterns(self) -> tuple[str, ...]:
        return self.include + self.exclude

    def takes(self, path: str) -> bool:
        """A folder's path ends in "/"."""
        if self.exclude and matches(self.exclude, path):
            return False
        if not self.include or matches(self.include, path) or (self.captions and is_caption(path)):
            return True
        return is_archive(path) and not any(map(is_archive, self.include))  # the patterns are then about its members

    def takes_back(self, path: str) -> bool:
        """Whether a pattern such as '!*_mask.png' names the file, which is then an image whatever it is called."""
        wanted = tuple(pattern[1:] for pattern in self.exclude if pattern.startswith("!"))
        return bool(wanted) and matches(wanted, path)

    def takes_nothing_in(self, folder: str) -> bool:
        """False where only its files can tell."""
        is_final = self.exclude and not any(pattern.startswith("!") for pattern in self.exclude)
        return bool(is_final) and matches(self.exclude, folder)


def matches_any(pattern: str, paths: list[str]) -> bool:
    """A link to a folder that was not followed is listed without its slash."""
    return any(matches((pattern.removeprefix("!").rstrip("/") or "*",), path) for path in paths)


def matches(patterns: tuple[str, ...], path: str) -> bool:
    return _compiled(patterns).match_file(unicodedata.normalize("NFC", path))


@functools.lru_cache(maxsize=256)
def _compiled(patterns: tuple[str, ...]) -> "pathspec.GitIgnoreSpec":
    """A shell completes a name as ./name, and an option has no use for a comment."""
    import pathspec  # not at the top: the package must load without the build's libraries, for the reader

    lines = (re.sub(r"^#", r"\\#", re.sub(r"^(!?)\./", r"\1/", pattern)) for pattern in patterns)
    return pathspec.GitIgnoreSpec.from_lines(unicodedata.normalize("NFC", line) for line in lines)


def is_too_small(sample: Sample, min_side: int) -> bool:
    return min_side > 1 and sample.is_image and min(sample.size) < min_side


def without_small_images(samples: list[Sample], min_side: int) -> list[Sample]:
    """They are left out once they have their labels, so that their rows and annotations are not taken for strays."""
    return [
        it.leave_out(IGNORED, "too_small", "{} x {}".format(*it.size)) if is_too_small(it, min_side) else it
        for it in samples
    ]
