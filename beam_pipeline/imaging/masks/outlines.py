"""The pixels of an object, from its outline: COCO's `segmentation` as JSON, or a list of such parts.

sources/annotations/shapes.py adds two kinds of part, for the brushes of CVAT and LabelMe.
"""

import base64
import io
import json
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.imaging.decoding import formats
from beam_pipeline.imaging.masks.problems import BadMask
from beam_pipeline.options.limits import Shape

Pixels = NDArray[np.bool_]
# pycocotools takes memory for every pixel along a polygon's edges, also outside the image.
_LONGEST_EDGES = 5_000_000


class _Patch(NamedTuple):
    """The part of the image that holds one part of an object. A small object then costs little in a large image."""

    pixels: Pixels
    top: int = 0
    left: int = 0


def drawn(outline: bytes, size: Shape, rows: NDArray[np.int64], columns: NDArray[np.int64]) -> Pixels:
    """Those rows and columns, in rising order, of what pycocotools draws on an image of that size. Raises BadMask."""
    pixels = np.zeros((len(rows), len(columns)), bool)
    try:
        parts = json.loads(outline)
        is_one = isinstance(parts, dict) or not isinstance(parts[0], list | dict)
        for part in [parts] if is_one else parts:
            own, top, left = _patch(part, size)
            down = slice(*np.searchsorted(rows, [top, top + own.shape[0]]))
            across = slice(*np.searchsorted(columns, [left, left + own.shape[1]]))
            pixels[down, across] |= own[:, columns[across] - left][rows[down] - top]
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError, formats.BadImage):
        raise BadMask("is neither polygons nor run lengths") from None
    return pixels


def _patch(part: Any, size: Shape) -> _Patch:
    if not isinstance(part, dict):
        return _polygon(np.array(part, np.float64).reshape(-1, 2), size)
    if "window" in part:
        return _brush(part, size)
    if tuple(part["size"]) != size:
        raise BadMask(f"has run lengths for the height and width {part['size']!r:.40}, and the image has {list(size)}")
    return _by_columns(part["counts"], size)


def _polygon(points: NDArray[np.float64], size: Shape) -> _Patch:
    from pycocotools import mask as coco_masks

    if len(points) < 3:
        return _Patch(np.zeros((0, 0), bool))
    if not np.abs(np.diff(points, axis=0, prepend=0, append=points[:1])).sum() <= _LONGEST_EDGES:
        raise BadMask(f"has a polygon that is not all numbers, or over {_LONGEST_EDGES:,} pixels long")
    (runs,) = coco_masks.frPyObjects([points.ravel().tolist()], *size)
    return _by_columns(runs["counts"].decode(), size)


def _by_columns(counts: str | list[int], size: Shape) -> _Patch:
    """Not by pycocotools, which leaves memory unwritten where the runs end early."""
    lengths = _checked(_unpacked(counts) if isinstance(counts, str) else counts, size)
    left, lengths[0] = divmod(lengths[0], size[0])
    if len(lengths) % 2 and len(lengths) > 1:
        lengths[-1] %= size[0]
    return _Patch(_alternating(lengths, size[0]).T, left=int(left))


def _checked(counts: list[int], shape: Shape) -> NDArray[np.int64]:
    if sum(counts) != shape[0] * shape[1] or min(counts) < 0:
        raise BadMask(f"has run lengths that add up to {sum(counts):,} pixels, in place of {shape[0] * shape[1]:,}")
    return np.array(counts, np.int64)


def _alternating(lengths: NDArray[np.int64], width: int) -> Pixels:
    return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(-1, width)


def _unpacked(text: str) -> list[int]:
    """A character holds 5 bits of a signed number, and whether more follow. From the fourth on, a count is relative."""
    counts: list[int] = []
    number = bits = 0
    for code in text.encode():
        number, bits = number | (code - 48 & 31) << bits, bits + 5
        if bits > 40:
            raise ValueError("no count is that large")
        if not code - 48 & 32:
            signed = number - (1 << bits) if number >> bits - 1 else number
            counts.append(signed + (counts[-2] if len(counts) > 2 else 0))
            number = bits = 0
    return counts


def _brush(part: dict[str, Any], size: Shape) -> _Patch:
    left, top, width, height = part["window"]
    if not 0 < width * height <= 4 * size[0] * size[1]:
        raise BadMask(f"has a brush stroke of {width} x {height} pixels, far larger than the image")
    if "rows" in part:
        return _Patch(_alternating(_checked(part["rows"], (height, width)), width), top, left)
    with formats.rejecting_bad_bytes():
        picture = formats.open_image("png", io.BytesIO(base64.b64decode(part["png"])))
        if picture.width > width + 2 or picture.height > height + 2:
            raise BadMask("has a picture that is larger than its box")
        return _Patch(np.asarray(picture.convert("L")) > 0, top, left)
