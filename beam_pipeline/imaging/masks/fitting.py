"""Masks as a record holds them: grey PNGs of the stored size. Each pixel takes what lies at its centre."""

import io
import zlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from beam_pipeline.format.decisions import IGNORE, MaskRule
from beam_pipeline.imaging.masks import outlines
from beam_pipeline.imaging.masks.classes import classes_of
from beam_pipeline.imaging.masks.files import Mask
from beam_pipeline.imaging.masks.problems import BadMask
from beam_pipeline.imaging.masks.runs import Runs
from beam_pipeline.options.limits import Shape
from beam_pipeline.targets.boxes import Boxes, shown_boxes
from beam_pipeline.targets.kind import View
from beam_pipeline.text import quoted


class FittedMask(NamedTuple):
    png: bytes
    values: tuple[int, ...]


def fit_mask(mask: Mask, view: View, rule: MaskRule) -> FittedMask:
    """Raises BadMask."""
    runs = Runs.of(_shown(mask.keys, view))
    keys = runs.keys.tolist()
    if None in (classes := classes_of(rule, mask.form, keys, list(map(mask.colour_of, keys)))):
        raise BadMask("has a value that is none of the dataset's classes")
    numbers = np.array(classes, np.uint8)
    pixels = np.repeat(numbers[runs.which], runs.lengths).reshape(view.size)
    return FittedMask(_png(pixels), tuple(np.unique(numbers).tolist()))


def draw_classes(boxes: Boxes, ids: Mapping[str, int], size: Shape, view: View) -> FittedMask:
    """An object has its class's id plus 1, and covers those before it. Crowds lie beneath all. Raises BadMask."""
    pixels, crowd = np.zeros(view.size, np.uint8), set(boxes.crowd)
    order = sorted(range(len(boxes.names)), key=lambda position: position not in crowd)
    for position, own in zip(order, _objects(boxes, order, size, view), strict=True):
        pixels[own] = ids[boxes.names[position]] + 1
    for value, patches in ((0, boxes.holes), (IGNORE, boxes.ignored)):
        for outline in patches:
            pixels[outlines.drawn(outline, size, *_places(size, view))] = value
    return FittedMask(_png(pixels), tuple(Runs.of(pixels).keys.tolist()))


def draw_instances(boxes: Boxes, size: Shape, view: View) -> list[bytes]:
    """A mask of 0 and 1 for each box that the record has. Raises BadMask."""
    shown = [box.position for box in shown_boxes(boxes, view)]
    return [_png(own.view(np.uint8)) for own in _objects(boxes, shown, size, view)]


def _objects(boxes: Boxes, positions: list[int], size: Shape, view: View) -> Iterator[NDArray[np.bool_]]:
    places = _places(size, view)
    for position in positions:
        x0, y0, x1, y1 = boxes.corners[4 * position : 4 * position + 4]
        outline = boxes.outlines[position] or repr([x0, y0, x1, y0, x1, y1, x0, y1]).encode()
        try:
            yield outlines.drawn(outline, size, *places)
        except BadMask as bad:
            raise BadMask(f"The outline of a {quoted(boxes.names[position])} {bad}") from None


def _shown(pixels: NDArray[Any], view: View) -> NDArray[Any]:
    height, width = pixels.shape
    if view == ((0, 0, width, height), (height, width)):
        return pixels
    rows, columns = _places((height, width), view)
    return pixels[rows][:, columns]


def _places(size: Shape, view: View) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The source's rows and columns that the stored ones show."""
    left, top, right, bottom = view.window
    return _nearest(top, bottom, view.size[0], size[0]), _nearest(left, right, view.size[1], size[1])


def _nearest(start: float, end: float, count: int, side: int) -> NDArray[np.int64]:
    centres = start + (np.arange(count) + 0.5) * (end - start) / count
    return np.clip(np.floor(centres), 0, side - 1).astype(np.int64)


def _png(pixels: NDArray[np.uint8]) -> bytes:
    """For masks, zlib's search for runs alone is twice as fast as its default, and the files are smaller."""
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "PNG", compress_type=zlib.Z_RLE)
    return buffer.getvalue()
