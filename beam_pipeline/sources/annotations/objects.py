"""Boxes as an annotation draws them, and what becomes of them on the image that it names."""

import itertools
import json
import math
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from beam_pipeline.format.samples import Header
from beam_pipeline.options.limits import Shape
from beam_pipeline.targets.boxes import OUTLINED, REPEATED, SWAPPED, TURNED, Boxes
from beam_pipeline.text import quoted

_ROUNDING = 0.999  # pixels that a box may reach outside without counting as clipped
_SLIGHT_PIXELS, _SLIGHT_SHARE = 2, 0.02  # of the image's side


class BadAnnotation(Exception):
    """What is wrong with one image's annotation. Its text follows the file's name in a sentence."""


class Drawing(NamedTuple):
    """Unchecked. `corners` has x0, y0, x1 and y1 of each box in turn, on the edges of pixels, in any order."""

    names: Sequence[str] = ()
    corners: Sequence[float] = ()
    crowd: Sequence[int] = ()  # positions
    difficult: Sequence[int] = ()
    size: Shape | None = None  # that the annotation states
    lines: Sequence[int] = ()  # of each box, in a file of the image's own
    turned: Sequence[int] = ()  # the positions of those that CVAT gives a rotation, which their corners lack
    outlines: Sequence[bytes] = ()  # of each, if any has one. See `Boxes`
    unread: Sequence[str] = ()  # likewise
    in_shares: bool = False  # the corners count from 0 to 1, and the polygons may too
    holes: Sequence[bytes] = ()  # see `Boxes`
    ignored: Sequence[bytes] = ()


def class_name(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip()).encode(errors="backslashreplace").decode()


def distinct_names(categories: Mapping[int, str]) -> dict[int, str]:
    """In the order of the ids. Of those that share a name, all but the last get their id after it.

    Roboflow begins with an unused category that is named after the project, and so often after a class too.
    """
    names = {number: class_name(categories[number]) or str(number) for number in sorted(categories)}
    last = {name: number for number, name in names.items()}
    return {number: name if last[name] == number else f"{name} ({number})" for number, name in names.items()}


def stated_size(height: float | None, width: float | None) -> Shape | None:
    """Labelling tools write 0 where they do not know."""
    return (round(height), round(width)) if height and width and math.isfinite(height + width) else None


def size_mismatch(size: Shape | None, image: Header) -> str | None:
    """Both sizes in words, if they differ."""
    if size is None or size == (image.height, image.width):
        return None
    both = f"width {size[1]} and height {size[0]}, and the image has width {image.width} and height {image.height}"
    if size != (image.width, image.height) or "orientation" not in image.repairs:
        return both
    turn = f"EXIF orientation {image.orientation}" if image.orientation > 1 else "EXIF orientation"
    return f"{both} once its {turn} has turned it upright. Annotate the upright image, or remove its EXIF orientation"


