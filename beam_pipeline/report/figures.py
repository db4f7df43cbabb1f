"""The report's plot of image sizes, as coordinates for the template to draw."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from beam_pipeline.options.limits import Shape
from beam_pipeline.options.settings import Settings
from beam_pipeline.planning.placement import Histogram, budgeted

SIDE = 400  # of the plot's square, in SVG units
_CELLS = 80  # along each side; sizes in one cell share a dot, which bounds the page


class Dot(NamedTuple):
    x: float
    y: float
    radius: float
    images: int


class SizePlot(NamedTuple):
    dots: list[Dot]
    corners: list[tuple[float, float]]  # of the buckets
    rays: list[tuple[float, float]]  # where each bucket's aspect leaves the plot
    ticks: list[tuple[float, int]]
    beyond: int  # images drawn on the edge because they lie outside


def size_plot(histogram: Histogram, buckets: Sequence[Shape], settings: Settings) -> SizePlot:
    sizes = budgeted(histogram.sizes, settings) if settings.fit == "pad" else histogram.sizes
    usual = np.quantile(sizes.max(1), 0.98, weights=histogram.counts, method="inverted_cdf")
    extent = 1.08 * max(float(usual), *(side for shape in buckets for side in shape))
    points = np.minimum(sizes / extent, 1) * SIDE
    cells = np.minimum(points * _CELLS // SIDE, _CELLS - 1) @ [_CELLS, 1]
    _, cell = np.unique(cells, return_inverse=True)
    images = np.bincount(cell, histogram.counts)
    ys, xs = (np.bincount(cell, histogram.counts * axis) / images for axis in points.T)
    radii = 1.6 + 7 * np.sqrt((images - 1) / max(images.max(), 30))

    power = 10 ** math.floor(math.log10(max(extent / 6, 1)))
    step = next(factor * power for factor in (1, 2, 5, 10) if extent / (factor * power) <= 6)
    return SizePlot(
        dots=[
            Dot(round(x, 1), round(y, 1), round(r, 1), int(n)) for x, y, r, n in zip(xs, ys, radii, images, strict=True)
        ],
        corners=[(round(w / extent * SIDE, 1), round(h / extent * SIDE, 1)) for h, w in buckets],
        rays=[
            (round(w / max(h, w) * SIDE, 1), round(h / max(h, w) * SIDE, 1))
            for h, w in buckets
            if settings.fit != "pad"
        ],
        ticks=[(round(value / extent * SIDE, 1), value) for value in range(0, int(extent) + 1, step)],
        beyond=int(histogram.counts[sizes.max(1) > extent].sum()),
    )
