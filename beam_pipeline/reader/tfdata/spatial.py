"""An image's spatial targets in tf.data: from its record, through a central crop, into a batch."""

import math
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from beam_pipeline.errors import UsageError
from beam_pipeline.reader.augment_rules import TARGETS_RULE
from beam_pipeline.reader.keys import WINDOW, BatchKeys
from beam_pipeline.reader.max_boxes import too_many_boxes
from beam_pipeline.reader.moving import Arrays, Mover, SpatialTargets
from beam_pipeline.targets.batch_keys import NO_OBJECT

TENSORFLOW = Arrays(
    floats=lambda values: tf.cast(values, tf.float32),
    range=tf.range,
    take=tf.gather,
    where_true=tf.boolean_mask,
    clip=tf.clip_by_value,
)


def specs(keys: BatchKeys, size: Sequence[int | None] = (None, None)) -> dict[str, tf.TensorSpec]:
    """Of the targets of an image of that size."""
    objects = {key.name: tf.TensorSpec([None, *key.row_shape], key.dtype) for key in keys.per_object}
    objects |= {key.name: tf.TensorSpec([None, *size], key.dtype) for key in keys.object_rasters}
    return objects | {raster.name: tf.TensorSpec(size, raster.dtype) for raster in keys.rasters}


def decoded(keys: BatchKeys, stored: dict[str, Any], size: tf.Tensor) -> SpatialTargets:
    """`stored` is one row of what `parse` gives."""
    targets = dict(stored)
    for key in keys.per_object:
        rows, left_out = stored[key.name]
        targets[key.name] = Mover(keys, TENSORFLOW).from_record(key, rows, left_out, size)
    for raster in keys.rasters:
        targets[raster.name] = _decoded_raster(stored[raster.name], size, raster.missing)
    for stack in keys.object_rasters:
        files, left_out = stored[stack.name]
        targets[stack.name] = _decoded_stack(tf.boolean_mask(files, ~left_out), size)
    return targets


