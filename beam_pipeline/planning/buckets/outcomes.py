"""What each shape would make of each group of images, as amounts that add up over the groups."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.imaging import geometry
from beam_pipeline.options.limits import MAX_BUCKETS
from beam_pipeline.options.settings import Settings
from beam_pipeline.planning.buckets.problem import BucketProblem
from beam_pipeline.planning.placement import Floats, budgeted, cut_shares, ranks

# Amounts are whole numbers of this unit. Their sums are exact, so every machine finds the same plan.
UNIT = 2.0**-30
_TOO_MUCH_CUT = 0.4
_CHUNK = 16  # groups at a time, to keep the [groups, shapes] arrays in cache


class Amounts(NamedTuple):
    """Each is a mean over the images, from 0 to 1."""

    whole: Any  # with `pad`, the area of an image's bucket, over that of the largest shape. Else 1
    used: Any  # the part of `whole` that is no waste
    losses: Any  # the fourth power of the share that an image loses, which is far from 0 only for a great loss
    spoiled: Any  # 1 for an image that `pad` should keep at its size and does not, or that a crop cuts too much from


class Outcomes(NamedTuple):
    costs: Floats  # [groups, shapes]. A group goes to the bucket of least cost
    amounts: NDArray[np.int32]  # [groups, fields of Amounts, shapes]
    certain: NDArray[np.int32]  # the images that each group is sure to bring to its bucket, up to a few thousand
    budgeted: float  # what `used` is with `pad`, if no image has fewer pixels than the budget and the shapes allow

    @classmethod
    def of(cls, problem: BucketProblem, settings: Settings) -> "Outcomes":
        groups, shapes = problem
        costs = np.empty((len(groups.sizes), len(shapes)))
        amounts = np.empty((len(groups.sizes), len(Amounts._fields), len(shapes)), np.int32)
        rank, areas = ranks(shapes) * MAX_BUCKETS / len(shapes), shapes.prod(1)
        units, within_budget = groups.images[:, None] / groups.images.sum() / UNIT, 0.0
        for start in range(0, len(costs), _CHUNK):
            part = slice(start, start + _CHUNK)
            sizes = groups.sizes[part]
            found = geometry.candidates(np, sizes[:, :1], sizes[:, 1:], shapes, rank, settings, True)
            if settings.fit == "pad":
                kept = found.height * found.width / budgeted(sizes, settings).prod(1, keepdims=True)
                own, most = groups.mean_pixels[part, None] / areas.max(), np.minimum(kept.max(1, keepdims=True), 1)
                loss = np.maximum(most - kept, 0)
                each = Amounts(areas / areas.max(), own * kept, loss, groups.keeps_size[part, None] & (loss > 0))
                within_budget += np.rint(own * most * units[part]).sum() * UNIT
            else:
                loss = cut_shares(sizes[:, None], shapes)
                each = Amounts(1, 1 - loss, loss, loss > _TOO_MUCH_CUT)
            costs[part] = found.cost
            for position, values in enumerate(each._replace(losses=np.square(np.square(loss)))):
                amounts[part, position] = np.ceil(values * units[part])
        return cls(costs, amounts, np.minimum(groups.certain, 4096).astype(np.int32), within_budget)
