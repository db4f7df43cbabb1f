"""Choosing the buckets."""

from collections.abc import Collection, Iterable

from beam_pipeline.options.limits import Shape
from beam_pipeline.options.settings import Settings
from beam_pipeline.planning import aspects, containers
from beam_pipeline.planning.placement import USUAL_BATCH, Floats, Histogram, measure

REFERENCE_COUNT = 16
_SLACK = 0.01  # a point of waste is worth less than one more shape to compile and one more short batch
_THIN = 0.03  # and these points less than a bucket that never fills a batch, which remainder="drop" never reads
_SIZES_TO_JUDGE_BY = 20_000


def plan_buckets(histogram: Histogram, settings: Settings, in_train: Floats | None = None) -> list[Shape]:
    """`in_train` counts, for each size of `histogram`, the images whose batches should be full."""
    if settings.shapes:
        return list(settings.shapes)
    plans = plans_up_to(settings.buckets or REFERENCE_COUNT, histogram, settings)
    if settings.buckets:
        return plans[-1]
    sample = histogram.thinned(_SIZES_TO_JUDGE_BY)
    best = measure(sample, plans[-1], settings)
    for count, plan in enumerate(plans, 1):
        usage = measure(sample, plan, settings)
        if usage.waste <= best.waste + _SLACK and usage.shrunk_to_fit <= best.shrunk_to_fit:
            plans = plans[:count]
            break
    if in_train is None or not in_train.any():
        return plans[-1]
    return _weighing_thin_buckets(plans, histogram, in_train, settings)


def plans_up_to(count: int, histogram: Histogram, settings: Settings) -> list[list[Shape]]:
    """Plans of at most 1, 2, ... `count` buckets, each ordered from tall to wide."""
    planner = containers if settings.fit == "pad" else aspects
    return list(map(_ordered, planner.plans(histogram, count, settings)))


def count_thin(counts: Collection[int]) -> int:
    """How many buckets cannot fill a batch. A lone bucket is as full as it can be."""
    return sum(count < USUAL_BATCH for count in counts) if len(counts) > 1 else 0


def _ordered(plan: Iterable[Shape]) -> list[Shape]:
    return sorted(set(plan), key=lambda shape: (shape[1] / shape[0], shape))


def _weighing_thin_buckets(
    plans: list[list[Shape]], histogram: Histogram, in_train: Floats, settings: Settings
) -> list[Shape]:
    """The last plan if it has no thin bucket. Otherwise the best of all, and of their variants with fewer thin ones."""

    def thin(plan: list[Shape]) -> int:
        return count_thin(measure(Histogram(histogram.sizes, in_train), plan, settings).bucket_counts)

    if not thin(plans[-1]):
        return plans[-1]
    price = _THIN + USUAL_BATCH / in_train.sum()  # in waste: a short batch takes as long as a full one
    sample = histogram.thinned(_SIZES_TO_JUDGE_BY)
    shrunk = measure(sample, plans[-1], settings).shrunk_to_fit

    def cost(plan: list[Shape]) -> tuple[int, float]:
        usage = measure(sample, plan, settings)
        return max(usage.shrunk_to_fit, shrunk), usage.waste + price * thin(plan)

    if settings.fit == "pad":
        plans = plans + list(map(_ordered, containers.filled_plans(histogram, len(plans), settings, in_train, price)))
    return min(plans, key=cost)
