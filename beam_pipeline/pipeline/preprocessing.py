"""The TF Transform `preprocessing_fn`."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from beam_pipeline.format import records
from beam_pipeline.imaging import pixels
from beam_pipeline.pipeline.tf_transform import tft
from beam_pipeline.planning.statistics import FLAT_STD, fixed_moments
from beam_pipeline.planning.summary import PixelSums
from beam_pipeline.settings import MAX_BUCKETS, Settings, Shape

# The analyzers read this column alone, and the outputs never do, so the exported graph needs only the bytes.
# It holds the channel sums of train and of the other splits, each in two halves so that int64 cannot overflow,
# and then the buckets, which are not known until the job runs and reach the graph as a sum with zeros.
TOTALS = "totals"
_HALF = 2**32


def metadata(settings: Settings) -> Any:
    length = 4 * (1 + 2 * settings.channels) + 2 * MAX_BUCKETS
    spec = {records.ENCODED: tf.io.FixedLenFeature([], tf.string), TOTALS: tf.io.FixedLenFeature([length], tf.int64)}
    return tft.DatasetMetadata.from_feature_spec(spec)


def instance(sums: PixelSums, buckets: Sequence[Shape], settings: Settings) -> dict[str, Any]:
    exact = sums.vector(True, settings.channels) + sums.vector(False, settings.channels)
    sides = [side for shape in buckets for side in shape] + [0] * 2 * (MAX_BUCKETS - len(buckets))
    return {records.ENCODED: b"", TOTALS: [n // _HALF for n in exact] + [n % _HALF for n in exact] + sides}


def preprocessing_fn(settings: Settings) -> Callable[[dict[str, tf.Tensor]], dict[str, Any]]:
    @tf.autograph.experimental.do_not_convert
    def preprocess(inputs: dict[str, tf.Tensor]) -> dict[str, Any]:
        totals = tft.sum(inputs[TOTALS], reduce_instance_dims=False)
        mean, std = _constants(totals[: -2 * MAX_BUCKETS], settings)
        sides = tf.cast(totals[-2 * MAX_BUCKETS :], tf.int32)
        buckets = tf.reshape(sides[: tf.math.count_nonzero(sides, dtype=tf.int32)], [-1, 2])

        def one(data: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
            image, position = pixels.place_and_render(data, buckets, settings)
            flat = tf.reshape(pixels.normalize_rows(pixels.as_rows(image), mean, std), [-1])
            return flat, tf.shape(image, tf.int64), position

        # An output cannot have unknown dense dimensions, so pixels are flat and ragged, with their shape beside them.
        image, shape, bucket = tf.map_fn(
            one,
            inputs[records.ENCODED],
            fn_output_signature=(
                tf.RaggedTensorSpec([None], tf.float32, ragged_rank=0),
                tf.TensorSpec([3], tf.int64),
                tf.TensorSpec([], tf.int64),
            ),
            parallel_iterations=1,
        )
        each = tf.ones([tf.size(bucket), settings.channels])
        return {"image": image, "shape": shape, "bucket": bucket, "mean": each * mean, "std": each * std}

    return preprocess  # type: ignore[no-any-return]


def _constants(halves: tf.Tensor, settings: Settings) -> tuple[tf.Tensor, tf.Tensor]:
    if fixed := fixed_moments(settings):
        return tf.constant(fixed.mean, tf.float32), tf.constant(fixed.std, tf.float32)
    high, low = tf.unstack(tf.reshape(tf.cast(halves, tf.float64), [2, 2, 1 + 2 * settings.channels]))
    train, others = tf.unstack(high * _HALF + low)
    sums = tf.where(train[0] > 0, train, others)
    mean, squares = tf.split(sums[1:] / tf.maximum(sums[0], 1), 2)
    std = tf.sqrt(tf.maximum(squares - mean * mean, 0))
    return tf.cast(mean, tf.float32), tf.cast(tf.where(std < FLAT_STD, tf.ones_like(std), std), tf.float32)
