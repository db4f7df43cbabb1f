"""What happens to one image between decoding and normalizing: a user's `augment`, and `output_size`."""

import math
from typing import Any

import tensorflow as tf

from beam_pipeline.errors import UsageError
from beam_pipeline.imaging.geometry import central_window
from beam_pipeline.options.limits import Shape
from beam_pipeline.reader import darkening
from beam_pipeline.reader.augment_rules import AugmentCall, shape_rule
from beam_pipeline.reader.keys import BatchKeys
from beam_pipeline.reader.moving import Mover, SpatialTargets
from beam_pipeline.reader.tfdata import spatial


def centre(image: tf.Tensor, size: Shape) -> tf.Tensor:
    """The largest central window of that aspect, scaled to that size. Whole levels from 0 to 255, as float32."""
    return tf.round(_unrounded_centre(image, size))


def centred_targets(keys: BatchKeys, targets: SpatialTargets, image: tf.Tensor, size: Shape) -> SpatialTargets:
    """Those of an image as it was before `centre`."""
    mover = Mover(keys, spatial.TENSORFLOW)
    return mover.cropped(targets, tf.shape(image)[:2], *_central_window(image, size), size)


def _central_window(image: tf.Tensor, size: Shape) -> tuple[tf.Tensor, tf.Tensor]:
    """Its first row and column, and its height and width."""
    begin, length = central_window(tf, tf.cast(tf.shape(image)[:2], tf.float64), tf.constant(size, tf.float64))
    return tf.cast(begin, tf.int32), tf.cast(length, tf.int32)


def _unrounded_centre(image: tf.Tensor, size: Shape) -> tf.Tensor:
    begin, window = _central_window(image, size)
    kept = tf.slice(image, tf.concat([begin, [0]], 0), tf.concat([window, [-1]], 0))
    return tf.ensure_shape(tf.image.resize(kept, size, antialias=True), [*size, image.shape[2]])


