"""A local search for the best few shapes.

It is the swap search of facility location. A `Plan` knows what every shape would change as one more bucket, and a move
brings that up to date for only the groups that it affects. So each step prices all shapes at once, and cheaply.
"""

import random
from typing import NamedTuple

import numpy as np

from beam_pipeline.planning.buckets.outcomes import UNIT, Amounts, Outcomes
from beam_pipeline.planning.buckets.scoring import Scoring
from beam_pipeline.planning.placement import Floats, Ints

_CALL_WORK = 12_000  # what numpy's calls cost in one step, in pairs of a group and a shape
_PATIENCE = 8  # shakes in a row that find nothing better, for each bucket
_GOOD_SHAPES = 8  # of a group, from which a shake takes one


class Plan(NamedTuple):
    homes: Ints  # each group's bucket, as a position among the shapes
    totals: Ints  # [fields of Amounts]
    changes: Ints  # [fields of Amounts, shapes]: what each shape would add to the totals as one more bucket
    taken: dict[int, Ints]  # for each bucket, the images that each shape would take from it

    @property
    def buckets(self) -> list[int]:
        return list(self.taken)


class Search:
    """It stops after some `work`. A bound in seconds would give another plan on each machine."""

    def __init__(
        self, outcomes: Outcomes, scoring: Scoring, most_buckets: int, work: float, feeding: Floats | None = None
    ) -> None:
        """`feeding` has for each shape what `scoring` takes under that name."""
        self._outcomes, self._scoring, self._feeding = outcomes, scoring, feeding
        self._most, self._work_left = most_buckets, work

    def best(self, start: Plan | None = None) -> Plan:
        plan = start or self._single()
        while (more := self._extended(plan, plan)) is not plan:
            plan = more
        plan = self._improved(plan, plan.buckets)
        rng, failures = random.Random(0), 0
        while failures < _PATIENCE * len(plan.buckets) and self._work_left > 0 and self._most > 1:
            shaken = self._shaken(plan, rng)
            tried = self._improved(shaken, _affected(plan, shaken))
            plan, failures = (tried, 0) if self._score(tried) < self._score(plan) else (plan, failures + 1)
        return plan

    def _score(self, plan: Plan) -> float:
        feeding = None if self._feeding is None else self._feeding[plan.buckets, None]
        return float(self._scoring(Amounts(*plan.totals[:, None] * UNIT), self._images(plan), feeding)[0])

    def _single(self) -> Plan:
        totals = self._outcomes.amounts.sum(0)
        best = self._scoring(Amounts(*totals * UNIT), np.ones((1, totals.shape[1]), np.int64)).argmin()
        homes = np.full(len(self._outcomes.costs), best)
        return Plan(homes, totals[:, best], *self._offers(np.arange(len(homes)), homes))

    def _improved(self, plan: Plan, unsettled: list[int]) -> Plan:
        """Swaps, drops and adds buckets, one at a time, until that no longer helps."""
        while self._work_left > 0:
            if unsettled and len(plan.buckets) > 1:
                rest = self._without(plan, unsettled[0])
                found, unsettled = self._extended(rest, min(plan, rest, key=self._score)), unsettled[1:]
            elif (found := self._extended(plan, plan)) is plan:
                break
            unsettled = [it for it in dict.fromkeys(unsettled + _affected(plan, found)) if it in found.taken]
            plan = found
        return plan

    def _shaken(self, plan: Plan, rng: random.Random) -> Plan:
        """To leave a local optimum: drops a bucket and perhaps its neighbours, and forces in a good shape for them."""

        def any_of(values: Ints) -> int:
            return int(values[int(rng.random() * len(values))])

        group = any_of(np.flatnonzero(plan.homes == any_of(np.array(plan.buckets))))
        shaken = plan
        for _ in range(min(any_of(np.arange(4)), len(plan.buckets) - 1)):
            shaken = self._without(shaken, int(shaken.homes[group]))
        if len(shaken.buckets) < self._most and rng.random() < 0.7:
            shaken = self._with(shaken, any_of(np.argsort(self._outcomes.costs[group], kind="stable")[:_GOOD_SHAPES]))
        return shaken

    def _extended(self, plan: Plan, to_beat: Plan) -> Plan:
        """With the best bucket to add, if that makes it better than `to_beat`, which is else returned."""
        if len(plan.buckets) >= self._most:
            return to_beat
        taken, feeding = np.stack(list(plan.taken.values())), self._feeding
        images = np.vstack([self._images(plan) - taken, taken.sum(0, np.int32)])
        if feeding is not None:
            feeding = np.vstack([np.broadcast_to(feeding[plan.buckets, None], taken.shape), feeding])
        scores = self._scoring(Amounts(*(plan.totals[:, None] + plan.changes) * UNIT), images, feeding)
        self._work_left -= _CALL_WORK + images.size
        return self._with(plan, int(scores.argmin())) if scores.min() < self._score(to_beat) - 1e-9 else to_beat

    def _with(self, plan: Plan, shape: int) -> Plan:
        costs = self._outcomes.costs
        groups = np.flatnonzero(costs[:, shape] < costs[np.arange(len(costs)), plan.homes])
        return self._moved(plan, groups, np.full(len(groups), shape))

    def _without(self, plan: Plan, bucket: int) -> Plan:
        groups, others = np.flatnonzero(plan.homes == bucket), np.array([it for it in plan.buckets if it != bucket])
        return self._moved(plan, groups, others[self._outcomes.costs[np.ix_(groups, others)].argmin(1)])

    def _moved(self, plan: Plan, groups: Ints, new_homes: Ints) -> Plan:
        """A bucket that is left empty is gone."""
        amounts, old_homes, homes = self._outcomes.amounts, plan.homes[groups], plan.homes.copy()
        homes[groups] = new_homes
        totals = plan.totals + (amounts[groups, :, new_homes] - amounts[groups, :, old_homes]).sum(0)
        old_changes, old_taken = self._offers(groups, old_homes)
        new_changes, new_taken = self._offers(groups, new_homes)
        taken = plan.taken | {it: plan.taken[it] - images for it, images in old_taken.items()}
        taken |= {it: taken.get(it, 0) + images for it, images in new_taken.items()}
        self._work_left -= _CALL_WORK + 2 * len(groups) * amounts.shape[2]
        used = np.unique(homes).tolist()
        return Plan(homes, totals, plan.changes - old_changes + new_changes, {it: taken[it] for it in used})

    def _offers(self, groups: Ints, homes: Ints) -> tuple[Ints, dict[int, Ints]]:
        """These groups' part of a Plan's `changes` and `taken`."""
        costs, amounts, certain = self._outcomes.costs, self._outcomes.amounts, self._outcomes.certain[groups]
        takes = (costs[groups] < costs[groups, homes][:, None]).astype(np.int32)
        changes = amounts[groups]
        changes -= amounts[groups, :, homes][:, :, None]
        taken = {it: np.einsum("g,gs", certain[homes == it], takes[homes == it]) for it in set(homes.tolist())}
        return np.einsum("gs,gas->as", takes, changes), taken

    def _images(self, plan: Plan) -> Ints:
        """[buckets, 1]"""
        return np.bincount(plan.homes, self._outcomes.certain)[plan.buckets, None].astype(np.int32)


def _affected(before: Plan, after: Plan) -> list[int]:
    """The buckets of `after` that have gained or lost a group."""
    moved = before.homes != after.homes
    return [it for it in np.union1d(before.homes[moved], after.homes[moved]).tolist() if it in after.taken]
