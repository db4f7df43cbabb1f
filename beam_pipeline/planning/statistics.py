"""The constants of normalization."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from beam_pipeline.options.settings import Settings

_IMAGENET = {3: ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]), 1: ([0.449], [0.226])}
_FLAT_STD = 1e-3


class Moments(NamedTuple):
    mean: list[float]
    std: list[float]


@dataclass(frozen=True)
class ExportedGraph:
    """A TF Transform graph in the output folder, and the constants that it applies."""

    path: str
    constants: Moments
    digests: dict[str, str]  # the SHA-256 of each of its files


def fixed_moments(settings: Settings) -> Moments | None:
    """None for `standard`, whose constants are measured."""
    if settings.normalize == "imagenet":
        mean, std = _IMAGENET[settings.channels]
        return Moments([255 * value for value in mean], [255 * value for value in std])
    if settings.normalize == "standard":
        return None
    centre, scale = (0.0, 255.0) if settings.normalize == "unit" else (127.5, 127.5)
    return Moments([centre] * settings.channels, [scale] * settings.channels)


def moments(xp: Any, totals: Any) -> tuple[Any, Any]:
    """Each channel's mean and deviation. `xp` is numpy or TensorFlow.

    `totals` is float64: the number of pixels, each channel's sum, then each one's sum of squares.
    """
    channels = totals.shape[0] // 2
    averages = totals[1:] / xp.maximum(totals[0], 1)
    mean = averages[:channels]
    return mean, xp.sqrt(xp.maximum(averages[channels:] - mean * mean, 0))


def divisors(xp: Any, std: Any) -> Any:
    """A channel that hardly varies is constant, and is divided by 1."""
    return xp.where(std < _FLAT_STD, xp.ones_like(std), std)
