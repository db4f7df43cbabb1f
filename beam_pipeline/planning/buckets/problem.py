"""Any number of images as a bounded number of groups, and the shapes that could be their buckets."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.options.limits import covering_shapes
from beam_pipeline.options.settings import Settings
from beam_pipeline.planning.placement import Floats, Histogram, Ints, budgeted

_MOST_ASPECTS = 500  # groups of scaled images, and shapes of the fits that scale every image
_FINEST_STEP = 2.0**-10  # between such groups, in the logarithm of the aspect
_COMMON_SIDES, _SPREAD_SIDES = 32, 16  # among the heights of `pad`'s shapes, and among their widths
_SCALES = np.array([0.9, 0.94, 0.98, 1.02])  # of an image's sides within the budget, at which it may fill a bucket


class SizeGroups(NamedTuple):
    """Images that go to the same bucket, or nearly always do."""

    sizes: Floats  # [n, 2], the most common of each group
    images: Floats
    certain: Floats  # how many of them are sure to go where that size goes
    mean_pixels: Floats  # within the budget
    keeps_size: NDArray[np.bool_]


class BucketProblem(NamedTuple):
    groups: SizeGroups
    shapes: Floats  # [m, 2], from tall to wide

    @classmethod
    def of(cls, histogram: Histogram, settings: Settings) -> "BucketProblem":
        groups, shapes = (_for_pad if settings.fit == "pad" else _for_scaling)(histogram, settings)
        return cls(groups, shapes[np.lexsort((shapes[:, 0], shapes[:, 1] / shapes[:, 0]))])


def _for_pad(histogram: Histogram, settings: Settings) -> tuple[SizeGroups, Floats]:
    """The shapes are a grid. Of an image that keeps its size, only the smallest shape that contains it matters."""
    multiple, budget = settings.multiple, settings.resolution**2
    longest = 4 * settings.resolution // multiple * multiple
    (heights, widths), counts = histogram.sizes.T, histogram.counts
    tall, wide = (np.ceil(sides / multiple) * multiple for sides in (heights, widths))
    is_whole = (heights * widths <= budget) & (np.maximum(tall, wide) <= longest) & (tall * wide <= 2 * budget)
    whole, others = (Histogram(histogram.sizes[part], counts[part]) for part in (is_whole, ~is_whole))

    scaled = _by_aspect(others, settings)
    sizes = budgeted(scaled.sizes, settings)
    sizes /= np.maximum(sizes.max(1, keepdims=True) / longest, 1)
    wanted = np.concatenate([whole.sizes, *(np.minimum(sizes * scale, longest) for scale in _SCALES)])
    weights = np.concatenate([whole.counts, *[scaled.images / len(_SCALES)] * len(_SCALES)])
    rows, columns = (_axis(np.ceil(sides / multiple).astype(np.int64), weights) * multiple for sides in wanted.T)
    shapes = np.stack(np.meshgrid(rows, columns), 2).reshape(-1, 2)

    cells = np.searchsorted(rows, whole.sizes[:, 0]) * len(columns) + np.searchsorted(columns, whole.sizes[:, 1])
    kept = _grouped(whole, cells, settings)
    kept = kept._replace(certain=kept.images, keeps_size=np.ones_like(kept.keeps_size))
    groups = SizeGroups._make(np.concatenate(pair) for pair in zip(kept, scaled, strict=True))
    return groups, shapes[shapes.prod(1) <= 2 * budget]


def _axis(steps: Ints, counts: Floats) -> Floats:
    """Every step in the range of these or, if those are too many, a choice that is dense where the images are."""
    per_step = np.bincount(steps, counts)
    common, ends = np.flatnonzero(per_step), np.cumsum(per_step)
    spread = np.arange(common[0], common[-1] + 1)
    if len(spread) > _COMMON_SIDES + _SPREAD_SIDES:
        # So close together that any image within the budget has a shape of less than twice the budget.
        spread = np.rint(np.geomspace(max(common[0], common[-1] / 16), common[-1], _SPREAD_SIDES))
        if len(common) > _COMMON_SIDES:
            common = np.searchsorted(ends, (np.arange(_COMMON_SIDES) + 0.5) * ends[-1] / _COMMON_SIDES)
    return np.unique(np.concatenate([[1.0], common, spread]))  # with the smallest shape, so that one is always allowed


def _for_scaling(histogram: Histogram, settings: Settings) -> tuple[SizeGroups, Floats]:
    """The shapes are the largest of each aspect."""
    groups = _by_aspect(histogram, settings)
    by_area = sorted(covering_shapes(settings.resolution, settings.multiple), key=lambda shape: shape[0] * shape[1])
    largest = {width / height: (height, width) for height, width in by_area}
    aspects = np.array(sorted(largest))
    if len(aspects) > _MOST_ASPECTS:  # keep an even spread, and those next to the groups
        above = np.searchsorted(aspects, groups.sizes[:, 1] / groups.sizes[:, 0])
        spread = np.arange(0, len(aspects), len(aspects) * 2 // _MOST_ASPECTS)
        aspects = aspects[np.unique(np.clip(np.concatenate([above - 1, above, spread]), 0, len(aspects) - 1))]
    return groups, np.array([largest[aspect] for aspect in aspects], np.float64)


def _by_aspect(histogram: Histogram, settings: Settings) -> SizeGroups:
    """While the sizes are few, each is a group."""
    if len(histogram.counts) <= _MOST_ASPECTS:
        return _grouped(histogram, np.arange(len(histogram.counts)), settings)
    steps = np.rint(np.log(histogram.sizes[:, 1] / histogram.sizes[:, 0]) / _FINEST_STEP).astype(np.int64)
    steps -= steps.min()
    used, width = np.flatnonzero(np.bincount(steps)), 1
    while len(np.unique(used // width)) > _MOST_ASPECTS:
        width += 1
    return _grouped(histogram, steps // width, settings)


def _grouped(histogram: Histogram, keys: Ints, settings: Settings) -> SizeGroups:
    """`keys` are small numbers, so that this needs no sorting."""
    sizes, counts = histogram
    images = np.bincount(keys, counts).astype(np.float64)
    most, commonest = np.zeros(len(images)), np.zeros(len(images), np.int64)
    np.maximum.at(most, keys, counts)
    tied = np.flatnonzero(counts == most[keys])
    np.maximum.at(commonest, keys[tied], tied)
    heights, widths = budgeted(sizes, settings).T
    used = images > 0
    pixels = np.bincount(keys, counts * heights * widths)[used] / images[used]
    return SizeGroups(sizes[commonest[used]], images[used], most[used], pixels, np.zeros(len(pixels), bool))
