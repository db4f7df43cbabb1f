"""What a run's new masks hold between them, and the questions that a rule for them is chosen by."""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from beam_pipeline.format.decisions import level_of, spelled
from beam_pipeline.format.samples import MaskFacts, Sample
from beam_pipeline.tally import Smallest, Tally

DARK, BRIGHT = 32, 224  # below the one and from the other on, a grey level may be noise on black or on white
_AREA = 0.5  # of a class's pixels are flat. Hardly any are along a soft edge
_LEAST_AREA = 16  # pixels of one colour in a noisy file, which else may be flat by chance


class Entry(NamedTuple):
    """A grey level, an index with its colour, or a colour, wherever it occurs."""

    form: str
    key: int
    colour: int | None
    is_noisy: bool = False  # in files that are

    @property
    def level(self) -> int | None:
        return self.key if self.form == "grey" else level_of(self.colour or 0)

    def __str__(self) -> str:
        if self.form == "palette":
            return f"the colour {spelled(self.colour or 0)} (index {self.key})"
        return f"the colour {spelled(self.key)}" if self.level is None else f"the value {self.level}"


@dataclass
class Shares:
    """The pixels of some levels or colours."""

    pixels: Counter[int] = field(default_factory=Counter)
    flat: Counter[int] = field(default_factory=Counter)

    @property
    def areas(self) -> list[int]:
        """Those that fill some, in order."""
        return sorted(key for key, count in self.pixels.items() if self.flat[key] >= _AREA * count)


@dataclass
class NewMasks(Tally):
    pixels: Counter[Entry] = field(default_factory=Counter)
    flat: Counter[Entry] = field(default_factory=Counter)
    files: Counter[Entry] = field(default_factory=Counter)
    has_packed_palette: set[bool] = field(default_factory=set)  # the answers of the palette files
    examples: Smallest[bytes] = field(default_factory=lambda: Smallest(1))  # paths: by entry, and of a "faint" mask

    def add(self, samples: Iterable[Sample]) -> None:
        for sample in samples:
            if sample.is_image and sample.raw and sample.raw.mask and sample.raw.targets.segmentation:
                self._add_file(sample.raw.mask, sample.raw.targets.segmentation.path)

    def _add_file(self, mask: MaskFacts, path: bytes) -> None:
        entries = [Entry(mask.form, *pair, mask.is_noisy) for pair in zip(mask.keys, mask.colours, strict=True)]
        for entry, pixels, flat in zip(entries, mask.pixels, mask.flat, strict=True):
            is_chance = flat < max(_AREA * pixels, _LEAST_AREA) and pixels < max(mask.pixels)
            if not (mask.is_noisy and mask.form == "rgb" and is_chance):  # there would be millions
                self.pixels[entry] += pixels
                self.flat[entry] += flat
                self.files[entry] += 1
                self.examples.add(entry, path)
        if mask.form == "palette":
            self.has_packed_palette.add(mask.is_packed)
        levels = [entry.level for entry in entries]
        if not mask.is_noisy and len(levels) > 1 and all(it is not None and it < DARK for it in levels):
            self.examples.add("faint", path)

    def example(self, key: Entry | str) -> str:
        return self.examples[key][0].decode(errors="surrogateescape")


@dataclass(frozen=True)
class Contents:
    """Of `NewMasks` that are all counted."""

    masks: NewMasks

    @functools.cached_property
    def entries(self) -> list[Entry]:
        return sorted(self.masks.pixels, key=lambda it: (it.key, it.colour or 0, it.form, it.is_noisy))

    @property
    def noisy(self) -> Entry | None:
        return next((entry for entry in self.entries if entry.is_noisy), None)

    @property
    def is_grey(self) -> bool:
        return all(entry.level is not None for entry in self.entries)

    def is_area(self, entry: Entry) -> bool:
        return self.masks.flat[entry] >= _AREA * self.masks.pixels[entry]

    def shares(self, by_level: bool) -> Shares:
        """By level, the noise of a lossy file on black and on white counts as those."""
        shares = Shares()
        for entry in self.entries:
            key = entry.level if by_level else entry.colour
            if key is not None:
                key = (0 if key < DARK else 255 if key >= BRIGHT else key) if by_level and entry.is_noisy else key
                shares.pixels[key] += self.masks.pixels[entry]
                shares.flat[key] += self.masks.flat[entry]
        return shares

    @functools.cached_property
    def palette(self) -> Mapping[int, set[int]]:
        """The colours that each index has in any file."""
        found = defaultdict(set)
        for entry in self.entries:
            if entry.form == "palette":
                found[entry.key].add(entry.colour or 0)
        return dict(found)

    @property
    def are_palettes_packed(self) -> bool:
        return self.masks.has_packed_palette == {True}

    @property
    def has_moved_colour(self) -> bool:
        """Whether one colour has two indices. Beside packed palettes, a grey file's level counts as its index."""
        forms = ("palette", "grey") if self.are_palettes_packed else ("palette",)
        pairs = {(entry.colour, entry.key) for entry in self.entries if entry.form in forms}
        return len({colour for colour, _ in pairs}) < len(pairs)

    @property
    def clash(self) -> list[Entry]:
        """An index with two of its colours, if any has two."""
        for index, colours in self.palette.items():
            if len(colours) > 1:
                return [Entry("palette", index, colour) for colour in sorted(colours)[:2]]
        return []

    @property
    def has_own_palettes(self) -> bool:
        """Each file numbers its colours in its own way, as a program does that only wants to save space."""
        is_packed, has_moved = self.are_palettes_packed, self.has_moved_colour
        return (is_packed and has_moved) or (bool(self.clash) and (is_packed or has_moved))