def _decoded_stack(files: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    def decoded_all() -> tf.Tensor:
        return tf.map_fn(lambda png: tf.io.decode_png(png, 1) > 0, files, fn_output_signature=tf.bool)

    each = tf.cond(tf.size(files) > 0, decoded_all, lambda: tf.zeros([0, 0, 0, 1], tf.bool))
    return tf.reshape(each, [tf.size(files), size[0], size[1]])


def _decoded_raster(png: tf.Tensor, size: tf.Tensor, missing: int) -> tf.Tensor:
    return tf.cond(
        tf.strings.length(png) > 0,
        lambda: tf.reshape(tf.io.decode_png(png, 1), size),
        lambda: tf.fill(size, tf.constant(missing, tf.uint8)),
    )


def as_tensors(keys: BatchKeys, returned: SpatialTargets) -> SpatialTargets:
    return {key.name: tf.cast(returned[key.name], key.dtype) for key in keys.spatial if key.name in returned}


def augmented(keys: BatchKeys, targets: SpatialTargets, size: tf.Tensor) -> SpatialTargets:
    """Checks what `augment` has returned with an image of that size, and clips the boxes to that.

    It may have moved the pixels, so the window is no longer known.
    """
    checks = [_has_shape(targets[raster.name], size) for raster in keys.rasters]
    rows = {key.name: list(key.row_shape) for key in keys.per_object}
    for name, row_shape in (rows | {key.name: [size[0], size[1]] for key in keys.object_rasters}).items():
        count = tf.pad(tf.shape(targets[keys.per_object[0].name]), [[0, 1]])[0]
        checks.append(_has_shape(targets[name], [count, *row_shape]))
    shapes = {name: spec.shape for name, spec in specs(keys).items()}
    with tf.control_dependencies([tf.Assert(tf.reduce_all(checks), [TARGETS_RULE])]):
        targets = {name: tf.identity(value) for name, value in targets.items()}
    if not all(value.shape.is_compatible_with(shapes[name]) for name, value in targets.items()):
        raise UsageError(f"{TARGETS_RULE} It returned { ({name: value.shape for name, value in targets.items()}) }.")
    targets = {name: tf.ensure_shape(value, shapes[name]) for name, value in targets.items()}
    return Mover(keys, TENSORFLOW).within(targets, size) | {WINDOW.name: tf.fill([WINDOW.length], math.nan)}


def flat_signature(keys: BatchKeys) -> dict[str, tf.TypeSpec]:
    """For `tf.map_fn`, which takes outputs of differing sizes only as flat ones."""
    flats = {key.name: tf.RaggedTensorSpec([None], key.dtype, ragged_rank=0) for key in keys.spatial}
    return flats | {WINDOW.name: tf.TensorSpec([WINDOW.length], tf.float32)}


def flat(keys: BatchKeys, targets: SpatialTargets, shape: tuple[tf.Tensor, tf.Tensor] | None) -> SpatialTargets:
    """With a `shape`, masks are padded to it."""
    targets = dict(targets)
    for raster in keys.rasters if shape else ():
        padding = tf.stack([[0, 0], tf.stack(shape) - tf.shape(targets[raster.name])], 1)
        targets[raster.name] = tf.pad(targets[raster.name], padding, constant_values=raster.missing)
    for stack in keys.object_rasters if shape else ():
        padding = tf.stack([[0, 0], tf.stack(shape) - tf.shape(targets[stack.name])[1:]], 1)
        targets[stack.name] = tf.pad(targets[stack.name], tf.concat([[[0, 0]], padding], 0))
    return {name: tf.reshape(value, [-1]) for name, value in targets.items()}


def batched(
    keys: BatchKeys, flats: SpatialTargets, image: Any, sizes: tf.Tensor, max_boxes: int | None
) -> dict[str, Any]:
    """From each image's `flat` targets to those of the batch that has this `image`, dense or ragged."""
    rows, columns = image.shape[0], {}
    for key in keys.per_object:
        values, width = flats[key.name], len(key.features)
        most = tf.cast(tf.reduce_max(values.row_lengths()), tf.int32) // width
        count = tf.maximum(most, 1) if max_boxes is None else max_boxes
        with tf.control_dependencies([tf.Assert(most <= count, [too_many_boxes(max_boxes or 0)])]):
            shape = tf.identity([tf.cast(values.nrows(), tf.int32), count])
        dense = tf.reshape(values.to_tensor(NO_OBJECT, shape=shape * [1, width]), [shape[0], shape[1], *key.row_shape])
        columns[key.name] = tf.ensure_shape(dense, [rows, max_boxes, *key.row_shape])
    for raster in keys.rasters:
        pixels = flats[raster.name].values
        if isinstance(image, tf.RaggedTensor):
            columns[raster.name] = image.with_flat_values(pixels)
        else:
            columns[raster.name] = tf.ensure_shape(tf.reshape(pixels, tf.shape(image)[:3]), image.shape[:3])
    for stack in keys.object_rasters:
        count = tf.shape(columns[keys.per_object[0].name])[1]
        if isinstance(image, tf.RaggedTensor):
            columns[stack.name] = _ragged_stacks(flats[stack.name], count, sizes)
        else:
            images, height, width, _ = tf.unstack(tf.shape(image, tf.int64))
            dense = flats[stack.name].to_tensor(False, shape=[images, tf.cast(count, tf.int64) * height * width])
            dense = tf.reshape(dense, [images, -1, height, width])
            columns[stack.name] = tf.ensure_shape(dense, [rows, max_boxes, *image.shape[1:3]])
    return columns | {WINDOW.name: tf.ensure_shape(flats[WINDOW.name], [rows, WINDOW.length])}


def _ragged_stacks(flats: tf.RaggedTensor, count: tf.Tensor, sizes: tf.Tensor) -> tf.RaggedTensor:
    """[B, count, height, width], with each image's own height and width."""
    heights, widths = tf.unstack(tf.cast(sizes, tf.int64), axis=1)
    counts = tf.fill(tf.shape(heights), tf.cast(count, tf.int64))
    lengths = counts * heights * widths
    dense = flats.to_tensor(False, shape=[flats.nrows(), tf.reduce_max(lengths)])
    nested = [counts, tf.repeat(heights, counts), tf.repeat(widths, counts * heights)]
    return tf.RaggedTensor.from_nested_row_lengths(tf.RaggedTensor.from_tensor(dense, lengths).values, nested)


def _has_shape(value: tf.Tensor, shape: Sequence[tf.Tensor | int] | tf.Tensor) -> tf.Tensor:
    rank = tf.size(shape)
    return tf.equal(tf.rank(value), rank) & tf.reduce_all(tf.equal(tf.pad(tf.shape(value), [[0, 3]])[:rank], shape))
