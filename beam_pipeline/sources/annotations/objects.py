"""Boxes as an annotation draws them, and what becomes of them on the image that it names."""

import math
import unicodedata
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from beam_pipeline.format.samples import Header
from beam_pipeline.options.limits import Shape
from beam_pipeline.targets.boxes import Boxes
from beam_pipeline.text import quoted

_ROUNDING = 0.02  # pixels that a box may reach outside without counting as clipped; COCO has two decimals
_SLIGHT_PIXELS, _SLIGHT_SHARE = 2, 0.02  # of the image's side


class BadAnnotation(Exception):
    """What is wrong with one image's annotation. Its text follows the file's name in a sentence."""


class Drawing(NamedTuple):
    """Unchecked. `corners` has x0, y0, x1 and y1 of each box in turn, on the edges of pixels."""

    names: Sequence[str] = ()
    corners: Sequence[float] = ()
    crowd: Sequence[int] = ()  # positions
    difficult: Sequence[int] = ()
    size: Shape | None = None  # that the annotation states
    lines: Sequence[int] = ()  # of each box, in a file of the image's own
    turned: Sequence[int] = ()  # the positions of those that CVAT gives a rotation, which their corners lack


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


def checked_boxes(drawing: Drawing, image: Header) -> Boxes:
    """Clips the boxes to the image and drops the empty ones. Raises BadAnnotation."""
    if mismatch := size_mismatch(drawing.size, image):
        raise BadAnnotation(f"states {mismatch}")
    if drawing.turned:
        raise _bad_box(drawing, drawing.turned[0], "with a rotation, and turned boxes are not read")
    height, width = float(image.height), float(image.width)
    slight = max(_SLIGHT_PIXELS, _SLIGHT_SHARE * max(height, width))
    kept: list[int] = []
    corners: list[float] = []
    clipped = 0
    for position in range(len(drawing.names)):
        x0, y0, x1, y1 = drawing.corners[4 * position : 4 * position + 4]
        if not math.isfinite(x0 + y0 + x1 + y1):
            raise _bad_box(drawing, position, "whose corners are not all numbers")
        if x1 <= x0 or y1 <= y0:
            continue
        left, top, right, bottom = max(x0, 0.0), max(y0, 0.0), min(x1, width), min(y1, height)
        inside, beyond = max(right - left, 0) * max(bottom - top, 0), max(-x0, -y0, x1 - width, y1 - height)
        if beyond > slight and inside < (x1 - x0) * (y1 - y0) / 2:
            where = f"from ({x0:g}, {y0:g}) to ({x1:g}, {y1:g}), mostly outside the image"
            raise _bad_box(drawing, position, f"{where}, which has width {image.width} and height {image.height}")
        if inside:
            kept.append(position)
            corners += left, top, right, bottom
            clipped += beyond > _ROUNDING

    def among_kept(positions: Sequence[int]) -> tuple[int, ...]:
        flagged = set(positions)
        return tuple(at for at, position in enumerate(kept) if position in flagged) if flagged else ()

    names, empty = tuple(drawing.names[position] for position in kept), len(drawing.names) - len(kept)
    return Boxes(names, tuple(corners), among_kept(drawing.crowd), among_kept(drawing.difficult), clipped, empty)


def _bad_box(drawing: Drawing, position: int, clause: str) -> BadAnnotation:
    line = f"at line {drawing.lines[position]} " if drawing.lines else ""
    return BadAnnotation(f"has {line}a box of {quoted(drawing.names[position])} {clause}")
