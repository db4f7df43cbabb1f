"""Buckets for `pad`: the shapes that contain the most images with the least padding.

Sizes are rounded up onto a grid, on which every cell is also a possible bucket. The cells that a
bucket contains are a corner of the grid, so one cumulative sum prices all buckets at once. Each
plan is the one before it plus the best bucket, improved by swaps.
"""

from collections.abc import Iterator

import numpy as np

from beam_pipeline.options.limits import Shape
from beam_pipeline.options.settings import Settings
from beam_pipeline.planning.placement import USUAL_BATCH, Floats, Histogram, budgeted

_GRID_SIDE = 128  # all that the default settings can need
_WORK = 1.5e8  # grid cells visited for swaps. A bound in work, not in seconds, gives one plan on every machine
_OUTLIER_SHARE = 0.01
_Cell = tuple[int, int]


def plans(histogram: Histogram, count: int, settings: Settings) -> Iterator[list[Shape]]:
    return _search(_Grid(histogram, settings), count)


def filled_plans(
    histogram: Histogram, count: int, settings: Settings, in_train: Floats, price: float
) -> Iterator[list[Shape]]:
    """As `plans`, but a bucket with less than a batch of the images `in_train` costs as much as a waste of `price`."""
    return _search(_GridForFullBatches(histogram, settings, in_train, price), count)


def _search(grid: "_Grid", count: int) -> Iterator[list[Shape]]:
    chosen: list[_Cell] = []
    for size in range(1, count + 1):
        cell, gain = grid.best_addition(chosen)
        if gain > 0:
            chosen.append(cell)
        if size <= 16 or size == count:
            grid.swap(chosen, _WORK * (size / 16 if size <= 16 else 2))
        yield grid.shapes(chosen)


class _Grid:
    def __init__(self, histogram: Histogram, settings: Settings) -> None:
        budget, multiple = settings.resolution**2, settings.multiple
        longest = 4 * settings.resolution // multiple * multiple
        sizes = budgeted(histogram.sizes, settings)
        # An image longer than any bucket will shrink anyway. If there are many, they are planned for at that size.
        overflow = np.maximum(sizes.max(1, keepdims=True) / longest, 1)
        sizes = np.minimum(np.ceil(np.maximum(np.floor(sizes / overflow), 1) / multiple) * multiple, longest)
        counts, fitting = histogram.counts, overflow[:, 0] == 1
        self._planned_for = fitting | (counts[~fitting].sum() >= _OUTLIER_SHARE * counts.sum())
        sizes, counts, fitting = (values[self._planned_for] for values in (sizes, counts, fitting))
        self.axes = [_axis(sides, counts, multiple) for sides in sizes.T]
        self.area = np.outer(*self.axes)
        self.allowed = self.area <= 2 * budget
        self._cells = tuple(np.searchsorted(axis, sides) for axis, sides in zip(self.axes, sizes.T, strict=True))
        self.weight = self._on_grid(counts)
        # What it costs to leave a cell uncontained: more than all padding together, unless its images are too long.
        prohibitive = 2.0 * budget * (counts.sum() + 1)
        containable = self._on_grid(counts * fitting)
        self.penalty = containable * prohibitive + (self.weight - containable) * 3.0 * budget
        self.work = 0.0

    def _on_grid(self, counts: Floats) -> Floats:
        flat = np.ravel_multi_index(self._cells, self.area.shape)
        return np.bincount(flat, counts, self.area.size).astype(np.float64).reshape(self.area.shape)

    def _held_in(self, chosen: list[_Cell]) -> Floats:
        """For each cell, the area of the smallest bucket that contains it."""
        held = np.full(self.area.shape, np.inf)
        for row, column in sorted(chosen, key=lambda cell: -self.area[cell]):
            held[: row + 1, : column + 1] = self.area[row, column]
        return held

    def gains(self, chosen: list[_Cell]) -> Floats:
        """What each cell would save as one more bucket."""
        held = self._held_in(chosen)
        free = np.isinf(held)
        gains = _corner_sums(self.penalty * free) - self.area * _corner_sums(self.weight * free)
        for area in {self.area[cell] for cell in chosen}:
            gains += _corner_sums(self.weight * (held == area)) * np.maximum(area - self.area, 0)
        self.work += (len(chosen) + 2) * (self.area.size + 2000)
        return np.where(self.allowed, gains, -np.inf)

    def best_addition(self, chosen: list[_Cell]) -> tuple[_Cell, float]:
        gains = self.gains(chosen)
        row, column = divmod(int(gains.argmax()), gains.shape[1])
        return (row, column), gains[row, column] if chosen else np.inf

    def swap(self, chosen: list[_Cell], work_limit: float) -> None:
        position = unimproved = 0
        while unimproved < len(chosen) and self.work < work_limit:
            gains = self.gains(chosen[:position] + chosen[position + 1 :])
            best = divmod(int(gains.argmax()), gains.shape[1])
            unimproved += 1
            if gains[best] > gains[chosen[position]]:
                chosen[position], unimproved = best, 1
            position = (position + 1) % len(chosen)

    def shapes(self, chosen: list[_Cell]) -> list[Shape]:
        held = self._held_in(chosen)
        used = [
            (r, c) for r, c in chosen if self.weight[: r + 1, : c + 1][held[: r + 1, : c + 1] == self.area[r, c]].any()
        ]
        return [(int(self.axes[0][row]), int(self.axes[1][column])) for row, column in used or chosen]


class _GridForFullBatches(_Grid):
    def __init__(self, histogram: Histogram, settings: Settings, in_train: Floats, price: float) -> None:
        super().__init__(histogram, settings)
        self._counts = np.stack([self.weight, self._on_grid(in_train[self._planned_for])])
        self._price = price * (self.weight * self.area).sum()

    def gains(self, chosen: list[_Cell]) -> Floats:
        """A new bucket takes the images that it contains from every larger one, which may leave that one thin."""
        left, thin = self._counts.copy(), np.zeros(self.area.shape)
        taken = np.zeros(left.shape)
        for row, column in sorted(chosen, key=lambda cell: (self.area[cell], -cell[0])):
            own = np.zeros(left.shape)
            own[:, : row + 1, : column + 1] = left[:, : row + 1, : column + 1]
            had, lost = own.sum((1, 2), keepdims=True), _corner_sums(own) * (self.area < self.area[row, column])
            left, taken = left - own, taken + lost
            thin += _is_thin(had - lost) - _is_thin(had)
        thin += _is_thin(taken + _corner_sums(left))
        return np.asarray(super().gains(chosen) - self._price * thin)


def _is_thin(counts: Floats) -> Floats:
    every_split, in_train = counts
    return np.asarray((every_split > 0) & (in_train < USUAL_BATCH), np.float64)


def _axis(sides: Floats, counts: Floats, multiple: int) -> Floats:
    """The sides that occur or, if those are too many, a choice that is dense where the images are."""
    distinct, which = np.unique(sides, return_inverse=True)
    if len(distinct) >= _GRID_SIDE:
        ends = np.cumsum(np.bincount(which, counts))
        common = np.searchsorted(ends, np.linspace(0, ends[-1], _GRID_SIDE // 2))
        spread = np.searchsorted(distinct, np.geomspace(distinct[0], distinct[-1], _GRID_SIDE // 2))
        distinct = distinct[np.minimum(np.concatenate([common, spread]), len(distinct) - 1)]
    return np.unique(np.append(distinct, multiple))  # with the smallest shape, so that one is always allowed


def _corner_sums(values: Floats) -> Floats:
    return values.cumsum(-2).cumsum(-1)
