"""Filling the thin buckets of `pad`.

A panorama among photos keeps its size, and so needs a wide bucket. But other images take the smallest bucket that
contains them, so the wide one fills only if it is also the tallest. It wastes less to give it a feeder: a smaller shape
that attracts a few images, and passes them on.
"""

from typing import NamedTuple

import numpy as np

from beam_pipeline.options.limits import LEAST_IN_BUCKET
from beam_pipeline.planning.buckets.outcomes import UNIT, Amounts, Outcomes
from beam_pipeline.planning.buckets.problem import BucketProblem
from beam_pipeline.planning.buckets.scoring import Scoring
from beam_pipeline.planning.placement import Floats, Ints

_FED_PADDING = 0.6  # of its new bucket: a guess at what a fed image adds to the padding


class Assignment(NamedTuple):
    """For each group, two positions among the shapes. They differ if it goes through a feeder."""

    inlets: Ints
    buckets: Ints

    def score(self, outcomes: Outcomes, scoring: Scoring) -> float:
        groups = np.arange(len(self.inlets))
        in_inlets, in_buckets = (Amounts(*outcomes.amounts[groups, :, it].sum(0)[:, None] * UNIT) for it in self)
        images = np.bincount(self.buckets, outcomes.certain).astype(np.int64)
        return float(scoring(in_inlets._replace(whole=in_buckets.whole), images[:, None])[0])


def feeding_prices(problem: BucketProblem) -> Floats:
    """For each shape, a guess at what `Amounts.whole` gains by a fed image. Infinite if it contains too few images."""
    groups, shapes = problem
    heights, widths = groups.sizes[groups.keeps_size].T
    contained = (heights <= shapes[:, :1]) & (widths <= shapes[:, 1:])
    areas = shapes.prod(1)
    prices = _FED_PADDING * areas / areas.max() / groups.images.sum()
    return np.where((contained * groups.images[groups.keeps_size]).sum(1) >= LEAST_IN_BUCKET, prices, np.inf)


def fed(problem: BucketProblem, outcomes: Outcomes, homes: Ints) -> Assignment:
    """Gives each thin bucket the feeder that fills it with the least padding, and leaves no other bucket thin."""
    (groups, shapes), inlets, buckets = problem, homes.copy(), homes.copy()
    areas, chosen = shapes.prod(1), np.unique(homes)
    for bucket in chosen:
        if groups.certain[buckets == bucket].sum() >= LEAST_IN_BUCKET:
            continue
        inside = np.flatnonzero((shapes <= shapes[bucket]).all(1))
        takes = outcomes.costs[:, inside] < outcomes.costs[np.arange(len(inlets)), inlets][:, None]
        fills = groups.certain @ (takes | (buckets == bucket)[:, None]) >= LEAST_IN_BUCKET
        for other in chosen[chosen != bucket]:
            own, taken = groups.certain[buckets == other], takes[buckets == other]
            fills &= ~taken.any(0) | (own @ ~taken >= LEAST_IN_BUCKET)
        if fills.any():
            padding = ((groups.images * (areas[bucket] - areas[buckets]))[:, None] * takes).sum(0)
            best = np.where(fills, padding, np.inf).argmin()
            inlets[takes[:, best]], buckets[takes[:, best]] = inside[best], bucket
    return Assignment(inlets, buckets)