def checked_boxes(drawing: Drawing, image: Header, keeps_outlines: bool = False) -> Boxes:
    """Clips the boxes to the image, and drops those that are empty or repeat another. Raises BadAnnotation."""
    if mismatch := size_mismatch(drawing.size, image):
        raise BadAnnotation(f"states {mismatch}")
    if drawing.turned:
        raise _bad_box(drawing, drawing.turned[0], "with a rotation, and turned boxes are not read")
    drawing = _in_pixels(drawing, image) if drawing.in_shares else drawing
    outlines, crowd = drawing.outlines or [b""] * len(drawing.names), set(drawing.crowd)
    kept: dict[tuple[Any, ...], int] = {}  # each one's position, by all that it is
    corners, notes, clipped, empty = list[float](), list[str](), 0, 0
    for position, name in enumerate(drawing.names):
        x0, y0, x1, y1 = stated = tuple(drawing.corners[4 * position : 4 * position + 4])
        is_plain = 0 <= x0 < x1 <= image.width and 0 <= y0 < y1 <= image.height  # as nearly all are
        own, is_clipped = (stated, False) if is_plain else _checked_corners(drawing, position, image)
        if not own:
            empty += 1
        elif kept.setdefault((name, stated, outlines[position], position in crowd), position) != position:
            notes.append(REPEATED)
        else:
            corners += own
            clipped += is_clipped
            notes += [SWAPPED] * (x1 < x0 or y1 < y0) + [OUTLINED] * bool(outlines[position])
    if kept and max(corners) <= 1 and min(corners[2:4]) < 1 and min(image.height, image.width) > _SLIGHT_PIXELS:
        raise BadAnnotation("has all its boxes inside the first pixel, so they seem to be shares, and not pixels")
    if kept and drawing.size is None and "orientation" in image.repairs:
        notes.append(TURNED)

    def among_kept(positions: Sequence[int]) -> tuple[int, ...]:
        flagged = set(positions)
        return tuple(at for at, position in enumerate(kept.values()) if position in flagged) if flagged else ()

    return Boxes(
        tuple(drawing.names[position] for position in kept.values()),
        tuple(corners),
        among_kept(drawing.crowd),
        among_kept(drawing.difficult),
        clipped,
        empty,
        tuple(outlines[position] for position in kept.values() if keeps_outlines),
        tuple(notes),
        tuple(drawing.unread),
        tuple(drawing.holes) * keeps_outlines,
        tuple(drawing.ignored) * keeps_outlines,
    )


def _checked_corners(drawing: Drawing, position: int, image: Header) -> tuple[tuple[float, ...], bool]:
    """In order and inside the image, or none if that leaves no area. Also tells whether they were clipped."""
    x0, y0, x1, y1 = drawing.corners[4 * position : 4 * position + 4]
    if not math.isfinite(x0 + y0 + x1 + y1):
        raise _bad_box(drawing, position, "whose corners are not all numbers")
    (x0, x1), (y0, y1) = (x0, x1) if x0 < x1 else (x1, x0), (y0, y1) if y0 < y1 else (y1, y0)
    if x1 == x0 or y1 == y0:
        return (), False
    height, width = float(image.height), float(image.width)
    left, top, right, bottom = max(x0, 0.0), max(y0, 0.0), min(x1, width), min(y1, height)
    inside, beyond = max(right - left, 0) * max(bottom - top, 0), max(-x0, -y0, x1 - width, y1 - height)
    if beyond > max(_SLIGHT_PIXELS, _SLIGHT_SHARE * max(height, width)) and inside < (x1 - x0) * (y1 - y0) / 2:
        where = f"from ({x0:g}, {y0:g}) to ({x1:g}, {y1:g}), mostly outside the image"
        raise _bad_box(drawing, position, f"{where}, which has width {image.width} and height {image.height}")
    return (left, top, right, bottom) if inside else (), beyond > _ROUNDING


def _in_pixels(drawing: Drawing, image: Header) -> Drawing:
    def scaled(numbers: Sequence[float]) -> list[float]:
        return [number * side for number, side in zip(numbers, itertools.cycle((image.width, image.height)))]

    def outline_in_pixels(outline: bytes) -> bytes:
        polygons = polygons_in(outline)
        is_shares = polygons and max(map(max, polygons)) < _SLIGHT_PIXELS
        return json.dumps(list(map(scaled, polygons))).encode() if is_shares else outline

    return drawing._replace(corners=scaled(drawing.corners), outlines=list(map(outline_in_pixels, drawing.outlines)))


def polygons_in(outline: bytes) -> list[list[float]]:
    """No polygon if it has run lengths, or anything but numbers. Drawing it will name such a fault."""
    try:
        parts = json.loads(outline)
        return [list(map(float, part)) for part in (parts if isinstance(parts[0], list) else [parts]) if part[1:]]
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError):
        return []


def _bad_box(drawing: Drawing, position: int, clause: str) -> BadAnnotation:
    line = f"at line {drawing.lines[position]} " if drawing.lines else ""
    return BadAnnotation(f"has {line}a box of {quoted(drawing.names[position])} {clause}")
