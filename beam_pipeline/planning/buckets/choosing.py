"""From the sizes of a dataset's images to its buckets."""

import dataclasses
from collections.abc import Collection

import numpy as np

from beam_pipeline.format.buckets import Buckets, Inlet
from beam_pipeline.options.limits import LEAST_IN_BUCKET, MAX_BUCKETS
from beam_pipeline.options.settings import Settings
from beam_pipeline.planning.buckets import feeding
from beam_pipeline.planning.buckets.feeding import Assignment
from beam_pipeline.planning.buckets.outcomes import Outcomes
from beam_pipeline.planning.buckets.problem import BucketProblem
from beam_pipeline.planning.buckets.scoring import BUCKET, FORBIDDEN, Scoring, thin_price
from beam_pipeline.planning.buckets.search import Search
from beam_pipeline.planning.placement import Histogram

_MOST_UNASKED = MAX_BUCKETS // 2  # each may have a feeder
_WORK = 3e7  # of the first search: about 0.2 s


def plan_buckets(histogram: Histogram, settings: Settings) -> Buckets:
    return Buckets(settings.shapes) if settings.shapes else Planner(histogram, settings).plan(settings.buckets)


def scales_to_bucket(settings: Settings) -> bool:
    """That of any buckets which are planned with these options. TF Transform's graph is traced before they are."""
    return settings.fit == "pad" and not settings.shapes


def count_thin(counts: Collection[int]) -> int:
    """A lone bucket is as full as it can be, and an empty one makes no batch."""
    filled = [count for count in counts if count]
    return sum(count < LEAST_IN_BUCKET for count in filled) if len(filled) > 1 else 0


class Planner:
    def __init__(self, histogram: Histogram, settings: Settings) -> None:
        self._pads = scales_to_bucket(settings)
        self._problem = BucketProblem.of(histogram, settings)
        self._outcomes = Outcomes.of(self._problem, settings)
        self._scoring = Scoring(self._outcomes.budgeted if self._pads else None)

    def plan(self, most: int | None) -> Buckets:
        """With a number, buckets cost nothing and may be thin."""
        if most is None:
            return self._buckets(self._best_for_the_data())
        homes = Search(self._outcomes, self._scoring, most, _WORK / 2).best().homes
        return self._buckets(Assignment(homes, homes))

    def _best_for_the_data(self) -> Assignment:
        """The best plan without a thin bucket, unless one with a feeder or a thin bucket is worth its price."""
        problem, outcomes = self._problem, self._outcomes
        strict = dataclasses.replace(self._scoring, per_bucket=BUCKET, per_thin_bucket=FORBIDDEN)
        priced = dataclasses.replace(strict, per_thin_bucket=thin_price(problem.groups.images.sum(), self._pads))
        full = Search(outcomes, strict, _MOST_UNASKED, _WORK).best()
        # Adding one thin bucket seldom pays until its neighbours move. So this starts with many, and drops some.
        many = Search(outcomes, dataclasses.replace(strict, per_thin_bucket=0), _MOST_UNASKED, _WORK / 8).best()
        plans = [full, Search(outcomes, priced, _MOST_UNASKED, _WORK / 2).best(many)]
        found = [Assignment(plan.homes, plan.homes) for plan in plans]
        if self._pads:  # this search only guesses that a feeder exists, so its plan may turn out worse
            hoping = Search(outcomes, priced, _MOST_UNASKED, _WORK * 3 / 4, feeding.feeding_prices(problem)).best(full)
            found += [feeding.fed(problem, outcomes, plan.homes) for plan in (plans[1], hoping)]
        return min(found, key=lambda it: it.score(outcomes, priced))

    def _buckets(self, assignment: Assignment) -> Buckets:
        shapes, chosen = self._problem.shapes.astype(int).tolist(), np.unique(assignment.buckets).tolist()
        pairs = np.unique(np.stack(assignment, 1), axis=0).tolist()
        feeders = (Inlet._make([*shapes[inlet], chosen.index(bucket)]) for inlet, bucket in pairs if inlet != bucket)
        return Buckets(tuple(tuple(shapes[it]) for it in chosen), self._pads, tuple(feeders))
