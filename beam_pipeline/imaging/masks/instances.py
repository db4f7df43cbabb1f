"""The objects of a mask in which each value is one."""

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.format.decisions import BLACK, IGNORE, VOC_VOID
from beam_pipeline.imaging.masks.facts import flat_pixels
from beam_pipeline.imaging.masks.files import Mask
from beam_pipeline.imaging.masks.problems import BadMask
from beam_pipeline.imaging.masks.runs import Runs
from beam_pipeline.targets.boxes import OUTLINED, UNNAMED_CLASS, Boxes

MOST_OBJECTS = 10_000  # in one image. A record has a picture of each
_FEW_VALUES, _THIN = 16, 0.1


def objects_in(mask: Mask) -> Boxes:
    """Raises BadMask."""
    from pycocotools import mask as coco_masks

    runs, (height, width) = Runs.of(mask.keys.T), mask.keys.shape  # COCO's run lengths go down the columns
    if len(runs.keys) > MOST_OBJECTS:
        raise BadMask(f"has {len(runs.keys):,} values, and the limit is {MOST_OBJECTS:,} objects")
    if mask.is_lossy or _has_soft_edges(mask, runs):
        raise BadMask("has soft edges or lossy noise, whose values would become objects. Export it without, as PNG")
    others, corners, outlines = _not_objects(mask, runs.keys.tolist()), [], []
    by_key = np.split(np.argsort(runs.which, kind="stable"), np.cumsum(np.bincount(runs.which))[:-1])
    for key, own in zip(runs.keys.tolist(), by_key, strict=True):
        if key in others:
            continue
        starts, ends = runs.starts[own], runs.starts[own] + runs.lengths[own]
        corners += _box(starts, ends, height)
        counts = np.diff(np.stack([starts, ends], 1).ravel(), prepend=0, append=height * width).tolist()
        packed = coco_masks.frPyObjects({"size": [height, width], "counts": counts}, height, width)["counts"]
        outlines.append(json.dumps({"size": [height, width], "counts": packed.decode()}).encode())
    count = len(outlines)
    return Boxes((UNNAMED_CLASS,) * count, tuple(corners), outlines=tuple(outlines), notes=(OUTLINED,) * count)


def _box(starts: NDArray[Any], ends: NDArray[Any], height: int) -> list[float]:
    (first_columns, first_rows), (last_columns, last_rows) = np.divmod(starts, height), np.divmod(ends - 1, height)
    wraps = (first_columns != last_columns).any()
    top, bottom = (0, height) if wraps else (first_rows.min(), last_rows.max() + 1)
    return [float(side) for side in (first_columns[0], top, last_columns[-1] + 1, bottom)]


def _has_soft_edges(mask: Mask, runs: Runs) -> bool:
    """Many values, nearly none of which fills an area."""
    if len(runs.keys) <= _FEW_VALUES:
        return False
    pixels = runs.pixel_counts()
    return bool(np.median(flat_pixels(mask.keys, runs.keys, pixels) / pixels) < _THIN)


def _not_objects(mask: Mask, keys: list[int]) -> set[int]:
    """The background; and Pascal VOC's borders, which are 255 beside objects that count from 1."""
    colours = {key: mask.colour_of(key) for key in keys}
    if mask.form == "palette" and keys[-1] == len(keys) - 1 and list(colours.values()).count(BLACK) == 1:
        return {key for key, colour in colours.items() if colour in (BLACK, VOC_VOID)}  # its palette may be its own
    numbered = [key for key in keys if key not in (0, IGNORE)]
    has_borders = mask.form != "rgb" and 0 < len(numbered) == numbered[-1] < IGNORE - 1
    return {0, *[IGNORE] * has_borders, *(key for key, colour in colours.items() if colour == VOC_VOID)}
