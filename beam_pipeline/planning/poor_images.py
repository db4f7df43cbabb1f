"""The smallest images, the blank ones and those that a crop cuts most. A person can judge them in the report."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from beam_pipeline.format.samples import Sample
from beam_pipeline.imaging.looks.hashes import BLANK
from beam_pipeline.options.settings import Settings
from beam_pipeline.planning.look_alikes.counts import Shown
from beam_pipeline.tally import Smallest, Tally

_SHOWN = 12
_MUCH_CUT = 0.1
_FLAT = 3.0  # levels, as the standard deviation of every channel


@dataclass
class PoorImages(Tally):
    counts: Counter[str] = field(default_factory=Counter)
    examples: Smallest[tuple[float, Shown]] = field(default_factory=lambda: Smallest(_SHOWN))

    def add(self, images: list[Sample]) -> None:
        for sample in sorted(images, key=lambda it: (min(it.size), it.path))[:_SHOWN]:
            self.examples.add("smallest", (min(sample.size), Shown.of(sample)))
        for sample in images:
            if (cut := _cut(sample)) >= _MUCH_CUT:
                self.examples.add("cut", (-cut, Shown.of(sample)))
            if (variance := _variance(sample)) < _FLAT**2 or (sample.look and sample.look.look_hash == BLANK):
                self.counts["blank"] += 1
                self.examples.add("blank", (variance, Shown.of(sample)))

    def shown(self, kind: str) -> list[Shown]:
        return [image for _, image in self.examples[kind]]

    def most_cut(self, settings: Settings) -> list[dict[str, Any]]:
        """As the manifest has them. A fit that pads changes an aspect only by rounding it to whole pixels."""
        found = [] if settings.pads else self.examples["cut"]
        return [{"path": image.path, "share": round(-negated, 4)} for negated, image in found]


def _cut(sample: Sample) -> float:
    """The share that `crop` cuts away, which is also how far `stretch` distorts."""
    (height, width), (new_height, new_width) = sample.size, sample.geometry.size
    wider, taller = width * new_height, height * new_width
    return 1 - min(wider, taller) / max(wider, taller)


def _variance(sample: Sample) -> float:
    """The greatest of its channels'. It is known from the stored sums, so every build has it."""
    if not (sample.stored and (sums := sample.stored.sums)):
        return math.inf
    pixels, channels = math.prod(sample.geometry.size), len(sums) // 2
    return max([sums[channels + at] / pixels - (sums[at] / pixels) ** 2 for at in range(channels)])
