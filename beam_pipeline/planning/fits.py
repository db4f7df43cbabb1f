"""What each fit would make of the same images."""

import dataclasses
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from beam_pipeline.format.buckets import Buckets
from beam_pipeline.options.limits import covering_shapes
from beam_pipeline.options.settings import WASTE_KINDS, Settings
from beam_pipeline.planning.buckets.choosing import plan_buckets
from beam_pipeline.planning.placement import Histogram, measure

WHOLE_FITS = ("pad", "letterbox")  # they neither crop nor distort, so less waste costs nothing of the picture
MUCH_WASTE = 0.05
MANY_ENLARGED = 0.2


class Trial(NamedTuple):
    fit: str
    buckets: int
    waste: float
    enlarged: float  # a share of the images
    shrunk_to_fit: int
    pixels: int  # of the mean image's bucket, which is what a model computes on


def try_fits(histogram: Histogram, planned: Buckets, settings: Settings) -> list[Trial]:
    """With all other options unchanged. A fit is left out if --multiple leaves it no bucket."""
    trials, plans = [], {settings.fit == "pad": planned}  # the other three fits have the same buckets
    for fit in WASTE_KINDS:
        if fit == "pad" or settings.shapes or covering_shapes(settings.resolution, settings.multiple):
            tried = dataclasses.replace(settings, fit=fit)
            buckets = plans[fit == "pad"] = plans.get(fit == "pad") or plan_buckets(histogram, tried)
            usage = measure(histogram, buckets, tried)
            pixels = round(np.average(np.prod(buckets.shapes, 1), weights=usage.bucket_counts))
            enlarged = usage.enlarged / float(histogram.counts.sum())
            trials.append(Trial(fit, len(buckets), usage.waste, enlarged, usage.shrunk_to_fit, pixels))
    return trials


def much_better(trials: Iterable[Trial], fit: str, waste: float) -> Trial | None:
    """Another fit that keeps images whole, and wastes at most half of `waste` and five points less."""
    most = min(waste / 2, waste - MUCH_WASTE)
    better = [trial for trial in trials if trial.fit != fit and trial.fit in WHOLE_FITS and trial.waste <= most]
    return min(better, key=lambda trial: (trial.enlarged > MANY_ENLARGED, trial.waste), default=None)
