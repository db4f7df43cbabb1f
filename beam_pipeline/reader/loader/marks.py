"""An image's boxes and mask in the loader: from its record, through a central crop, into a batch."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.errors import UsageError
from beam_pipeline.format.example import Example
from beam_pipeline.format.manifest import Overview
from beam_pipeline.format.targets import LEAST_SIDE, SOURCE_WINDOW, Objects, Segmentation
from beam_pipeline.imaging import formats
from beam_pipeline.imaging.stored import central_window
from beam_pipeline.reader.annotated import BOX_LABELS, BOXES, SEGMENTATION, WINDOW, Marks, too_many_boxes
from beam_pipeline.reader.augment_rules import TARGETS_RULE
from beam_pipeline.settings import Shape

_TYPES = {BOXES: np.float32, BOX_LABELS: np.int64, SEGMENTATION: np.uint8}
_UNKNOWN_WINDOW = (np.nan,) * 4


def read(example: Example, size: Shape, dataset: Overview) -> Marks:
    if not dataset.settings.is_annotated:
        return {}
    marks: Marks = {WINDOW: np.array(example.values(SOURCE_WINDOW) or _UNKNOWN_WINDOW, np.float32)}
    if BOXES in dataset.target_counts:
        is_single = ~np.array(example.values(Objects.IS_CROWD), bool)
        shares = np.stack([np.array(example.values(side), np.float32) for side in Objects.CORNERS], 1)
        marks[BOXES] = shares[is_single] * _as_corners(size)
        marks[BOX_LABELS] = np.array(example.values(Objects.IDS), np.int64)[is_single] - Objects.FIRST_ID
    if SEGMENTATION in dataset.target_counts and (files := example.values(Segmentation.ENCODED)):
        marks[SEGMENTATION] = np.array(formats.open_image("png", io.BytesIO(files[0])))
    elif SEGMENTATION in dataset.target_counts:
        marks[SEGMENTATION] = np.full(size, Segmentation.NONE, np.uint8)
    return marks


def centred(marks: Marks, own: Shape, size: Shape) -> Marks:
    """For an image of size `own`, whose `central_window` is scaled to `size`."""
    if not marks or own == size:
        return marks
    (rows, columns), marks = central_window(own, size), dict(marks)
    begin, window = (rows.start, columns.start), (rows.stop - rows.start, columns.stop - columns.start)
    first, extent = np.tile(marks[WINDOW][:2], 2), np.tile(marks[WINDOW][2:] - marks[WINDOW][:2], 2)
    corners = np.array([columns.start, rows.start, columns.stop, rows.stop], np.float32)
    marks[WINDOW] = first + corners / _as_corners(own) * extent
    if BOXES in marks:
        marks[BOXES] = (marks[BOXES] - _as_corners(begin)) * (_as_corners(size) / _as_corners(window))
        marks = _within(marks, size)
    for axis in (0, 1) if SEGMENTATION in marks else ():
        nearest = begin[axis] + (2 * np.arange(size[axis]) + 1) * window[axis] // (2 * size[axis])
        marks[SEGMENTATION] = marks[SEGMENTATION].take(nearest, axis)
    return marks


def augmented(returned: Marks, size: Shape) -> Marks:
    """Checks what `augment` has returned with an image of that size, and clips the boxes to that."""
    marks: Marks = {key: np.asarray(value).astype(_TYPES[key], copy=False) for key, value in returned.items()}
    if BOXES in marks and not marks[BOXES].size:
        marks[BOXES] = marks[BOXES].reshape(0, 4)  # from an empty list
    count = np.size(marks.get(BOX_LABELS, ()))
    wanted = {BOXES: (count, 4), BOX_LABELS: (count,), SEGMENTATION: size}
    if any(value.shape != wanted[key] for key, value in marks.items()):
        shapes = {key: value.shape for key, value in marks.items()}
        raise UsageError(f"{TARGETS_RULE} It returned {shapes}, with an image of {size}.")
    return (_within(marks, size) if BOXES in marks else marks) | {WINDOW: np.array(_UNKNOWN_WINDOW, np.float32)}


def batched(each: Sequence[Marks], shape: Shape | None, max_boxes: int | None) -> Marks:
    """From each image's marks to the keys of a batch of that shape; None for a ragged one."""
    columns: Marks = {}
    for key, sides in ((BOXES, (4,)), (BOX_LABELS, ())):
        if key in each[0]:
            most = max(len(marks[key]) for marks in each)
            if max_boxes and most > max_boxes:
                raise UsageError(too_many_boxes(max_boxes))
            columns[key] = _padded([marks[key] for marks in each], (max_boxes or max(most, 1), *sides), Objects.NONE)
    if SEGMENTATION in each[0]:
        masks = [np.ascontiguousarray(marks[SEGMENTATION]) for marks in each]
        columns[SEGMENTATION] = _padded(masks, shape, Segmentation.NONE) if shape else masks
    if WINDOW in each[0]:
        columns[WINDOW] = np.stack([marks[WINDOW] for marks in each])
    return columns


def _padded(arrays: Sequence[NDArray[Any]], shape: tuple[int, ...], filler: int) -> NDArray[Any]:
    dense = np.full((len(arrays), *shape), filler, arrays[0].dtype)
    for row, array in zip(dense, arrays, strict=True):
        row[tuple(map(slice, array.shape))] = array
    return dense


def _within(marks: Marks, size: Shape) -> Marks:
    boxes = np.clip(marks[BOXES], 0, _as_corners(size))
    is_left = (boxes[:, 2:] - boxes[:, :2] >= LEAST_SIDE / 2).all(1)
    return marks | {BOXES: boxes[is_left], BOX_LABELS: marks[BOX_LABELS][is_left]}


def _as_corners(size: Shape) -> NDArray[np.float32]:
    """From a height and a width to x, y, x, y."""
    return np.array(size[::-1] * 2, np.float32)
