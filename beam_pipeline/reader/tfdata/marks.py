"""An image's boxes and mask in tf.data: from its record, through a central crop, into a batch."""

import math
from collections.abc import Iterable, Sequence

import tensorflow as tf

from beam_pipeline.errors import UsageError
from beam_pipeline.format.targets import LEAST_SIDE, Objects, Segmentation
from beam_pipeline.reader.annotated import BOX_LABELS, BOXES, SEGMENTATION, WINDOW, Marks, too_many_boxes
from beam_pipeline.reader.augment_rules import TARGETS_RULE

_TYPES = {BOXES: tf.float32, BOX_LABELS: tf.int64, SEGMENTATION: tf.uint8, WINDOW: tf.float32}


def specs(keys: Iterable[str], size: Sequence[int | None] = (None, None)) -> dict[str, tf.TensorSpec]:
    """Of the targets of an image of that size."""
    shapes = {BOXES: [None, 4], BOX_LABELS: [None], SEGMENTATION: size}
    return {key: tf.TensorSpec(shapes[key], _TYPES[key]) for key in keys}


def decoded(stored: Marks, size: tf.Tensor) -> Marks:
    """`stored` is one row of what `parse` gives."""
    marks = dict(stored)
    if BOXES in stored:
        is_box = stored[BOX_LABELS] != Objects.NONE
        marks[BOXES] = tf.boolean_mask(stored[BOXES], is_box) * _as_corners(size)
        marks[BOX_LABELS] = tf.boolean_mask(stored[BOX_LABELS], is_box)
    if SEGMENTATION in stored:
        marks[SEGMENTATION] = tf.cond(
            tf.strings.length(stored[SEGMENTATION]) > 0,
            lambda: tf.reshape(tf.io.decode_png(stored[SEGMENTATION], 1), size),
            lambda: tf.fill(size, tf.constant(Segmentation.NONE, tf.uint8)),
        )
    return marks


def cropped(marks: Marks, own: tf.Tensor, begin: tf.Tensor, window: tf.Tensor, size: Sequence[int]) -> Marks:
    """For an image of size `own`, of which a window is scaled to `size`. Each is a height and a width."""
    marks = dict(marks)
    if WINDOW in marks:
        first, extent = tf.tile(marks[WINDOW][:2], [2]), tf.tile(marks[WINDOW][2:] - marks[WINDOW][:2], [2])
        corners = tf.cast(tf.concat([begin[::-1], (begin + window)[::-1]], 0), tf.float32)
        marks[WINDOW] = first + corners / _as_corners(own) * extent
    if BOXES in marks:
        marks[BOXES] = (marks[BOXES] - _as_corners(begin)) * (_as_corners(size) / _as_corners(window))
        marks = _within(marks, size)
    for axis in (0, 1) if SEGMENTATION in marks else ():
        nearest = begin[axis] + (2 * tf.range(size[axis]) + 1) * window[axis] // (2 * size[axis])
        marks[SEGMENTATION] = tf.gather(marks[SEGMENTATION], nearest, axis=axis)
    return marks


def as_tensors(returned: Marks) -> Marks:
    return {key: tf.cast(value, _TYPES[key]) for key, value in returned.items()}


def augmented(marks: Marks, size: tf.Tensor) -> Marks:
    """Checks what `augment` has returned with an image of that size, and clips the boxes to that."""
    checks = []
    if BOXES in marks:
        count = tf.size(marks[BOX_LABELS])
        checks += [_has_shape(marks[BOXES], [count, 4]), _has_shape(marks[BOX_LABELS], [count])]
    if SEGMENTATION in marks:
        checks.append(_has_shape(marks[SEGMENTATION], size))
    shapes = {key: spec.shape for key, spec in specs(marks).items()}
    with tf.control_dependencies([tf.Assert(tf.reduce_all(checks), [TARGETS_RULE])]):
        marks = {key: tf.identity(value) for key, value in marks.items()}
    if not all(value.shape.is_compatible_with(shapes[key]) for key, value in marks.items()):
        raise UsageError(f"{TARGETS_RULE} It returned { ({key: value.shape for key, value in marks.items()}) }.")
    marks = {key: tf.ensure_shape(value, shapes[key]) for key, value in marks.items()}
    return (_within(marks, size) if BOXES in marks else marks) | {WINDOW: tf.fill([4], math.nan)}


