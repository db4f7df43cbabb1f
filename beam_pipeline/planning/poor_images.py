"""The smallest images and the blank ones, which the report shows so that a person can judge them."""

import math
from collections import Counter
from dataclasses import dataclass, field

from beam_pipeline.format.samples import Sample
from beam_pipeline.imaging.looks.hashes import BLANK
from beam_pipeline.planning.look_alikes.counts import Shown
from beam_pipeline.tally import Smallest, Tally

_SHOWN = 12
_FLAT = 3.0  # levels, as the standard deviation of every channel


@dataclass
class PoorImages(Tally):
    counts: Counter[str] = field(default_factory=Counter)
    examples: Smallest[tuple[float, Shown]] = field(default_factory=lambda: Smallest(_SHOWN))

    def add(self, images: list[Sample]) -> None:
        for sample in sorted(images, key=lambda it: (min(it.size), it.path))[:_SHOWN]:
            self.examples.add("smallest", (min(sample.size), Shown.of(sample)))
        for sample in images:
            if (variance := _variance(sample)) < _FLAT**2 or (sample.look and sample.look.look_hash == BLANK):
                self.counts["blank"] += 1
                self.examples.add("blank", (variance, Shown.of(sample)))

    def shown(self, kind: str) -> list[Shown]:
        return [image for _, image in self.examples[kind]]


def _variance(sample: Sample) -> float:
    """The greatest of its channels'. It is known from the stored sums, so every build has it."""
    if not (sample.stored and (sums := sample.stored.sums)):
        return math.inf
    pixels, channels = math.prod(sample.geometry.size), len(sums) // 2
    return max([sums[channels + at] / pixels - (sums[at] / pixels) ** 2 for at in range(channels)])
