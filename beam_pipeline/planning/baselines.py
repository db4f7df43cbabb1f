"""What the usual alternatives to buckets would waste."""

import numpy as np

from beam_pipeline.options.settings import Settings
from beam_pipeline.planning.placement import Histogram, budgeted

_BATCHES = 4000


def padded_batch_waste(histogram: Histogram, settings: Settings, batch_size: int = 32) -> float:
    """The padding in random batches that are each padded to their own largest sides, at the same pixel budget."""
    sizes = budgeted(histogram.sizes, settings)
    picks = np.random.default_rng(0).choice(
        len(sizes), (_BATCHES, batch_size), p=histogram.counts / histogram.counts.sum()
    )
    return float(1 - sizes[picks].prod(2).sum() / (batch_size * sizes[picks].max(1).prod(1).sum()))


def square_crop_waste(histogram: Histogram) -> float:
    return float(np.average(1 - histogram.sizes.min(1) / histogram.sizes.max(1), weights=histogram.counts))
