"""What one mask holds. planning/mask_rules.py judges all of a dataset's together."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.format.decisions import BLACK
from beam_pipeline.format.samples import MaskFacts
from beam_pipeline.imaging.masks.files import Mask
from beam_pipeline.imaging.masks.problems import BadMask
from beam_pipeline.imaging.masks.runs import Runs

_MOST_KEYS = 256
_DARK = 32  # a lossy file that stays below this level held class indices


def mask_facts(mask: Mask) -> MaskFacts:
    """Raises BadMask."""
    runs = Runs.of(mask.keys)
    keys, pixels = runs.keys, runs.pixel_counts()
    if mask.form == "grey" and len(keys) > _MOST_KEYS:
        raise BadMask(f"has {len(keys):,} values, and there can be 255 classes. For objects, add --segment instances")
    if mask.is_lossy and mask.form == "grey" and len(keys) > 1 and keys[-1] < _DARK:
        raise BadMask("has class indices in a lossy format, which makes up classes along edges. Export it as PNG")
    flat = flat_pixels(mask.keys, keys, pixels)
    listed = np.sort(np.argsort(-pixels, kind="stable")[:_MOST_KEYS])
    own = tuple(keys[listed].tolist())
    is_packed = mask.form == "palette" and own[-1] == len(own) - 1 and set(mask.palette[len(own) :]) <= {BLACK}
    palette = () if is_packed else tuple(mask.palette)
    counts = tuple(pixels[listed].tolist()), tuple(flat[listed].tolist())
    is_noisy = mask.is_lossy or len(keys) > _MOST_KEYS
    return MaskFacts(mask.form, own, tuple(map(mask.colour_of, own)), *counts, is_noisy, palette)


def check_plain_indices(mask: Mask) -> None:
    """For a dataset whose release read no other masks."""
    if mask.is_lossy or mask.form == "rgb" or not 0 <= mask.keys.min() <= mask.keys.max() <= 255:
        raise BadMask("is no lossless file of class indices, as this dataset's masks are. --rebuild reads it too")


def flat_pixels(mask: NDArray[Any], keys: NDArray[Any], pixels: NDArray[np.int64]) -> NDArray[np.int64]:
    """Of the `pixels` that each of its `keys` has, those that equal their neighbours to the right and below."""
    is_edge = np.zeros(mask.shape, bool)
    np.not_equal(mask[:, :-1], mask[:, 1:], out=is_edge[:, :-1])
    is_edge[:-1] |= mask[:-1] != mask[1:]
    return pixels - np.bincount(np.searchsorted(keys, mask[is_edge]), minlength=len(keys))
