"""Which bucket an image goes to, at what size, which part of it is kept, and how finely a JPEG is decoded.

Each rule is written once, for numpy and for TensorFlow graphs: `xp` is either module.
Arrays are float64 unless a function says otherwise. Rounding keeps clear of ties, so both give the same answer.
A dataset places its new images by `candidates`, so a change there needs a rule of its own in `Buckets`.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from beam_pipeline.format.samples import Header
from beam_pipeline.options.limits import MAX_BUCKETS, MOST_OF_BUDGET
from beam_pipeline.options.settings import Settings

JPEG_RATIOS = (1, 2, 4, 8)
# By EXIF orientation: whether the upright y, and the upright x, run against the file's.
REVERSED_AXES = [(orientation in (3, 4, 7, 8), orientation in (2, 3, 6, 7)) for orientation in range(9)]
# Scaled JPEG decoding stops at twice the target's sides. Going all the way costs 5 dB.
_JPEG_HEADROOM = 2.0
_MARGIN = 1e-6
_HUGE_SIDE = 2048
_TIE = 1e-13
_LAST_RESORT = 2.0**100


class Candidates(NamedTuple):
    """Arrays of [images, buckets]. An image takes the bucket of least cost."""

    cost: Any
    height: Any
    width: Any


def within_budget(xp: Any, height: Any, width: Any, settings: Settings, share: float = 1.0) -> tuple[Any, Any]:
    """An image's size, or the largest of its aspect within that share of the pixel budget."""
    if settings.shapes:
        return height, width
    return _shrunk(xp, height, width, settings.resolution * math.sqrt(share) / xp.sqrt(height * width))


def candidates(
    xp: Any, height: Any, width: Any, shapes: Any, rank: Any, settings: Settings, scales_to_bucket: bool
) -> Candidates:
    """`height` and `width` are [images, 1], and `shapes` is [buckets, 2].

    `rank` breaks ties. It orders the shapes by area, and is below MAX_BUCKETS.
    """
    rule = _nearest_aspect if settings.fit != "pad" else _scaled_to_bucket if scales_to_bucket else _smallest_container
    return rule(xp, height, width, shapes[:, 0], shapes[:, 1], rank, settings)


def _scaled_to_bucket(
    xp: Any, height: Any, width: Any, bucket_height: Any, bucket_width: Any, rank: Any, settings: Settings
) -> Candidates:
    """An image within the budget takes the smallest bucket that contains it.

    Any other must shrink, and so shrinks to a bucket. It takes the one where the pixels that it keeps, times the share
    that it fills, are the most. A difference of the two would send a panorama to a bucket of thumbnails.
    """
    most_height, most_width = within_budget(xp, height, width, settings, MOST_OF_BUDGET)
    full_height, full_width = _letterboxed(xp, height, width, bucket_height, bucket_width)
    new_height, new_width = xp.minimum(full_height, most_height), xp.minimum(full_width, most_width)
    own, kept = height * width, new_height * new_width
    cost = bucket_height * bucket_width / (kept * kept) * (1 + _TIE * rank)
    shrinks_needlessly = (own <= settings.resolution**2) & (kept < own)
    return Candidates(xp.where(shrinks_needlessly, cost * _LAST_RESORT, cost), new_height, new_width)


def _smallest_container(
    xp: Any, height: Any, width: Any, bucket_height: Any, bucket_width: Any, rank: Any, settings: Settings
) -> Candidates:
    """For --shapes, and formats 1 and 2: the most pixels kept, up to any budget, and of such buckets the smallest."""
    full_height, full_width = within_budget(xp, height, width, settings)
    contained = (full_height <= bucket_height) & (full_width <= bucket_width)
    small_height, small_width = _shrunk(xp, height, width, xp.minimum(bucket_height / height, bucket_width / width))
    new_height, new_width = xp.where(contained, full_height, small_height), xp.where(contained, full_width, small_width)
    return Candidates(rank - MAX_BUCKETS * new_height * new_width, new_height, new_width)


