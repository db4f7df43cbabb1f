"""Images in given buckets: where each goes, and how much that wastes."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beam_pipeline.imaging import geometry
from beam_pipeline.options.limits import Shape
from beam_pipeline.options.settings import Settings

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
USUAL_BATCH = 32
_CHUNK = 4096  # sizes at a time, to keep the [sizes, buckets] arrays in cache


class Histogram(NamedTuple):
    sizes: Floats  # [n, 2], distinct and sorted, so that no result depends on the order of counting
    counts: Floats

    @classmethod
    def of(cls, counts: Mapping[Shape, int]) -> "Histogram":
        sizes = np.array(list(counts), np.float64).reshape(-1, 2)
        order = np.lexsort(sizes.T[::-1])
        return cls(sizes[order], np.fromiter(counts.values(), np.float64, len(counts))[order])

    def counted_in(self, part: Mapping[Shape, int]) -> Floats:
        """The counts of some of the images, in the order of `sizes`."""
        return np.array([part.get((height, width), 0) for height, width in self.sizes.tolist()], np.float64)

    def thinned(self, limit: int) -> "Histogram":
        """At most `limit` sizes, evenly spaced through the images."""
        if len(self.counts) <= limit:
            return self
        ends = np.cumsum(self.counts)
        picks, hits = np.unique(np.searchsorted(ends, (np.arange(limit) + 0.5) * ends[-1] / limit), return_counts=True)
        return Histogram(self.sizes[picks], hits * ends[-1] / limit)


class Placements(NamedTuple):
    bucket: Ints
    stored: Ints  # [n, 2]


class Usage(NamedTuple):
    waste: float
    shrunk_to_fit: int
    enlarged: int
    bucket_counts: list[int]
    bucket_waste: list[float]


def place(sizes: ArrayLike, buckets: Sequence[Shape], settings: Settings) -> Placements:
    upright, shapes = np.asarray(sizes, np.float64).reshape(-1, 2), np.array(buckets, np.float64)
    rank = np.argsort(np.argsort(shapes.prod(1), kind="stable")).astype(np.float64)
    bucket, stored = np.empty(len(upright), np.int64), np.empty((len(upright), 2), np.int64)
    for start in range(0, len(upright), _CHUNK):
        part = slice(start, start + _CHUNK)
        found = geometry.candidates(np, upright[part, :1], upright[part, 1:], shapes, rank, settings)
        bucket[part] = best = found.cost.argmin(1)
        each = np.arange(len(best))
        stored[part] = np.stack([found.height[each, best], found.width[each, best]], 1)
    return Placements(bucket, stored)


def budgeted(sizes: Floats, settings: Settings) -> Floats:
    return np.stack(geometry.within_budget(np, sizes[:, 0], sizes[:, 1], settings), 1)


def only_sizes(histogram: Histogram, buckets: Sequence[Shape], settings: Settings) -> list[Shape | None]:
    """For each bucket, the stored size of its images if they all have the same."""
    bucket, stored = place(histogram.sizes, buckets, settings)
    found = (np.unique(stored[bucket == position], axis=0).tolist() for position in range(len(buckets)))
    return [tuple(sizes[0]) if len(sizes) == 1 else None for sizes in found]


def measure(histogram: Histogram, buckets: Sequence[Shape], settings: Settings) -> Usage:
    """Waste is padding over all bucket pixels for a fit that pads; otherwise the mean share that a crop cuts away."""
    sizes, counts = histogram
    bucket, stored = place(sizes, buckets, settings)
    shapes = np.array(buckets, np.float64)[bucket]
    if settings.pads:
        whole = counts * shapes.prod(1)
        lost = whole - counts * stored.prod(1)
        shrunk = counts[(stored < budgeted(sizes, settings)).any(1)].sum() if settings.fit == "pad" else 0
    else:
        scales = shapes / sizes
        whole, lost, shrunk = counts, counts * (1 - scales.min(1) / scales.max(1)), 0
    lost_in, whole_in, count_in = (np.bincount(bucket, values, len(buckets)) for values in (lost, whole, counts))
    return Usage(
        waste=float(lost.sum() / max(whole.sum(), 1)),
        shrunk_to_fit=round(shrunk),
        enlarged=round(counts[(stored > sizes).any(1)].sum()),
        bucket_counts=np.rint(count_in).astype(int).tolist(),
        bucket_waste=(lost_in / np.maximum(whole_in, 1)).tolist(),
    )
