"""From the shapes that a labelling tool draws to an image's objects. imaging/masks/outlines.py gives them pixels."""

import json
import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from beam_pipeline.options.limits import Shape
from beam_pipeline.sources.annotations.objects import Drawing

Point = tuple[float, float]
Corners = tuple[float, float, float, float]
_HOLE, _IGNORED = "_background_", "__ignore__"  # LabelMe's names for what is no object
_ELLIPSE_POINTS = 128  # within a three-thousandth of its radius


class Figure(NamedTuple):
    corners: Corners
    outline: Any = None  # a part of one; None for an upright rectangle


def polygon(points: Sequence[Point]) -> Figure:
    xs, ys = zip(*points, strict=True)
    corners = (min(xs), min(ys), max(xs), max(ys)) if math.isfinite(sum(xs) + sum(ys)) else (math.nan,) * 4
    return Figure(corners, [number for point in points for number in point])


def rectangle(x0: float, y0: float, x1: float, y1: float, degrees: float = 0) -> Figure:
    """It is turned clockwise about its centre."""
    if not degrees % 180:
        return Figure((min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)))
    x, y = (x1 - x0) / 2, (y1 - y0) / 2
    return _turned([(-x, -y), (x, -y), (x, y), (-x, y)], (x0 + x, y0 + y), degrees)


def ellipse(centre: Point, radius_x: float, radius_y: float, degrees: float = 0) -> Figure:
    angles = (math.tau * step / _ELLIPSE_POINTS for step in range(_ELLIPSE_POINTS))
    return _turned([(radius_x * math.cos(it), radius_y * math.sin(it)) for it in angles], centre, degrees)


def brush(left: int, top: int, width: int, height: int, **pixels: Any) -> Figure:
    """`pixels` are those of that window: `rows` of run lengths, or a `png` in base64."""
    return Figure((left, top, left + width, top + height), {"window": [left, top, width, height], **pixels})


def _turned(offsets: list[Point], centre: Point, degrees: float) -> Figure:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return polygon(
        [(round(centre[0] + x * cos - y * sin, 4), round(centre[1] + x * sin + y * cos, 4)) for x, y in offsets]
    )


class Sketch:
    """Gathers one image's shapes. Those of one class and one group are the parts of one object."""

    def __init__(self) -> None:
        self._objects: dict[tuple[str, Hashable], list[Figure]] = {}
        self._unread: list[str] = []

    def add(self, name: str, figure: Figure, group: Hashable = None) -> None:
        self._objects.setdefault((name, object() if group is None else group), []).append(figure)

    def skip(self, name: str, kind: str) -> None:
        """For a shape that has no area, such as a line."""
        self._unread.append(f"{kind} {name}")

    def drawing(self, size: Shape | None) -> Drawing:
        names, corners, outlines, patches = [], list[float](), [], {_HOLE: list[bytes](), _IGNORED: list[bytes]()}
        for (name, _), figures in self._objects.items():
            if name in patches:
                patches[name] += (_outline([figure]) for figure in figures)
                continue
            sides = zip((min, min, max, max), zip(*(figure.corners for figure in figures), strict=True), strict=True)
            around = tuple(float(end(values)) for end, values in sides)
            parts = [figure for figure in figures if figure.outline or figure.corners != around]  # not the box itself
            names.append(name)
            corners += around
            outlines.append(_outline(parts) if parts else b"")
        drawing = Drawing(names, corners, size=size, outlines=outlines, unread=self._unread)
        return drawing._replace(holes=patches[_HOLE], ignored=patches[_IGNORED])


def _outline(figures: list[Figure]) -> bytes:
    parts = [outline or [x0, y0, x1, y0, x1, y1, x0, y1] for (x0, y0, x1, y1), outline in figures]
    return json.dumps(parts, separators=(",", ":")).encode()