def _nearest_aspect(
    xp: Any, height: Any, width: Any, bucket_height: Any, bucket_width: Any, rank: Any, settings: Settings
) -> Candidates:
    wider, taller = width * bucket_height, height * bucket_width
    mismatch = xp.maximum(wider, taller) / xp.minimum(wider, taller)
    # Among fixed shapes of one aspect, take the nearest in size.
    area, own_area = bucket_height * bucket_width, height * width
    cost = mismatch * (1 + 1e-9 * xp.abs(area - own_area) / (area + own_area) + _TIE * rank)
    if settings.fit == "letterbox":
        return Candidates(cost, *_letterboxed(xp, height, width, bucket_height, bucket_width))
    return Candidates(cost, bucket_height + xp.zeros_like(height), bucket_width + xp.zeros_like(width))


def _letterboxed(xp: Any, height: Any, width: Any, bucket_height: Any, bucket_width: Any) -> tuple[Any, ...]:
    """One side is the bucket's, and the other keeps the aspect to the nearest pixel."""
    scale = xp.minimum(bucket_height / height, bucket_width / width)
    return tuple(xp.maximum(xp.floor(side * scale + 0.5 + _MARGIN), 1.0) for side in (height, width))


def kept_shares(xp: Any, size: Any, stored: Any, settings: Settings) -> Any:
    """The shares of the height and width that are kept. All three arrays are float32, with a last axis of 2."""
    if settings.fit != "crop":
        return xp.ones_like(size)
    reduction = size / stored
    return xp.minimum(reduction[..., :1], reduction[..., 1:]) / reduction


def crop_window(xp: Any, size: Any, shares: Any) -> tuple[Any, Any]:
    """Where the part that `kept_shares` describes begins, and how long it is, in whole pixels. All are float32."""
    return _centred(xp, size, xp.round(size * shares))


def central_window(xp: Any, size: Any, aspect: Any) -> tuple[Any, Any]:
    """Likewise for the largest part with the aspect of another size. All are a height and a width in float64."""
    scales = size / aspect
    return _centred(xp, size, xp.round(aspect * xp.minimum(scales[0], scales[1])))


def source_window(xp: Any, size: Any, ratio: Any, shares: Any, is_reversed: Any) -> tuple[Any, Any]:
    """`crop_window` in the upright source's pixels, for a file that is decoded at one of the JPEG_RATIOS."""
    begin, length = crop_window(xp, -(-size // ratio), shares)
    return xp.where(is_reversed, size - (begin + length) * ratio, begin * ratio), length * ratio


def shown_positions(xp: Any, pixels: Any, start: Any, end: Any, count: Any) -> tuple[Any, Any]:
    """Where the source's `pixels` of one axis lie among the `count` that show it from start to end, and if they do."""
    shares = (pixels + 0.5 - start) / (end - start)
    return xp.maximum(xp.minimum(xp.floor(shares * count), -(-count // 1) - 1), 0.0), (shares >= 0) & (shares < 1)


def _centred(xp: Any, size: Any, wanted: Any) -> tuple[Any, Any]:
    length = xp.minimum(xp.maximum(wanted, 1), size)
    return (size - length) // 2, length


def jpeg_halvings(xp: Any, size: Any, stored: Any) -> Any:
    """How often a JPEG's sides are halved as it is decoded: a position in JPEG_RATIOS. Takes two sizes in float32."""
    scales = size / stored
    reduction = xp.minimum(scales[0], scales[1])
    return sum(xp.where(reduction >= _JPEG_HEADROOM * ratio, 1, 0) for ratio in JPEG_RATIOS[1:])


def pillow_repairs(format_name: str, repairs: Iterable[str]) -> set[str]:
    """Those for which Pillow must decode the file. The graph turns an image itself, and reads an MPO's first frame."""
    return set(repairs) - ({"orientation", "first_frame"} if format_name == "jpeg" else {"orientation"})


def is_decoded_scaled(header: Header) -> bool:
    return header.format == "jpeg" and not pillow_repairs(header.format, header.repairs)


def coarsening(xp: Any, shorter_side: Any, settings: Settings) -> Any:
    """The whole factor by which a repair averages a huge image down, to save memory. It stays above any bucket."""
    longest = max(map(max, settings.shapes or [(settings.resolution,)]))
    return xp.where(shorter_side >= _HUGE_SIDE, xp.maximum(shorter_side // (4 * longest), 1), 1)


def _shrunk(xp: Any, height: Any, width: Any, scale: Any) -> tuple[Any, Any]:
    scale = xp.minimum(scale, 1.0)
    return xp.maximum(xp.floor(height * scale + _MARGIN), 1.0), xp.maximum(xp.floor(width * scale + _MARGIN), 1.0)
