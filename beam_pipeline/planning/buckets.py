"""Choosing the buckets."""

from beam_pipeline.planning import aspects, containers
from beam_pipeline.planning.placement import Histogram, measure
from beam_pipeline.settings import Settings, Shape

REFERENCE_COUNT = 16
_SLACK = 0.01  # a point of waste is worth less than one more shape to compile and one more short batch
_SIZES_TO_JUDGE_BY = 20_000


def plan_buckets(histogram: Histogram, settings: Settings) -> list[Shape]:
    if settings.shapes:
        return list(settings.shapes)
    plans = plans_up_to(settings.buckets or REFERENCE_COUNT, histogram, settings)
    if settings.buckets:
        return plans[-1]
    sample = histogram.thinned(_SIZES_TO_JUDGE_BY)
    best = measure(sample, plans[-1], settings)
    for plan in plans:
        usage = measure(sample, plan, settings)
        if usage.waste <= best.waste + _SLACK and usage.shrunk_to_fit <= best.shrunk_to_fit:
            break
    return plan


def plans_up_to(count: int, histogram: Histogram, settings: Settings) -> list[list[Shape]]:
    """Plans of at most 1, 2, ... `count` buckets, each ordered from tall to wide."""
    planner = containers if settings.fit == "pad" else aspects
    return [
        sorted(set(plan), key=lambda shape: (shape[1] / shape[0], shape))
        for plan in planner.plans(histogram, count, settings)
    ]