def image_seeds(seed: int, epoch: tf.Tensor, paths: tf.Tensor, repeats: tf.Tensor) -> tf.Tensor:
    """int32 [images, 2]. Nothing of an image's batch, step or worker enters its seed."""
    names = tf.where(repeats > 0, tf.strings.join([paths, tf.as_string(repeats)], "//"), paths)
    hashes = tf.strings.to_hash_bucket_fast(tf.strings.join([str(seed), tf.as_string(epoch), names], "/"), 2**62)
    return tf.cast(tf.stack([hashes // 2**31, hashes % 2**31], 1), tf.int32)


def darkening_points(image: tf.Tensor, result: tf.Tensor) -> tf.Tensor:
    def points() -> tf.Tensor:
        return tf.cast(darkening.points(image, result, tf.experimental.numpy), tf.int32)

    return tf.cond(tf.reduce_max(result) <= 1, points, lambda: tf.constant(0))


def watched(batches: tf.data.Dataset) -> tf.data.Dataset:
    """Takes batches with their real rows' `darkening_points`. Gives them alone, unless the first rows have too many."""

    @tf.autograph.experimental.do_not_convert
    def counted(state: tuple[tf.Tensor, tf.Tensor], element: tuple[Any, tf.Tensor]) -> tuple[Any, Any]:
        (unwatched, total), (batch, points) = state, element
        total += tf.reduce_sum(points[:unwatched])
        with tf.control_dependencies([tf.Assert(total < darkening.LIMIT, [darkening.MESSAGE])]):
            return (tf.maximum(unwatched - tf.size(points), 0), tf.identity(total)), batch

    return batches.scan((darkening.WATCHED_IMAGES, 0), counted)


class GraphAugmenter:
    """Traces `augment` once, and holds it to the shape that the batch needs."""

    def __init__(
        self, augment: AugmentCall, channels: int, own_size: Shape | None, output_size: Shape | None, ragged: bool
    ) -> None:
        """`own_size` is that of every image, where they have one."""
        self._augment, self._channels, self._output_size, self._ragged = augment, channels, output_size, ragged
        self._rule = shape_rule(channels, output_size, ragged)
        self._scaled_to: Shape | None = None  # before `augment`
        try:
            self._traced = self._trace(own_size)
        except (TypeError, ValueError) as error:
            if own_size:
                raise
            self._traced = self._trace_at_a_known_size(error)
        augment.check(self._traced.structured_outputs[1])
        self._check_static_shape()

    def __call__(self, image: tf.Tensor, targets: SpatialTargets, seed: tf.Tensor) -> tuple[tf.Tensor, SpatialTargets]:
        keys = self._augment.keys
        if self._scaled_to:
            image, targets = centre(image, self._scaled_to), centred_targets(keys, targets, image, self._scaled_to)
        specs = self._traced.structured_input_signature[0][2]
        own = {key: tf.ensure_shape(targets[key], spec.shape) for key, spec in specs.items()}
        result, moved = self._traced(tf.ensure_shape(image, self._given), seed, own)
        given, returned = tf.shape(image), tf.shape(result)
        first_three = tf.pad(returned, [[0, 3]])[:3]

        def has(sides: Any) -> tf.Tensor:
            return tf.equal(tf.rank(result), 3) & tf.reduce_all(first_three == tf.concat([sides, given[2:]], 0))

        is_right = has(tf.maximum(first_three[:2], 1) if self._ragged else given[:2])
        is_output = has(self._output_size) if self._output_size else tf.constant(False)
        words = [self._rule, "Given and returned:", given, returned]
        with tf.control_dependencies([tf.Assert(is_right | is_output, words, summarize=8)]):
            result = tf.ensure_shape(tf.identity(result), [None, None, self._channels])
        targets = spatial.augmented(keys, moved, tf.shape(result)[:2])
        if not (size := self._output_size):
            return result, targets
        fitted = tf.cond(is_output, lambda: result, lambda: _unrounded_centre(result, size))
        return fitted, centred_targets(keys, targets, result, size)

    @property
    def _given(self) -> tf.TensorShape:
        return self._traced.inputs[0].shape

    def _trace(self, size: Shape | None) -> Any:
        augment, sides = self._augment, size or (None, None)

        @tf.function  # with AutoGraph, so that a Python `if` works on tensors, as in `Dataset.map`
        def function(image: tf.Tensor, seed: tf.Tensor, targets: SpatialTargets) -> tuple[tf.Tensor, SpatialTargets]:
            result, targets = augment(image, seed, targets)
            return tf.cast(result, tf.float32), spatial.as_tensors(augment.keys, targets)

        image = tf.TensorSpec([*sides, self._channels], tf.float32)
        targets = spatial.specs(augment.keys, sides)
        return function.get_concrete_function(image, tf.TensorSpec([2], tf.int32), targets)

    def _trace_at_a_known_size(self, error: Exception) -> Any:
        """For one that cannot do without, such as Keras's RandomErasing and RandomCrop."""
        height, width = self._output_size or (224, 224)
        self._scaled_to = roomy = math.ceil(height * 8 / 7), math.ceil(width * 8 / 7)  # as 224 is cropped from 256
        traced = self._trace(roomy)  # any other fault of `augment` is raised here
        if not self._output_size:
            raise UsageError(
                "augment fails on images whose size is not known until they are read, as these are. "
                "Give output_size=(H, W), without ragged=True, or let augment resize the image first."
            ) from error
        if traced.outputs[0].shape != [*roomy, self._channels]:
            return traced
        self._scaled_to = self._output_size  # it keeps the size, and so needs no room
        return self._trace(self._output_size)

    def _check_static_shape(self) -> None:
        given, returned = self._given, self._traced.outputs[0].shape
        could_be_own = returned.is_compatible_with(given) and (returned == given or not returned.is_fully_defined())
        if self._ragged:
            is_right = returned.is_compatible_with([None, None, self._channels])
        elif self._output_size:
            is_right = could_be_own or returned.is_compatible_with([*self._output_size, self._channels])
        else:
            is_right = returned.is_compatible_with(given)
        if not is_right:
            raise UsageError(f"{self._rule} It turned {given} into {returned}.")
