"""An image's spatial targets in the loader: from its record, through a central crop, into a batch."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.errors import UsageError
from beam_pipeline.format.example import Example
from beam_pipeline.imaging.decoding import formats
from beam_pipeline.imaging.decoding.stored import central_slices
from beam_pipeline.options.limits import Shape
from beam_pipeline.reader.augment_rules import TARGETS_RULE
from beam_pipeline.reader.keys import WINDOW, BatchKeys
from beam_pipeline.reader.max_boxes import too_many_boxes
from beam_pipeline.reader.moving import Arrays, Mover, SpatialTargets
from beam_pipeline.targets.batch_keys import NO_OBJECT

_NUMPY = Arrays(
    floats=lambda values: np.asarray(values, np.float32),
    range=np.arange,
    take=np.take,
    where_true=lambda rows, flags: rows[flags],
    clip=np.clip,
)


def read(keys: BatchKeys, example: Example, size: Shape) -> SpatialTargets:
    targets: SpatialTargets = {}
    for key in keys.per_object:
        rows = np.stack([np.array(example.values(it), key.dtype) for it in key.features], 1).reshape(-1, *key.row_shape)
        left_out = np.array(example.values(key.left_out_if), bool)
        targets[key.name] = Mover(keys, _NUMPY).from_record(key, rows, left_out, size)
    for raster in keys.rasters:
        if files := example.values(raster.feature):
            targets[raster.name] = _decoded(files[0])
        else:
            targets[raster.name] = np.full(size, raster.missing, raster.dtype)
    for stack in keys.object_rasters:
        pairs = zip(example.values(stack.feature), example.values(stack.left_out_if), strict=True)
        targets[stack.name] = np.array([_decoded(png) for png, left_out in pairs if not left_out], bool).reshape(
            -1, *size
        )
    return targets


def _decoded(png: bytes) -> NDArray[np.uint8]:
    return np.array(formats.open_image("png", io.BytesIO(png)))


def centred(keys: BatchKeys, targets: SpatialTargets, own: Shape, size: Shape) -> SpatialTargets:
    """For an image of size `own`, whose central window is scaled to `size`."""
    if own == size:
        return targets
    begin, end = np.array([(side.start, side.stop) for side in central_slices(own, size)]).T
    return Mover(keys, _NUMPY).cropped(targets, own, begin, end - begin, size)


def augmented(keys: BatchKeys, returned: SpatialTargets, size: Shape) -> SpatialTargets:
    """Checks what `augment` has returned with an image of that size, and clips the boxes to that.

    It may have moved the pixels, so the window is no longer known.
    """
    targets = {key.name: np.asarray(returned[key.name]).astype(key.dtype, copy=False) for key in keys.spatial}
    wanted: dict[str, tuple[int, ...]] = {raster.name: size for raster in keys.rasters}
    rows = {key.name: key.row_shape for key in keys.per_object} | {key.name: size for key in keys.object_rasters}
    for name, row_shape in rows.items():
        if not targets[name].size:
            targets[name] = targets[name].reshape(0, *row_shape)  # from an empty list
        wanted[name] = (len(np.atleast_1d(targets[keys.per_object[0].name])), *row_shape)
    if (shapes := {name: value.shape for name, value in targets.items()}) != wanted:
        raise UsageError(f"{TARGETS_RULE} It returned {shapes}, with an image of {size}.")
    return Mover(keys, _NUMPY).within(targets, size) | {WINDOW.name: np.full(WINDOW.length, np.nan, np.float32)}


def batched(keys: BatchKeys, each: Sequence[SpatialTargets], shape: Shape | None, max_boxes: int | None) -> Any:
    """From each image's targets to those of a batch of that shape; None for a ragged one. It skips a key they lack."""
    found, columns = {name: [targets[name] for targets in each] for name in each[0]}, dict[str, Any]()
    for key in keys.per_object:
        if rows := found.get(key.name):
            most = max(map(len, rows))
            if max_boxes and most > max_boxes:
                raise UsageError(too_many_boxes(max_boxes))
            columns[key.name] = _padded(rows, (max_boxes or max(most, 1), *key.row_shape), NO_OBJECT)
    for raster in keys.rasters:
        if masks := list(map(np.ascontiguousarray, found.get(raster.name, ()))):
            columns[raster.name] = _padded(masks, shape, raster.missing) if shape else masks
    for stack in keys.object_rasters:
        if stacks := found.get(stack.name):
            count = max_boxes or max(*map(len, stacks), 1)
            if shape:
                columns[stack.name] = _padded(stacks, (count, *shape), False)
            else:
                columns[stack.name] = [_padded([own], (count, *own.shape[1:]), False)[0] for own in stacks]
    if WINDOW.name in found:
        columns[WINDOW.name] = np.stack(found[WINDOW.name])
    return columns


def _padded(arrays: Sequence[NDArray[Any]], shape: tuple[int, ...], filler: int) -> NDArray[Any]:
    dense = np.full((len(arrays), *shape), filler, arrays[0].dtype)
    for row, array in zip(dense, arrays, strict=True):
        row[tuple(map(slice, array.shape))] = array
    return dense
