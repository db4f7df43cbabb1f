"""Stratified splits that depend on neither listing order nor the number of workers.

Look-alikes, a group, or else a set of identical files form one unit. Units with the same labels form a stratum, in
which they are ranked by hash; each split takes a run of ranks. A stratum is cut into cells by the leading part of that
hash, so a rank is the count of earlier cells plus a place in one small cell, and nothing has to hold a whole class.

A rare class of objects or masks counts as one more label of the units that have it. A chain of look-alikes, such as
the frames of a video, is dealt whole too, unless that leaves a split short of its class. Its end then goes there.
"""

import bisect
import itertools
import operator
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from beam_pipeline.format.decisions import IGNORE
from beam_pipeline.format.samples import Sample
from beam_pipeline.planning.duplicates import grouped
from beam_pipeline.planning.groups import together
from beam_pipeline.tally import Smallest, Tally
from beam_pipeline.targets.boxes import Boxes
from beam_pipeline.text import stable_hash

CELL_UNITS = 2000  # by default
_SPREAD = "\0"  # begins the name of a class of objects or masks, and no label
_CHAIN = "\1", 0  # ends the stratum of a unit that may be cut: as a label, but of no file
_RARE = 10  # images that the smallest split can expect of a class. With more, it will hardly get none
Stratum = tuple[tuple[str, int], ...]  # a unit's labels, sorted, each with its number of files
Cell = tuple[Stratum, int]
Cuts = dict[tuple[Stratum, int], list[int]]  # by a chain's stratum and rank: the images that each other split gets


class Unit(NamedTuple):
    rank_key: int
    stratum: Stratum
    samples: list[Sample]


def is_undecided(sample: Sample) -> bool:
    return sample.is_new_image and sample.split is None


def spread_classes(boxes: Boxes | None, mask_values: Iterable[int]) -> set[str]:
    """The classes of one image's objects and mask."""
    crowd = set(boxes.crowd if boxes else ())
    objects = (f"{_SPREAD}object {name}" for at, name in enumerate(boxes.names if boxes else ()) if at not in crowd)
    none = [f"{_SPREAD}no object"] * bool(boxes and not boxes.names)
    return {*objects, *none, *(f"{_SPREAD}mask {value}" for value in mask_values if value != IGNORE)}


def rare_classes(images: Mapping[str, int], shares: Iterable[tuple[str, float]]) -> frozenset[str]:
    """`images` counts those of each of the `spread_classes`."""
    least = min(share for _, share in shares)
    return frozenset(name for name, count in images.items() if count * least < _RARE)


def units(samples: Iterable[Sample], rare: Set[str] = frozenset()) -> list[Unit]:
    return [
        Unit(stable_hash("split:" + min(sample.path for sample in members)), _stratum(members, rare), members)
        for members in grouped(filter(is_undecided, samples), together)
    ]


def _stratum(members: list[Sample], rare: Set[str]) -> Stratum:
    if len(members) == 1 and not rare:  # nearly always, and a Counter is slow to make
        return ((members[0].label or "", 1),)
    labels = sorted(Counter(label for sample in members for label in _labels(sample, rare)).items())
    return (*labels, _CHAIN) if _place_in_chain(members[0]) is not None else tuple(labels)


def _place_in_chain(sample: Sample) -> int | None:
    return sample.look.place_in_chain if sample.look else None


def _labels(sample: Sample, rare: Set[str]) -> list[str]:
    return [sample.label or "", *(rare and rare & spread_classes(sample.targets.boxes, sample.mask_classes))]


@dataclass
class SplitCounts(Tally):
    """The images that have a split, and the units that need one."""

    decided: Counter[tuple[str, str]] = field(default_factory=Counter)  # images by label and split
    undecided: Counter[Stratum] = field(default_factory=Counter)  # units
    alike: Counter[Stratum] = field(default_factory=Counter)  # those of them that look-alikes hold together
    # The largest of those, by label and under None for all: its negated size, and a path.
    largest: Smallest[tuple[int, str]] = field(default_factory=lambda: Smallest(1))

    def add(self, samples: list[Sample], rare: Set[str] = frozenset()) -> None:
        images = (sample for sample in samples if sample.is_image)
        self.decided.update((label, image.split) for image in images if image.split for label in _labels(image, rare))
        for unit in units(samples, rare):
            self.undecided[unit.stratum] += 1
            if len(unit.samples) > 1 and (names := [it.look_group for it in unit.samples if it.look_group]):
                self.alike[unit.stratum] += 1
                for label in (None, *dict(unit.stratum)):
                    self.largest.add(label, (-len(unit.samples), min(names)))

    def dissolved(self) -> "SplitCounts":
        """As if the images that look-alikes hold together could be dealt alone."""
        singles = self.undecided - self.alike
        for stratum, count in self.alike.items():
            singles.update({((label, 1),): files * count for label, files in stratum if _is_class(label)})
        return SplitCounts(self.decided, singles)


