"""Choosing one value range for a dataset's deep images, and one meaning for the fourth band of its TIFFs."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from beam_pipeline.errors import BuildError
from beam_pipeline.format.decisions import FULL_WHITE, Decisions
from beam_pipeline.format.samples import Sample
from beam_pipeline.options.settings import Settings
from beam_pipeline.tally import Smallest, Tally
from beam_pipeline.text import counted, quoted

_ALMOST_NEVER = 0.05  # of its pixels that a band of data has at the top of its range, as on clouds and roofs
_Alpha = Literal["white", "drop"]


@dataclass
class ScanCounts(Tally):
    bits: Counter[int] = field(default_factory=Counter)  # deep images, by the bits that they use
    bands: Counter[_Alpha] = field(default_factory=Counter)  # TIFFs, by what their fourth band asks for
    has_dropped: set[bool] = field(default_factory=set)  # a band that the header itself calls no alpha
    examples: Smallest[str] = field(default_factory=lambda: Smallest(1))

    def add(self, samples: Iterable[Sample]) -> None:
        for sample in samples:
            if not (sample.header and sample.header.repairs and sample.is_image):
                continue
            if "dropped_band" in sample.header.repairs:
                self.has_dropped.add(True)
            if bits := sample.facts.used_bits:
                self.bits[bits] += 1
                self.examples.add(bits, sample.path)
            if (opaque := sample.facts.opaque_share) is not None:
                alpha: _Alpha = "drop" if opaque < _ALMOST_NEVER else "white"
                self.bands[alpha] += 1
                self.examples.add(alpha, sample.path)

    def white(self, settings: Settings, before: Decisions) -> int | None:
        if settings.value_range or not self.bits or before.white == FULL_WHITE:
            return before.white
        needed = (1 << (bits := max(self.bits))) - 1
        if before.white and needed > before.white:
            count = sum(count for used, count in self.bits.items() if used > before.white.bit_length())
            raise BuildError(
                f"The dataset stores the values from 0 to {before.white:,} of its deep images, which would clip "
                f"{counted(count, 'new image')}: {quoted(self.examples[bits][0])} uses {bits} bits. Add --rebuild to "
                f"store all images with a wider range, or --value-range 0:{before.white} to clip the new ones."
            )
        return before.white or needed

    def alpha(self, settings: Settings, before: Decisions) -> _Alpha | None:
        if settings.alpha or before.alpha or not (self.bands or self.has_dropped):
            return before.alpha
        return "drop" if self.bands["drop"] >= self.bands["white"] else "white"

    def warnings(self, decided: Decisions) -> Iterator[str]:
        other: _Alpha = "white" if decided.alpha == "drop" else "drop"
        if decided.alpha and (count := self.bands[other]):
            seems, but = ("transparency", "dropped") if other == "white" else ("data", "taken for transparency")
            yield (
                f"The fourth band of {counted(count, 'TIFF')}, such as {quoted(self.examples[other][0])}, seems to be "
                f"{seems}, and is {but} as in the dataset's others. --alpha {other}, with --rebuild, changes all."
            )
