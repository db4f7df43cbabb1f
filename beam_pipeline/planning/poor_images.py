"""The smallest images, the blank ones and those that lose most in their fit. A person can judge them in the report."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from beam_pipeline.format.samples import Sample
from beam_pipeline.imaging.geometry import within_budget
from beam_pipeline.imaging.looks.hashes import BLANK
from beam_pipeline.options.settings import Settings
from beam_pipeline.planning.look_alikes.counts import Shown
from beam_pipeline.tally import Smallest, Tally

_SHOWN = 12
_MUCH_CUT, _MUCH_SHRUNK = 0.1, 0.5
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
            if sample.geometry.size != sample.size:
                self.examples.add("scaled", (math.prod(sample.geometry.size), Shown.of(sample)))
            if (variance := _variance(sample)) < _FLAT**2 or (sample.look and sample.look.look_hash == BLANK):
                self.counts["blank"] += 1
                self.examples.add("blank", (variance, Shown.of(sample)))

    def shown(self, kind: str) -> list[Shown]:
        return [image for _, image in self.examples[kind]]

    def losing_most(self, settings: Settings) -> list[tuple[float, Shown]]:
        """Each with the share that is cut away or, with `pad`, the share of its pixels within the budget that goes."""
        if not settings.pads:
            return [(-negated, image) for negated, image in self.examples["cut"]]
        if settings.fit != "pad" or settings.shapes:
            return []
        losses = [
            (1 - pixels / math.prod(within_budget(np, *image.size, settings)), image)
            for pixels, image in self.examples["scaled"]
        ]
        return sorted((pair for pair in losses if pair[0] >= _MUCH_SHRUNK), key=lambda pair: -pair[0])

    def described_losses(self, settings: Settings) -> list[dict[str, Any]]:
        """As the manifest has them."""
        return [{"path": image.path, "share": round(float(share), 4)} for share, image in self.losing_most(settings)]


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
