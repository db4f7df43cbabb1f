"""How well batches mix the classes. A batch holds one bucket, so classes that differ in shape meet less often."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

USUAL_BATCH = 32
# With few classes, or a large one, even a plain shuffle fills half of most batches with one. A higher bar then tells.
_BARS = (0.5, 0.75, 0.9)
_USUAL = 0.1  # of a plain shuffle's batches; a bar that more of them pass says little
_STRONG = 0.05  # of the batches, or of the images
_BEYOND_CHANCE = 3.5  # standard deviations


class Mixing(NamedTuple):
    """The shares of batches in which one class has more than `bar` of the images."""

    bar: float
    bucketed: float
    shuffled: float
    telling: float  # the share of the images whose bucket gives one class away

    @property
    def is_poor(self) -> bool:
        return self.bucketed >= max(self.shuffled + _STRONG, 2 * self.shuffled) and self.telling >= _STRONG


def class_mixing(counts: Mapping[tuple[int | None, str | None], int]) -> Mixing:
    """Exact expectations for batches of 32, from the images of each bucket and label.

    A bucket weighs as its images do. One with fewer than 32 is one batch, and one with under 16 says nothing.
    """
    buckets: dict[int | None, list[int]] = defaultdict(list)
    totals = Counter[str]()
    for (bucket, label), count in sorted(counts.items(), key=repr):
        if label is not None:
            buckets[bucket].append(count)
            totals[label] += count
    weighed = [(sum(each) / totals.total(), min(sum(each), USUAL_BATCH), each) for each in buckets.values()]
    weighed = [entry for entry in weighed if entry[1] >= USUAL_BATCH / 2]
    for bar in _BARS:
        bucketed = sum(weight * _dominated(each, batch, bar) for weight, batch, each in weighed)
        shuffled = sum(weight * _dominated(totals.values(), batch, bar) for weight, batch, _ in weighed)
        if shuffled <= _USUAL:
            break
    sizes = {bucket: sum(each) for bucket, each in buckets.items()}
    telling = {
        bucket
        for (bucket, label), count in counts.items()
        if label is not None and count and _stands_out(count, sizes[bucket], totals[label] / totals.total())
    }
    return Mixing(bar, float(bucketed), float(shuffled), sum(sizes[it] for it in telling) / max(totals.total(), 1))


def _stands_out(count: int, in_bucket: int, usual: float) -> bool:
    """Whether a class's share of a bucket is at least halfway from its usual one to all, and not by chance.

    Ordinary photos fall short of that, although each photographer's have one size and often one class.
    """
    excess = count / in_bucket - usual
    return excess > max((1 - usual) / 2, _BEYOND_CHANCE * math.sqrt(usual * (1 - usual) / in_bucket))


def _dominated(classes: Iterable[int], batch: int, bar: float) -> float:
    """The chance that one class has over `bar` of a batch drawn from these counts. No two can, so chances add up."""
    counts = np.fromiter(classes, np.float64)
    total, fewest = counts.sum(), int(bar * batch) + 1
    own = counts[counts >= fewest, None]
    chances = np.zeros((len(own), batch + 1))  # by class, and by how many of it have been drawn
    chances[:, 0] = 1
    for drawn in range(batch):
        hits = chances * (own - np.arange(batch + 1)) / (total - drawn)
        chances += np.roll(hits, 1, axis=1) - hits
    return float(np.clip(chances[:, fewest:].sum(), 0, 1))
