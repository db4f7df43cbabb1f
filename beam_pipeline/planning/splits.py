"""Stratified splits that depend on neither listing order nor the number of workers.

A group, or else a set of identical files, forms one unit. Units with the same labels form a stratum, in which they are
ranked by hash; each split takes a run of ranks. A stratum is cut into cells by the leading part of that hash, so a rank
is the count of earlier cells plus a place in one small cell, and nothing has to hold a whole class.
"""

import bisect
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from beam_pipeline.format.samples import Sample
from beam_pipeline.planning.duplicates import grouped
from beam_pipeline.planning.groups import together
from beam_pipeline.tally import Tally
from beam_pipeline.text import stable_hash

CELL_UNITS = 2000  # by default
Stratum = tuple[tuple[str, int], ...]  # a unit's labels, sorted, each with its number of files
Cell = tuple[Stratum, int]


class Unit(NamedTuple):
    rank_key: int
    stratum: Stratum
    samples: list[Sample]


def is_undecided(sample: Sample) -> bool:
    return sample.is_new_image and sample.split is None


def units(samples: Iterable[Sample]) -> list[Unit]:
    return [
        Unit(stable_hash("split:" + min(sample.path for sample in members)), _stratum(members), members)
        for members in grouped(filter(is_undecided, samples), together)
    ]


def _stratum(members: list[Sample]) -> Stratum:
    if len(members) == 1:  # nearly always, and a Counter is slow to make
        return ((members[0].label or "", 1),)
    return tuple(sorted(Counter(sample.label or "" for sample in members).items()))


@dataclass
class SplitCounts(Tally):
    """The images that have a split, and the units that need one."""

    decided: Counter[tuple[str, str]] = field(default_factory=Counter)  # images by label and split
    undecided: Counter[Stratum] = field(default_factory=Counter)  # units

    def add(self, samples: list[Sample]) -> None:
        images = (sample for sample in samples if sample.is_image)
        self.decided.update((image.label or "", image.split) for image in images if image.split)
        self.undecided.update(unit.stratum for unit in units(samples))


@dataclass(frozen=True)
class Quotas:
    names: list[str]
    ends: dict[Stratum, list[int]]  # the rank at which each split's run ends
    cell_units: int

    def cell(self, unit: Unit) -> Cell:
        cells = -(-self.ends[unit.stratum][-1] // self.cell_units)
        return unit.stratum, unit.rank_key * cells >> 63

    def assign(self, whole_cells: Iterable[Unit], first_ranks: Mapping[Cell, int]) -> list[Sample]:
        assigned = []
        ordered = sorted(whole_cells, key=lambda unit: (unit.stratum, unit.rank_key, unit.samples[0].path))
        for cell, members in itertools.groupby(ordered, self.cell):
            for rank, unit in enumerate(members, first_ranks[cell]):
                split = self.names[bisect.bisect_right(self.ends[unit.stratum], rank)]
                assigned += [sample.with_split(split) for sample in unit.samples]
        return assigned


@dataclass
class CellCounts(Tally):
    sizes: Counter[Cell] = field(default_factory=Counter)

    def add(self, samples: list[Sample], quotas: Quotas) -> None:
        self.sizes.update(map(quotas.cell, units(samples)))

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
    ends = {}
    for stratum, count in sorted(counts.undecided.items(), key=lambda item: (-_files_in(item[0]), item[0])):
        weights = dict(stratum)
        shortfalls = [
            sum(share * (sum(have[label]) + count * weight) - have[label][i] for label, weight in weights.items())
            / _files_in(stratum)
            for i, share in enumerate(fractions)
        ]
        dealt = _deal(count, shortfalls)
        for label, weight in weights.items():
            have[label] = [old + weight * new for old, new in zip(have[label], dealt, strict=True)]
        ends[stratum] = list(itertools.accumulate(dealt))
    return Quotas(list(names), ends, cell_units)


def _files_in(stratum: Stratum) -> int:
    return sum(count for _, count in stratum)


def _deal(count: int, shortfalls: list[float]) -> list[int]:
    """As if each unit in turn went to the split that lacks most."""
    largest = sorted(shortfalls, reverse=True)
    level = max((sum(largest[:n]) - count) / n for n in range(1, len(largest) + 1))
    dealt = [max(0, int(shortfall - level - 1e-6)) for shortfall in shortfalls]
    for _ in range(count - sum(dealt)):
        dealt[max(range(len(dealt)), key=lambda i: round(shortfalls[i] - dealt[i], 6))] += 1
    return dealt