@dataclass(frozen=True)
class Quotas:
    names: list[str]
    ends: dict[Stratum, list[int]]  # the rank at which each split's run ends
    cell_units: int
    rare: frozenset[str] = frozenset()  # the classes that its strata have
    cuts: Cuts = field(default_factory=dict)
    sizes: dict[str, list[int]] = field(default_factory=dict)  # the images of each class that each split will have

    def cell(self, unit: Unit) -> Cell:
        cells = -(-self.ends[unit.stratum][-1] // self.cell_units)
        return unit.stratum, unit.rank_key * cells >> 63

    def assign(self, whole_cells: Iterable[Unit], first_ranks: Mapping[Cell, int]) -> list[Sample]:
        assigned = []
        ordered = sorted(whole_cells, key=lambda unit: (unit.stratum, unit.rank_key, unit.samples[0].path))
        for cell, members in itertools.groupby(ordered, self.cell):
            for rank, unit in enumerate(members, first_ranks[cell]):
                split = self.names[bisect.bisect_right(self.ends[unit.stratum], rank)]
                assigned += self._dealt(unit.samples, split, self.cuts.get((unit.stratum, rank)))
        return assigned

    def _dealt(self, samples: list[Sample], split: str, cut: list[int] | None) -> list[Sample]:
        """Copies of a frame have one place in a chain, and stay together."""
        if not cut:
            return [sample.with_split(split) for sample in samples]
        dealt, names, ends = list[Sample](), [*self.names, split], list(itertools.accumulate(cut))
        for same in grouped(sorted(samples, key=lambda it: _place_in_chain(it) or 0), _place_in_chain):
            chosen = names[bisect.bisect_right(ends, len(dealt) + len(same) // 2)]
            dealt += [sample.with_split(chosen) for sample in same]
        return dealt


class Dealer(NamedTuple):
    quotas: Quotas
    first_ranks: dict[Cell, int]


@dataclass
class CellCounts(Tally):
    sizes: Counter[Cell] = field(default_factory=Counter)
    quotas: dict[None, Quotas] = field(default_factory=dict)  # handed on, which spares the graph a side input

    def add(self, samples: list[Sample], quotas: Quotas) -> None:
        self.sizes.update(map(quotas.cell, units(samples, quotas.rare)))
        self.quotas[None] = quotas

    def dealer(self) -> Dealer:
        return Dealer(self.quotas[None], self.first_ranks())

    def first_ranks(self) -> dict[Cell, int]:
        seen: Counter[Stratum] = Counter()
        ranks = {}
        for cell in sorted(self.sizes):
            ranks[cell] = seen[cell[0]]
            seen[cell[0]] += self.sizes[cell]
        return ranks


def quotas(counts: SplitCounts, shares: Iterable[tuple[str, float]], cell_units: int = CELL_UNITS) -> Quotas:
    """Large units are dealt first, so that single images can even out what they leave."""
    names, fractions = zip(*shares, strict=True)
    have: dict[str, list[int]] = defaultdict(lambda: [0] * len(names))
    for (label, split), count in counts.decided.items():
        if split in names:
            have[label][names.index(split)] += count
    first = _one_for_each_split(counts.undecided, have, fractions)
    ends = {}
    for stratum, all_units in sorted(counts.undecided.items(), key=lambda item: (-_weight(item[0]), item[0])):
        given = first.get(stratum, [0] * len(names))
        weights, count = dict(stratum), all_units - sum(given)
        shortfalls = [
            sum(share * (sum(have[label]) + count * weight) - have[label][i] for label, weight in weights.items())
            / _weight(stratum)
            for i, share in enumerate(fractions)
        ]
        dealt = _deal(count, shortfalls)
        for label, weight in weights.items():
            have[label] = [old + weight * new for old, new in zip(have[label], dealt, strict=True)]
        ends[stratum] = list(itertools.accumulate(map(operator.add, given, dealt)))
    rare = frozenset(label for stratum in ends for label, _ in stratum if label.startswith(_SPREAD))
    cuts = _cuts(ends, have, fractions)
    return Quotas(
        list(names), ends, cell_units, rare, cuts, {label: own for label, own in have.items() if _is_class(label)}
    )


def _cuts(ends: Mapping[Stratum, list[int]], have: dict[str, list[int]], fractions: Sequence[float]) -> Cuts:
    """Cuts the longest chains, for the splits that have at most half their share of a class. Corrects `have`."""
    cuts: Cuts = {}
    for stratum in (it for it in ends if _CHAIN in it):
        label, length = max((it for it in stratum if _is_class(it[0])), key=lambda it: it[1])
        counts = have[label]
        due = [share * sum(counts) for share in fractions]
        for rank in range(ends[stratum][-1]):
            home, cut = bisect.bisect_right(ends[stratum], rank), [0] * len(fractions)
            for split in (at for at, count in enumerate(counts) if count <= due[at] / 2):
                spare = min(round(counts[home] - due[home]), length - sum(cut) - 1)
                cut[split] = max(min(round(due[split] - counts[split]), spare), 0)
                counts[split], counts[home] = counts[split] + cut[split], counts[home] - cut[split]
            if any(cut):
                cuts[stratum, rank] = cut
    return cuts


def _one_for_each_split(
    undecided: Mapping[Stratum, int], have: dict[str, list[int]], fractions: Sequence[float]
) -> dict[Stratum, list[int]]:
    """Gives each split in turn a unit of each rare class that it lacks, while it has room. Adds to `have`.

    Images without a rare class keep at least half of their share. If room is short, the rarest classes go without.
    """
    holders = defaultdict(list)
    for stratum in sorted(undecided):
        for label, _ in stratum:
            if label.startswith(_SPREAD):
                holders[label].append(stratum)
    sizes = [sum(own[i] for label, own in have.items() if _is_class(label)) for i in range(len(fractions))]
    total = sum(sizes) + sum(count * _files_in(stratum) for stratum, count in undecided.items())
    given: dict[Stratum, list[int]] = defaultdict(lambda: [0] * len(fractions))
    rarest_first = sorted(holders, key=lambda label: (sum(undecided[it] for it in holders[label]), label))
    common = sum(count * _files_in(it) for it, count in undecided.items() if _files_in(it) == _weight(it))
    turns = [(0, name) for name in rarest_first] + [*itertools.product(range(1, len(fractions)), rarest_first[::-1])]
    for split, name in turns:
        if have[name][split] or (split and sizes[split] >= fractions[split] * (total - common / 2)):
            continue
        if free := [stratum for stratum in holders[name] if sum(given[stratum]) < undecided[stratum]]:
            # One that brings most of what the split lacks, and takes least from the later splits.
            gains = [sum(-1 if have[it][split] else 1 for it, _ in own if it.startswith(_SPREAD)) for own in free]
            given[best := free[gains.index(max(gains))]][split] += 1
            sizes[split] += _files_in(best)
            for label, weight in best:
                have[label][split] += weight
    return given


def _weight(stratum: Stratum) -> int:
    return sum(count for _, count in stratum)


def _is_class(label: str) -> bool:
    return not label.startswith(_SPREAD) and label != _CHAIN[0]


def _files_in(stratum: Stratum) -> int:
    return sum(count for label, count in stratum if _is_class(label))


def _deal(count: int, shortfalls: list[float]) -> list[int]:
    """As if each unit in turn went to the split that lacks most."""
    largest = sorted(shortfalls, reverse=True)
    level = max((sum(largest[:n]) - count) / n for n in range(1, len(largest) + 1))
    dealt = [max(0, int(shortfall - level - 1e-6)) for shortfall in shortfalls]
    for _ in range(count - sum(dealt)):
        dealt[max(range(len(dealt)), key=lambda i: round(shortfalls[i] - dealt[i], 6))] += 1
    return dealt
