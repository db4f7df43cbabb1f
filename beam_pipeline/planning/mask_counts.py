"""What a run's new masks hold between them, and the questions that a rule for them is chosen by."""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from beam_pipeline.format.decisions import BLACK, level_of, spelled
from beam_pipeline.format.samples import MaskFacts, Sample
from beam_pipeline.tally import Smallest, Tally

DARK, BRIGHT = 32, 224  # below the one and from the other on, a grey level may be noise on black or on white
MANY_EDGES = 8  # keys that fill no area. Fewer may be classes that are drawn as lines
LEAST_AREA = 16  # flat pixels. Fewer may be so by chance
_AREA, _THIN = 0.5, 0.2  # the shares of flat pixels that a class has at least, and soft edges at most
_WHITE = 250  # programs round white down to this
_RAMP = 0.7  # of the way from one class to the next, that the values of a soft edge reach at least
_STRAY_PIXELS = 8
_TWO_DARK, FAINT = "two dark", "faint"  # a crisp mask with several dark levels; and one that has no others


class MaskKey(NamedTuple):
    """A grey level, an index with its colour, or a colour, in all files of one kind."""

    form: str
    key: int
    colour: int | None
    is_noisy: bool = False  # as in MaskFacts
    is_packed: bool = False  # likewise
    is_soft: bool = False  # its files have many keys that fill no area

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
        last_step = areas[-1] - areas[-2]
        leads_to_the_last = max(edges) - areas[-2] > _RAMP * last_step or last_step < DARK
        return leads_to_the_last and self._are_most(areas) and self._are_thin(edges)

    @property
    def has_ramp_to_white(self) -> bool:
        """For grey levels. One alone may be a class, unless it is all but white."""
        upper = [level for level in self.pixels if 128 <= level < 255]
        return max(upper, default=0) >= (_RAMP * 255 if len(upper) > 1 else _WHITE)

    def is_black_and_white(self, is_noisy: bool, has_dark_classes: bool) -> bool:
        """For grey levels. Beside those two there may be stray pixels, soft edges or a lossy format's noise."""
        dark, bright = ([level for level in self.pixels if level in end] for end in (range(DARK), range(BRIGHT, 256)))
        areas, between = set(self.areas), [level for level in self.pixels if DARK <= level < BRIGHT]
        others = self.pixels.keys() - {0, 255}
        if not bright or len(dark) + len(between) + len(bright) < len(self.pixels):
            return False
        if areas.isdisjoint(others) and 100 * sum(self.pixels[level] for level in others) < self.pixels[255]:
            return True
        is_rounded = not between and max(dark, default=0) <= 255 - _WHITE and _WHITE <= min(bright) < 255
        if is_rounded and not has_dark_classes:  # some files have 3 and 253, as DRIVE's do
            return True
        has_two_areas = areas <= {*dark, *bright} and max(len(areas & {*dark}), len(areas & {*bright})) <= 1
        is_soft = (is_noisy or self.has_ramp_to_white) and self._are_thin(between)
        return is_soft and has_two_areas and self._are_most(dark + bright)

    def _are_most(self, keys: list[int]) -> bool:
        return 2 * sum(self.pixels[key] for key in keys) > self.pixels.total()

    def _are_thin(self, keys: list[int]) -> bool:
        return sum(self.flat[key] for key in keys) <= _THIN * sum(self.pixels[key] for key in keys)


