"""Putting one image into its row of a batch, padded and normalized."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.format.manifest import Overview
from beam_pipeline.imaging.decoding.stored import Pixels


def fill(target: NDArray[Any], pixels: Pixels, channels_first: bool, normalizing: Overview | None) -> None:
    """Puts the pixels at the top left, and 0 beside them. `normalizing` is the dataset whose constants to apply."""
    height, width = pixels.shape[:2]
    planes = target if channels_first else target[None]
    planes[:, :height, :width] = pixels.transpose(2, 0, 1) if channels_first else pixels
    planes[:, height:] = planes[:, :height, width:] = 0
    if normalizing:
        # On whole rows, since numpy is several times slower on short or broken ones.
        rows = target[:, :height] if channels_first else target[:height].reshape(height, -1)
        mean, scale = constants(normalizing, None if channels_first else target.shape[1])
        rows -= mean
        rows *= scale
        planes[:, :height, width:] = 0


def constants(dataset: Overview, width: int | None = None) -> Sequence[NDArray[Any]]:
    """The mean and the scale: for rows of that many pixels or, with None, for a plane of each channel."""
    return _constants(tuple(dataset.mean), tuple(dataset.std), width)


@functools.lru_cache(maxsize=256)
def _constants(mean: tuple[float, ...], std: tuple[float, ...], width: int | None) -> list[NDArray[Any]]:
    pair = np.array(mean, np.float32), 1 / np.array(std, np.float32)
    return [np.tile(each, width) if width else each.reshape(-1, 1, 1) for each in pair]
