"""From predictions in a batch's pixels back to those of the upright sources."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.errors import UsageError
from beam_pipeline.format.decisions import IGNORE
from beam_pipeline.imaging.geometry import shown_positions
from beam_pipeline.options.limits import Shape
from beam_pipeline.reader.keys import SOURCE_SIZE, WINDOW
from beam_pipeline.targets.batch_keys import NO_OBJECT


def to_source(predicted: Any, batch: Mapping[str, Any]) -> Any:
    if not isinstance(batch, Mapping) or WINDOW.name not in batch:
        raise UsageError("to_source() takes the whole batch, and so none that was read with as_supervised.")
    windows, sizes = _array(batch[WINDOW.name]).astype(np.float64), _array(batch["size"]).astype(np.int64)
    if np.isnan(windows).any():
        raise UsageError("augment has moved this batch's pixels, so they cannot be traced. Predict without augment.")
    is_list = isinstance(predicted, list | tuple) or hasattr(predicted, "ragged_rank")
    each = [_array(own) for own in (predicted if is_list else np.atleast_1d(_array(predicted)))]
    if len(each) == len(windows):
        shapes = [{(height, width), *_padded_shape(batch)} for height, width in sizes.tolist()]
        if all(map(_are_boxes, each, shapes)):
            boxes = list(map(_boxes, each, windows, sizes))
            return boxes if is_list else np.stack(boxes)
        if None not in (axes := list(map(_row_axis, each, shapes))):
            return list(map(_mask, each, axes, windows, sizes, _array(batch[SOURCE_SIZE])))
    raise UsageError(
        f"to_source() takes for each of the batch's {len(windows)} images either [N, 4] boxes, or masks of its height "
        f"and width as [H, W], [N, H, W] or [H, W, C]; found {len(each)}, with the shapes "
        f"{sorted({own.shape for own in each})}."
    )


def _are_boxes(own: NDArray[Any], image_shapes: set[Shape]) -> bool:
    return own.ndim < 3 and own.shape not in image_shapes and (not own.size or own.shape[1:] == (4,))


def _boxes(boxes: NDArray[Any], window: NDArray[np.float64], size: NDArray[np.int64]) -> NDArray[np.float64]:
    boxes = boxes.reshape(-1, 4).astype(np.float64)
    moved = boxes * np.tile((window[2:] - window[:2]) / size[::-1], 2) + np.tile(window[:2], 2)
    return np.where((boxes == NO_OBJECT).all(1, keepdims=True), boxes, moved)


def _mask(mask: NDArray[Any], row_axis: Any, window: Any, size: Any, source_size: Any) -> NDArray[Any]:
    """What the batch did not show is ignored in a mask of classes, and else 0."""
    has_classes = mask.ndim == 2 and mask.dtype.kind in "iu"
    mask = mask.astype(np.result_type(mask.dtype, np.uint8)) if has_classes else mask
    for axis, (start, end), count, side in zip(
        (row_axis, row_axis + 1), (window[1::2], window[::2]), size, source_size, strict=True
    ):
        positions, is_shown = shown_positions(np, np.arange(side, dtype=np.float64), start, end, count)
        mask = mask.take(positions.astype(np.int64), axis)
        np.moveaxis(mask, axis, 0)[~is_shown] = IGNORE * has_classes
    return mask


def _row_axis(mask: NDArray[Any], shapes: set[Shape]) -> int | None:
    return mask.ndim - 2 if mask.shape[-2:] in shapes else 0 if mask.shape[:2] in shapes and mask.ndim == 3 else None


def _padded_shape(batch: Mapping[str, Any]) -> list[Shape]:
    """A ragged batch has none."""
    shape = tuple(getattr(image := batch.get("image"), "shape", ()))
    if len(shape) != 4 or None in shape:
        return []
    return [(shape[2], shape[3]) if hasattr(image, "detach") else (shape[1], shape[2])]


def _array(value: Any) -> NDArray[Any]:
    """PyTorch's tensors may be on a GPU, have a gradient, or be of a type that numpy lacks."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = value.float() if value.is_floating_point() and value.element_size() < 4 else value
    return np.asarray(value.to_tensor() if hasattr(value, "ragged_rank") else value)
