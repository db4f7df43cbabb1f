"""Judging from all the boxes of a file what its four numbers mean."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from beam_pipeline.options.limits import Shape

_MOST_SHARE = 1.1  # a box may reach a little past its image
_MANY, _FEW = 0.25, 3  # the share and the number of boxes that make a pattern, and not a slip
_SLIPS = 0.1  # of a file's boxes may not fit its own convention
_ENOUGH = 2000  # boxes without a sign of another convention. Reading the polygons of all would take long
_Numbers = tuple[float, float, float, float]


class StatedBox(NamedTuple):
    numbers: _Numbers
    size: Shape | None = None  # of its image
    area: float | None = None
    extent: _Numbers | None = None  # the corners around its polygons


Stated = Callable[[], Iterable[StatedBox]]  # reads the boxes from the file's beginning


def are_shares(boxes: Stated) -> bool:
    """Whether they count from 0 to 1. In pixels, all would lie within the first."""
    is_any = False
    for box in _real(boxes):
        if max(box.numbers) > _MOST_SHARE or (box.size and max(box.size) <= 2):
            return False
        is_any = is_any or any(number % 1 for number in box.numbers)
    return is_any


def other_than_sizes(boxes: Stated, in_shares: bool) -> str | None:
    """For numbers that should be x, y, width and height: what they are instead, in words."""
    for words, as_corners in (("two corners", _from_corners), ("a centre and a size", _from_centre)):
        if _reads_better(boxes, as_corners, in_shares):
            return words
    return None


def are_sizes(boxes: Stated, in_shares: bool) -> bool:
    """For numbers that should be two corners. Boxes that were drawn backwards would not fit as sizes."""
    count = backwards = misfits = 0
    for box in _real(boxes):
        count += 1
        backwards += box.numbers[2] < box.numbers[0] or box.numbers[3] < box.numbers[1]
        misfits += not _is_inside(_from_size(box.numbers), box, in_shares)
        if count >= _ENOUGH and backwards < _MANY * count / 2:
            return False
    return backwards >= max(_FEW, _MANY * count) and misfits <= _SLIPS * count


def could_be_corners(boxes: Stated, in_shares: bool) -> bool:
    """For numbers that nothing explains."""
    return all(_is_inside(box.numbers, box, in_shares) for box in _real(boxes))


def could_be_centres(boxes: Stated, in_shares: bool) -> bool:
    """Likewise."""
    return all(_is_inside(_from_centre(box.numbers), box, in_shares) for box in _real(boxes))


def _reads_better(boxes: Stated, as_corners: Callable[[_Numbers], _Numbers], in_shares: bool) -> bool:
    """The witnesses decide, or else many boxes that stick far out and would fit when read so."""
    count = outside = misfits = votes = 0
    for box in _real(boxes):
        ours, theirs = _from_size(box.numbers), as_corners(box.numbers)
        count += 1
        misfits += not _is_inside(theirs, box, in_shares)
        outside += not _is_inside(ours, box, in_shares, slack=0.1)
        if box.extent:
            votes += _is_around(theirs, box, in_shares) - _is_around(ours, box, in_shares)
        elif _has_area(theirs, box, in_shares) and not _has_area(ours, box, in_shares):
            votes += 1  # the opposite says little, since a converter computes the area from the wrong numbers too
        if count >= _ENOUGH and max(votes, outside - misfits) < _MANY * count / 2:
            return False
    return votes > count / 2 or (votes >= 0 and misfits <= _SLIPS * count and outside >= max(_FEW, _MANY * count))


def _real(boxes: Stated) -> Iterator[StatedBox]:
    return (box for box in boxes() if math.isfinite(sum(box.numbers)) and max(box.numbers[2:]) > 0)


def _from_size(numbers: _Numbers) -> _Numbers:
    x, y, width, height = numbers
    return x, y, x + width, y + height


def _from_corners(numbers: _Numbers) -> _Numbers:
    return numbers


def _from_centre(numbers: _Numbers) -> _Numbers:
    x, y, width, height = numbers
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def _is_inside(corners: _Numbers, box: StatedBox, in_shares: bool, slack: float = 0.02) -> bool:
    """`slack` is a share of the image's longer side."""
    (x0, y0, x1, y1), (height, width) = corners, (1, 1) if in_shares else box.size or (math.inf, math.inf)
    room = slack * max(height, width) if in_shares or box.size else 2
    return -room <= x0 < x1 <= width + room and -room <= y0 < y1 <= height + room


def _scales(box: StatedBox, in_shares: bool) -> list[Shape]:
    """Beside boxes in shares, an area or a polygon may be in either unit."""
    return [(1, 1), *([box.size] if in_shares and box.size else [])]


def _has_area(corners: _Numbers, box: StatedBox, in_shares: bool) -> bool:
    own = (corners[2] - corners[0]) * (corners[3] - corners[1])
    return any(math.isclose(own * math.prod(it), box.area or 0, rel_tol=0.01) for it in _scales(box, in_shares))


def _is_around(corners: _Numbers, box: StatedBox, in_shares: bool) -> bool:
    assert box.extent
    slack = 0.1 * max(box.extent[2] - box.extent[0], box.extent[3] - box.extent[1])
    return any(
        all(abs(own * scale - its) <= slack for own, scale, its in zip(corners, it[::-1] * 2, box.extent, strict=True))
        for it in _scales(box, in_shares)
    )
