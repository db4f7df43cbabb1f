"""Buckets for `crop`, `stretch` and `letterbox`: the aspect ratios that cut away the least.

The share of an image that `crop` cuts away is also the share of the bucket that `letterbox` pads.

Aspects lie on a line and each image takes its nearest bucket, so dynamic programming over the
sorted candidates finds the best plan exactly.
"""

from collections.abc import Iterator

import numpy as np

from beam_pipeline.options.limits import Shape, covering_shapes
from beam_pipeline.options.settings import Settings
from beam_pipeline.planning.placement import Floats, Histogram

_MOST_CANDIDATES = 800


def plans(histogram: Histogram, count: int, settings: Settings) -> Iterator[list[Shape]]:
    line = _Line(histogram)
    shapes, aspects = _candidates(line, settings)
    low, high = aspects[:, None], aspects[None, :]
    middle = np.sqrt(low * high)
    between = np.where(low < high, line.cut_from_wider(low, middle) + line.cut_from_taller(middle, high), np.inf)
    after = line.cut_from_wider(aspects, np.array(np.inf))

    cost = line.cut_from_taller(np.array(0.0), aspects)  # of the images up to each possible last bucket
    chains = [[position] for position in range(len(shapes))]
    least, best = np.inf, chains[0]
    for _ in range(count):
        last = int((cost + after).argmin())
        if cost[last] + after[last] < least - 1e-9 * line.total:  # else one more bucket would stay empty
            least, best = cost[last] + after[last], chains[last]
        yield [shapes[position] for position in best]
        extended = cost[:, None] + between
        cost = extended.min(0)
        chains = [[*chains[before], position] for position, before in enumerate(extended.argmin(0))]


class _Line:
    """The images in order of width over height, with running sums that price any stretch of them."""

    def __init__(self, histogram: Histogram) -> None:
        aspects = histogram.sizes[:, 1] / histogram.sizes[:, 0]
        order = np.argsort(aspects, kind="stable")
        self.aspects, counts = aspects[order], histogram.counts[order]
        self.counts, self._times, self._over = (
            np.append(0, np.cumsum(values)) for values in (counts, counts * self.aspects, counts / self.aspects)
        )
        self.total = float(self.counts[-1])

    def cut_from_wider(self, bucket: Floats, end: Floats) -> Floats:
        start, stop = np.searchsorted(self.aspects, bucket), np.searchsorted(self.aspects, end)
        return np.asarray(self.counts[stop] - self.counts[start] - bucket * (self._over[stop] - self._over[start]))

    def cut_from_taller(self, begin: Floats, bucket: Floats) -> Floats:
        start, stop = np.searchsorted(self.aspects, begin), np.searchsorted(self.aspects, bucket)
        return np.asarray(self.counts[stop] - self.counts[start] - (self._times[stop] - self._times[start]) / bucket)


def _candidates(line: _Line, settings: Settings) -> tuple[list[Shape], Floats]:
    by_area = sorted(covering_shapes(settings.resolution, settings.multiple), key=lambda shape: shape[0] * shape[1])
    largest = {width / height: (height, width) for height, width in by_area}
    aspects = np.array(sorted(largest))
    if len(aspects) > _MOST_CANDIDATES:  # keep those next to where the images are
        marks = np.linspace(0, line.total, _MOST_CANDIDATES // 2)
        above = np.searchsorted(aspects, line.aspects[np.searchsorted(line.counts[1:], marks)])
        aspects = aspects[np.unique(np.clip(np.concatenate([above - 1, above]), 0, len(aspects) - 1))]
    return [largest[aspect] for aspect in aspects], aspects
