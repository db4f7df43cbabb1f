"""How good a plan is. Everything is priced in waste, so 0.01 is a point of it, and lower is better."""

from dataclasses import dataclass

import numpy as np

from beam_pipeline.options.limits import LEAST_IN_BUCKET, LEAST_KEPT
from beam_pipeline.planning.buckets.outcomes import Amounts
from beam_pipeline.planning.placement import Floats, Ints

BUCKET = 0.0007  # one more shape to compile, and one more short batch
FORBIDDEN = 2.0  # more than any waste
_SHRINKING = 0.05  # for each share of the budget's pixels that `pad` does not keep
_WORST_SHRINKING, _WORST_CUT = 0.03, 1.0  # for each share that the images which lose most do lose
_SPOILED = 2.0  # for each share of the images that a crop spoils
_SMALL_LOSS = 0.1  # an image that loses less hardly counts among those
_KEPT_MARGIN = 0.003  # for groups of several sizes, of which only one is measured


def thin_price(images: float, pads: bool) -> float:
    """What a bucket with too few images must save. Its one short batch matters less in a larger dataset.

    Padding only costs time, of which a small dataset takes little. A crop destroys a part of an image at any size.
    """
    price = 0.05 + 2 * LEAST_IN_BUCKET / images
    return price if pads else min(price, 0.2)


@dataclass(frozen=True)
class Scoring:
    budgeted: float | None  # with `pad`, that of `Outcomes`
    per_bucket: float = 1e-6  # else a bucket may be added that saves nothing
    per_thin_bucket: float = 0.0

    def __call__(self, amounts: Amounts, images: Ints, feeding: Floats | None = None) -> Floats:
        """Of several plans. `images` is [buckets, plans], in which a bucket without images is none.

        `feeding` is like it: what `amounts.whole` would gain by an image that is fed to that bucket, or infinity.
        """
        buckets = np.count_nonzero(images, 0)
        score = 1 - amounts.used / amounts.whole + self._losses(amounts) + self.per_bucket * buckets
        if self.per_thin_bucket:
            thin, plans = np.nonzero((images > 0) & (images < LEAST_IN_BUCKET))
            prices = np.full(len(plans), self.per_thin_bucket)
            if feeding is not None:
                fed = (LEAST_IN_BUCKET - images[thin, plans]) * feeding[thin, plans] / amounts.whole[plans]
                prices = np.minimum(prices, fed)
            score += np.bincount(plans, prices, len(score)) * (buckets > 1)  # a lone bucket is as full as it can be
        return np.asarray(score)

    def _losses(self, amounts: Amounts) -> Floats:
        # A mean of fourth powers lies near the greatest loss, but unlike that it also tells how many images lose much.
        worst = np.sqrt(np.sqrt(amounts.losses + _SMALL_LOSS**4))
        if self.budgeted is None:
            return np.asarray(_WORST_CUT * worst + _SPOILED * amounts.spoiled)
        kept = amounts.used / self.budgeted
        lacking = LEAST_KEPT + _KEPT_MARGIN - kept
        # Each rule outranks those before it. Its price grows with the breach, which leads the search back.
        broken = (lacking > 0) * FORBIDDEN * (1 + 10 * lacking)
        broken += (amounts.spoiled > 0) * 100 * FORBIDDEN * (1 + 10 * amounts.spoiled)
        return np.asarray(_SHRINKING * np.maximum(1 - kept, 0) + _WORST_SHRINKING * worst + broken)
