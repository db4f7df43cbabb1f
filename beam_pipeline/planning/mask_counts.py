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
_WHITE = 240  # the least level that a program leaves of white
_AREA, _THIN = 0.5, 0.2  # the shares of flat pixels that a class has at least, and soft edges at most
MANY_EDGES = 8  # keys that fill no area. Fewer may be classes that are drawn as lines
_LEAST_AREA = 16  # pixels of one colour in a noisy file, which else may be flat by chance


class MaskKey(NamedTuple):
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

    @property
    def is_blurred(self) -> bool:
        """Some areas, and many more keys that lie between theirs and only along edges."""
        areas = self.areas
        edges = [key for key in self.pixels.keys() - set(areas) if areas and areas[0] < key < areas[-1]]
        if len(edges) < max(MANY_EDGES, 2 * len(areas)):
            return False
        leads_to_the_last = max(edges) - areas[-2] > 0.7 * (areas[-1] - areas[-2]) or areas[-1] - areas[-2] < DARK
        return leads_to_the_last and self._are_most(areas) and self._are_thin(edges)

    def is_black_and_white(self, is_noisy: bool) -> bool:
        """For grey levels. Between those two there may be what soft edges and lossy formats leave."""
        upper = [level for level in self.pixels if level >= 128]
        if max(upper, key=lambda level: (self.pixels[level], level), default=0) < _WHITE:
            return False
        if self.pixels.keys() <= {0, 255}:
            return True
        dark, bright = ([level for level in self.pixels if level in end] for end in (range(DARK), range(BRIGHT, 256)))
        areas, between = set(self.areas), [level for level in self.pixels if DARK <= level < BRIGHT]
        has_two_areas = areas <= {*dark, *bright} and max(len(areas & {*dark}), len(areas & {*bright})) <= 1
        has_ramp = len(upper) > 2 or is_noisy
        return has_ramp and has_two_areas and self._are_most(dark + bright) and self._are_thin(between)

    def _are_most(self, keys: list[int]) -> bool:
        return 2 * sum(self.pixels[key] for key in keys) > self.pixels.total()

    def _are_thin(self, keys: list[int]) -> bool:
        return sum(self.flat[key] for key in keys) <= _THIN * sum(self.pixels[key] for key in keys)


@dataclass
class NewMasks(Tally):
    pixels: Counter[MaskKey] = field(default_factory=Counter)
    flat: Counter[MaskKey] = field(default_factory=Counter)
    files: Counter[MaskKey] = field(default_factory=Counter)
    has_packed_palette: set[bool] = field(default_factory=set)  # the answers of the palette files
    examples: Smallest[bytes] = field(default_factory=lambda: Smallest(1))  # paths: by entry, and of a "faint" mask

    def add(self, samples: Iterable[Sample]) -> None:
        for sample in samples:
            if sample.is_image and sample.raw and sample.raw.mask and sample.raw.targets.segmentation:
                self._add_file(sample.raw.mask, sample.raw.targets.segmentation.path)

    def _add_file(self, mask: MaskFacts, path: bytes) -> None:
        entries = [MaskKey(mask.form, *pair, mask.is_noisy) for pair in zip(mask.keys, mask.colours, strict=True)]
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

    def example(self, key: MaskKey | str) -> str:
        return self.examples[key][0].decode(errors="surrogateescape")


@dataclass(frozen=True)
class Contents:
    """Of `NewMasks` that are all counted."""

    masks: NewMasks

    @functools.cached_property
    def entries(self) -> list[MaskKey]:
        return sorted(self.masks.pixels, key=lambda it: (it.key, it.colour or 0, it.form, it.is_noisy))

    @property
    def noisy(self) -> MaskKey | None:
        return next((entry for entry in self.entries if entry.is_noisy), None)

    @property
    def is_grey(self) -> bool:
        return all(entry.level is not None for entry in self.entries)

    @property
    def is_binary(self) -> bool:
        return self.is_grey and self.shares(by_level=True).is_black_and_white(self.noisy is not None)

    def is_area(self, entry: MaskKey) -> bool:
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
    def clash(self) -> list[MaskKey]:
        """An index with two of its colours, if any has two."""
        for index, colours in self.palette.items():
            if len(colours) > 1:
                return [MaskKey("palette", index, colour) for colour in sorted(colours)[:2]]
        return []

    @property
    def has_own_palettes(self) -> bool:
        """Each file numbers its colours in its own way, as a program does that only wants to save space."""
        is_packed, has_moved = self.are_palettes_packed, self.has_moved_colour
        return (is_packed and has_moved) or (bool(self.clash) and (is_packed or has_moved))
