"""Images in given buckets: where each goes, and how much that wastes."""

import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beam_pipeline.format.buckets import Buckets
from beam_pipeline.imaging import geometry
from beam_pipeline.options.limits import Shape
from beam_pipeline.options.settings import Settings

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
_CHUNK = 4096  # sizes at a time, to keep the [sizes, buckets] arrays in cache


class Histogram(NamedTuple):
    sizes: Floats  # [n, 2], distinct and sorted, so that no result depends on the order of counting
    counts: Floats

    @classmethod
    def of(cls, counts: Mapping[Shape, int]) -> "Histogram":
        sizes = np.fromiter(itertools.chain.from_iterable(counts), np.int64, 2 * len(counts)).reshape(-1, 2)
        order = np.argsort(sizes[:, 0] << 32 | sizes[:, 1])
        return cls(sizes[order].astype(np.float64), np.fromiter(counts.values(), np.float64, len(counts))[order])


class Placements(NamedTuple):
    bucket: Ints
    stored: Ints  # [n, 2]


class Usage(NamedTuple):
    waste: float
    shrunk_to_fit: int
    pixels_kept: float | None  # with `pad` and a budget: the stored pixels, over those that the budget alone keeps
    enlarged: int
    bucket_counts: list[int]
    bucket_waste: list[float]

    @property
    def figures(self) -> dict[str, Any]:
        """Keys of a manifest."""
        return {"waste": self.waste, "shrunk_to_fit": self.shrunk_to_fit, "pixels_kept": self.pixels_kept}


def place(sizes: ArrayLike, buckets: Buckets, settings: Settings) -> Placements:
    upright, inlets = np.asarray(sizes, np.float64).reshape(-1, 2), np.array(buckets.inlets)
    rank = ranks(shapes := inlets[:, :2].astype(np.float64))
    bucket, stored = np.empty(len(upright), np.int64), np.empty((len(upright), 2), np.int64)
    for start in range(0, len(upright), _CHUNK):
        part = slice(start, start + _CHUNK)
        height, width = upright[part, :1], upright[part, 1:]
        found = geometry.candidates(np, height, width, shapes, rank, settings, buckets.scales_to_bucket)
        best, each = found.cost.argmin(1), np.arange(len(height))
        bucket[part] = inlets[best, 2]
        stored[part] = np.stack([found.height[each, best], found.width[each, best]], 1)
    return Placements(bucket, stored)


def ranks(shapes: Floats) -> Floats:
    """Their positions in the order of area."""
    return np.argsort(np.argsort(shapes.prod(1), kind="stable")).astype(np.float64)


def cut_shares(sizes: Floats, shapes: Floats) -> Floats:
    """What a crop to those shapes cuts from images of these sizes. It is also what `letterbox` leaves as padding."""
    down, across = shapes[..., 0] / sizes[..., 0], shapes[..., 1] / sizes[..., 1]
    return np.asarray(1 - np.minimum(down, across) / np.maximum(down, across))


def budgeted(sizes: Floats, settings: Settings) -> Floats:
    return np.stack(geometry.within_budget(np, sizes[:, 0], sizes[:, 1], settings), 1)


def only_sizes(histogram: Histogram, buckets: Buckets, settings: Settings) -> list[Shape | None]:
    """For each bucket, the stored size of its images if they all have the same."""
    bucket, stored = place(histogram.sizes, buckets, settings)
    found = (np.unique(stored[bucket == position], axis=0).tolist() for position in range(len(buckets)))
    return [tuple(sizes[0]) if len(sizes) == 1 else None for sizes in found]


def measure(histogram: Histogram, buckets: Buckets, settings: Settings) -> Usage:
    """Waste is padding over all bucket pixels for a fit that pads; otherwise the mean share that a crop cuts away."""
    sizes, counts = histogram
    bucket, stored = place(sizes, buckets, settings)
    shapes = np.array(buckets.shapes, np.float64)[bucket]
    shrunk, kept = 0.0, None
    if settings.pads:
        whole = counts * shapes.prod(1)
        lost = whole - counts * stored.prod(1)
    else:
        whole, lost = counts, counts * cut_shares(sizes, shapes)
    if settings.fit == "pad":
        full = budgeted(sizes, settings)
        is_scaled_to_bucket = buckets.scales_to_bucket & (full < sizes).any(1)
        shrunk = counts[(stored < full).any(1) & ~is_scaled_to_bucket].sum()
        kept = None if settings.shapes else float((whole - lost).sum() / max((counts * full.prod(1)).sum(), 1))
    lost_in, whole_in, count_in = (np.bincount(bucket, values, len(buckets)) for values in (lost, whole, counts))
    return Usage(
        waste=float(lost.sum() / max(whole.sum(), 1)),
        shrunk_to_fit=round(shrunk),
        pixels_kept=kept,
        enlarged=round(counts[(stored > sizes).any(1)].sum()),
        bucket_counts=np.rint(count_in).astype(int).tolist(),
        bucket_waste=(lost_in / np.maximum(whole_in, 1)).tolist(),
    )
