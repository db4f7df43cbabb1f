"""The constants of normalization."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from beam_pipeline.settings import Settings

_IMAGENET = {3: ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]), 1: ([0.449], [0.226])}
FLAT_STD = 1e-3  # a channel that varies less is constant, and is divided by 1


class Moments(NamedTuple):
    mean: list[float]
    std: list[float]


def fixed_moments(settings: Settings) -> Moments | None:
    """None for `standard`, whose constants are measured."""
    if settings.normalize == "imagenet":
        mean, std = _IMAGENET[settings.channels]
        return Moments([255 * value for value in mean], [255 * value for value in std])
    if settings.normalize == "standard":
        return None
    centre, scale = (0.0, 255.0) if settings.normalize == "unit" else (127.5, 127.5)
    return Moments([centre] * settings.channels, [scale] * settings.channels)


def moments(pixels: int, sums: Sequence[int]) -> Moments:
    """From exact integers: each channel's sum, then each one's sum of squares."""
    plain, squares = sums[: len(sums) // 2], sums[len(sums) // 2 :]
    return Moments(
        [total / pixels for total in plain],
        [math.sqrt(pixels * square - total * total) / pixels for total, square in zip(plain, squares, strict=True)],
    )