@dataclass
class NewMasks(Tally):
    pixels: Counter[MaskKey] = field(default_factory=Counter)
    flat: Counter[MaskKey] = field(default_factory=Counter)
    files: Counter[MaskKey] = field(default_factory=Counter)
    whole_palettes: Smallest[tuple[int, ...]] = field(default_factory=lambda: Smallest(1))  # that are not packed
    examples: Smallest[bytes] = field(default_factory=lambda: Smallest(1))  # paths: by key, or by those words

    def add(self, samples: Iterable[Sample]) -> None:
        for sample in samples:
            if sample.is_image and sample.raw and sample.raw.mask and sample.raw.targets.segmentation:
                self._add_file(sample.raw.mask, sample.raw.targets.segmentation.path)

    def _add_file(self, mask: MaskFacts, path: bytes) -> None:
        counts = list(zip(mask.pixels, mask.flat, strict=True))
        is_soft = sum(flat < _AREA * pixels for pixels, flat in counts) >= MANY_EDGES
        kind = mask.is_noisy, mask.form == "palette" and not mask.palette, is_soft
        entries = [MaskKey(mask.form, key, colour, *kind) for key, colour in zip(mask.keys, mask.colours, strict=True)]
        for entry, (pixels, flat) in zip(entries, counts, strict=True):
            is_chance = flat < max(_AREA * pixels, LEAST_AREA) and pixels < max(mask.pixels)
            if not (mask.is_noisy and mask.form == "rgb" and is_chance):  # there would be millions
                self.pixels[entry] += pixels
                self.flat[entry] += flat
                self.files[entry] += 1
                self.examples.add(entry, path)
        if mask.palette:
            self.whole_palettes.add(None, mask.palette)
        dark = [entry for entry in entries if entry.level is not None and entry.level < DARK]
        if len(dark) > 1 and not (mask.is_noisy or is_soft):
            for kind_of_file in (_TWO_DARK, *[FAINT] * (dark == entries)):
                self.examples.add(kind_of_file, path)

    def example(self, key: MaskKey | str) -> str:
        return self.examples[key][0].decode(errors="surrogateescape")


@dataclass(frozen=True)
class Contents:
    """Of `NewMasks` that are all counted."""

    masks: NewMasks

    @functools.cached_property
    def entries(self) -> list[MaskKey]:
        return sorted(self.masks.pixels, key=lambda it: (it.key, it.colour or 0, it.form, it[3:]))

    @functools.cached_property
    def indices(self) -> list[MaskKey]:
        return [entry for entry in self.entries if entry.form == "palette"]

    @property
    def noisy(self) -> MaskKey | None:
        return next((entry for entry in self.entries if entry.is_noisy), None)

    @property
    def is_grey(self) -> bool:
        return all(entry.level is not None for entry in self.entries)

    @property
    def is_binary(self) -> bool:
        is_noisy, has_dark_classes = self.noisy is not None, bool(self.masks.examples[_TWO_DARK])
        return self.is_grey and self.shares(by_level=True).is_black_and_white(is_noisy, has_dark_classes)

    @property
    def index_among_colours(self) -> MaskKey | None:
        """An area of a grey so dark that nobody would choose it for a colour."""
        dark = (it for it in self.entries if it.form != "palette" and 0 < (it.level or 0) < DARK / 2)
        return next(filter(self.is_area, dark), None)

    def is_area(self, entry: MaskKey, share: float = _AREA) -> bool:
        return self.masks.flat[entry] >= share * self.masks.pixels[entry]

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

    @property
    def stray_colours(self) -> set[int]:
        """Slips of a brush: a few scattered pixels of a large dataset."""
        shares = self.shares(by_level=False)
        most = min(_STRAY_PIXELS, shares.pixels.total() / 10_000)
        return {colour for colour, count in shares.pixels.items() if count <= most and not shares.flat[colour]}

    @functools.cached_property
    def shared_palette(self) -> dict[int, int]:
        """Of the files that are not packed, if they agree. It has the unused entries too, except for black padding."""
        used = {(entry.key, entry.colour or 0) for entry in self.indices if not entry.is_packed}
        if not used or len(dict(used)) < len(used):
            return {}
        whole = dict(enumerate(self.masks.whole_palettes[None][0]))
        is_everyones = all(whole.get(index, colour) == colour for index, colour in used)
        return {index: colour for index, colour in whole.items() if is_everyones and colour != BLACK} | dict(used)

    @property
    def clash(self) -> list[MaskKey]:
        """An index with two of its colours, if any has two and no palette is shared."""
        by_index: dict[int, dict[int | None, MaskKey]] = defaultdict(dict)
        for entry in () if self.shared_palette else self.indices:
            by_index[entry.key].setdefault(entry.colour, entry)
        return next(([*colours.values()][:2] for colours in by_index.values() if len(colours) > 1), [])

    @property
    def has_own_palettes(self) -> bool:
        """Each file numbers its colours in its own way, as a program does that only wants to save space."""
        is_packed = bool(self.indices) and all(entry.is_packed for entry in self.indices)
        forms = ("palette", "grey") if is_packed else ("palette",)  # such a program saves a blank mask as grey
        pairs = {(entry.colour, entry.key) for entry in self.entries if entry.form in forms}
        has_moved_colour = len({colour for colour, _ in pairs}) < len(pairs)
        return (is_packed and has_moved_colour) or (bool(self.clash) and (is_packed or has_moved_colour))