def flat_signature(marks: Marks) -> dict[str, tf.RaggedTensorSpec]:
    """For `tf.map_fn`, which takes outputs of differing sizes only as flat ones."""
    return {key: tf.RaggedTensorSpec([None], _TYPES[key], ragged_rank=0) for key in marks}


def flat(marks: Marks, shape: tuple[tf.Tensor, tf.Tensor] | None) -> Marks:
    """With a `shape`, the mask is padded to it."""
    if shape and SEGMENTATION in marks:
        own = tf.shape(marks[SEGMENTATION])
        padding = [[0, shape[0] - own[0]], [0, shape[1] - own[1]]]
        marks = marks | {SEGMENTATION: tf.pad(marks[SEGMENTATION], padding, constant_values=Segmentation.NONE)}
    return {key: tf.reshape(value, [-1]) for key, value in marks.items()}


def batched(flats: Marks, image: tf.Tensor | tf.RaggedTensor, max_boxes: int | None) -> Marks:
    """From each image's `flat` marks to the keys of the batch that has this `image`."""
    rows, columns = image.shape[0], {}
    if BOXES in flats:
        most = tf.cast(tf.reduce_max(flats[BOX_LABELS].row_lengths()), tf.int32)
        count = tf.maximum(most, 1) if max_boxes is None else max_boxes
        with tf.control_dependencies([tf.Assert(most <= count, [too_many_boxes(max_boxes or 0)])]):
            shape = tf.identity([tf.cast(flats[BOXES].nrows(), tf.int32), count])
        corners = tf.reshape(flats[BOXES].to_tensor(Objects.NONE, shape=shape * [1, 4]), [shape[0], shape[1], 4])
        columns[BOXES] = tf.ensure_shape(corners, [rows, max_boxes, 4])
        columns[BOX_LABELS] = tf.ensure_shape(flats[BOX_LABELS].to_tensor(Objects.NONE, shape=shape), [rows, max_boxes])
    if SEGMENTATION in flats and isinstance(image, tf.RaggedTensor):
        columns[SEGMENTATION] = image.with_flat_values(flats[SEGMENTATION].values)
    elif SEGMENTATION in flats:
        masks = tf.reshape(flats[SEGMENTATION].values, tf.shape(image)[:3])
        columns[SEGMENTATION] = tf.ensure_shape(masks, image.shape[:3])
    if WINDOW in flats:
        columns[WINDOW] = tf.ensure_shape(tf.reshape(flats[WINDOW].values, [-1, 4]), [rows, 4])
    return columns


def _within(marks: Marks, size: Sequence[int] | tf.Tensor) -> Marks:
    boxes = tf.clip_by_value(marks[BOXES], 0.0, _as_corners(size))
    is_left = tf.reduce_all(boxes[:, 2:] - boxes[:, :2] >= LEAST_SIDE / 2, 1)
    return marks | {BOXES: tf.boolean_mask(boxes, is_left), BOX_LABELS: tf.boolean_mask(marks[BOX_LABELS], is_left)}


def _as_corners(size: Sequence[int] | tf.Tensor) -> tf.Tensor:
    """From a height and a width to x, y, x, y."""
    return tf.cast(tf.gather(size, [1, 0, 1, 0]), tf.float32)


def _has_shape(value: tf.Tensor, shape: Sequence[tf.Tensor | int] | tf.Tensor) -> tf.Tensor:
    rank = tf.size(shape)
    return tf.equal(tf.rank(value), rank) & tf.reduce_all(tf.equal(tf.pad(tf.shape(value), [[0, 2]])[:rank], shape))
