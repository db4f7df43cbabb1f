"""The TF Transform `preprocessing_fn`, and the columns that it reads.

Its outputs read `image/encoded` alone, so the exported graph needs only the bytes. Its analyzer reads the other
column, which has a row for each shard: the writers have decoded every image already, and have summed its pixels.

One `tft.sum` adds up all that the graph needs. Each further analyzer would multiply the paths through the job, which
Flink walks one by one: see "Add a stage" in docs/development.md.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from beam_pipeline.format.decisions import FULL_WHITE
from beam_pipeline.format.records import ENCODED
from beam_pipeline.imaging.graph import graph_repair, pixels
from beam_pipeline.options.limits import MAX_BUCKETS, MAX_MEGAPIXELS
from beam_pipeline.options.settings import Settings
from beam_pipeline.pipeline.analysis.tf_transform import tft
from beam_pipeline.planning.buckets.choosing import scales_to_bucket
from beam_pipeline.planning.dataset import DatasetPlan
from beam_pipeline.planning.statistics import Moments, divisors, fixed_moments, moments
from beam_pipeline.planning.summary import PixelSums

_SUMS = "sums"
_HALF = 2**32  # a sum is split into a high and a low half, so that adding is exact and int64 cannot overflow


def preprocessing_fn(settings: Settings) -> Callable[[dict[str, tf.Tensor]], dict[str, Any]]:
    @tf.autograph.experimental.do_not_convert
    def preprocess(inputs: dict[str, tf.Tensor]) -> dict[str, Any]:
        halves = tft.sum(inputs[_SUMS], reduce_instance_dims=False)
        high, low = tf.unstack(tf.cast(halves, tf.float64))
        train, others, rows, whites, all_inlets = tf.split(high * _HALF + low, _lengths(settings.channels))
        mean, std = _normalization(train, others, settings)
        inlets, white = _planned_inlets(all_inlets, rows), tf.round(whites / rows)[0]  # every row has the same
        path = _pixel_path(settings)  # traced at the first chance, while a local run still writes shards
        if tf.get_static_value(halves) is None:  # it is a constant once the analysis has run
            path = _no_pixels

        def one(data: tf.Tensor) -> Any:
            return path(data, inlets, mean, std, white)

        # An output cannot have unknown dense dimensions, so pixels are flat and ragged, with their shape beside them.
        flat = tf.RaggedTensorSpec([None], tf.float32, ragged_rank=0)
        signature = (flat, tf.TensorSpec([3], tf.int64), tf.TensorSpec([], tf.int64))
        image, shape, bucket = tf.map_fn(
            one, inputs[ENCODED.name], fn_output_signature=signature, parallel_iterations=1
        )
        each = tf.ones([tf.maximum(tf.size(bucket), 1), settings.channels])  # a row even for no image: see `constants`
        return {"image": image, "shape": shape, "bucket": bucket, "mean": each * mean, "std": each * std}

    return preprocess


@functools.lru_cache(maxsize=4)
def _pixel_path(settings: Settings) -> Any:
    """A function of its own, traced once. TF Transform traces the `preprocessing_fn` four times."""
    unlimited = dataclasses.replace(settings, max_megapixels=MAX_MEGAPIXELS)  # a later build may raise the limit

    def one(
        data: tf.Tensor, inlets: tf.Tensor, mean: tf.Tensor, std: tf.Tensor, white: tf.Tensor
    ) -> tuple[tf.Tensor, ...]:
        file = pixels.read_header(graph_repair.repair(data, unlimited, white).data)
        geometry, bucket = pixels.choose_geometry(file, pixels.Inlets(inlets, scales_to_bucket(settings)), settings)
        decoded = pixels.decode(file, geometry)
        upright = pixels.orient(decoded, geometry)
        fitted = pixels.fit(upright, geometry, settings)
        normalized = pixels.normalize_rows(pixels.as_rows(fitted), mean, std)
        return tf.reshape(normalized, [-1]), tf.shape(fitted, tf.int64), bucket

    data, inlets = tf.TensorSpec([], tf.string), tf.TensorSpec([None, 3], tf.int32)
    moment, white = tf.TensorSpec([settings.channels], tf.float32), tf.TensorSpec([], tf.float64)
    with tf.init_scope():
        return tf.function(one, autograph=False).get_concrete_function(data, inlets, moment, moment, white)


def _no_pixels(data: tf.Tensor, *_: tf.Tensor) -> tuple[tf.Tensor, ...]:
    """Has the path's output types, and fails if it is run.

    It takes the path's place in the graph that TF Transform saves and loads only to feed its analyzer, which reads no
    output. That spares a second, and lets the path assert: TF Transform would run a stateful op even there.
    """
    never = tf.strings.to_number("The graph was traced before its analysis: " + data, tf.int64)
    return tf.zeros([never]), tf.fill([3], never), never


def _lengths(channels: int) -> list[int]:
    """Of a row's parts: the sums of train and of the other splits, a 1, the white of deep images, and the inlets."""
    return [1 + 2 * channels, 1 + 2 * channels, 1, 1, 3 * MAX_BUCKETS]


def _normalization(train: tf.Tensor, others: tf.Tensor, settings: Settings) -> tuple[tf.Tensor, tf.Tensor]:
    """The mean and deviation of train or, in a dataset that has none, of all images. --normalize may fix others."""
    if fixed := fixed_moments(settings):
        return tf.constant(fixed.mean, tf.float32), tf.constant(fixed.std, tf.float32)
    mean, std = moments(tf, tf.where(train[0] > 0, train, others))
    return tf.cast(mean, tf.float32), tf.cast(divisors(tf, std), tf.float32)


def _planned_inlets(summed: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    """The buckets are not known until the job runs, and only an analyzer can bring a value in then."""
    inlets = tf.reshape(tf.cast(tf.round(summed / rows), tf.int32), [MAX_BUCKETS, 3])
    return inlets[: tf.math.count_nonzero(inlets[:, 0], dtype=tf.int32)]  # those that are not used are 0 x 0


def constants(exported: str) -> Moments:
    """The mean and deviation that the graph in this folder applies, which the manifest repeats for the readers."""
    outputs = tft.TFTransformOutput(exported).transform_raw_features({ENCODED.name: tf.constant([], tf.string)})
    return Moments(outputs["mean"][0].numpy().tolist(), outputs["std"][0].numpy().tolist())


def input_spec(settings: Settings) -> dict[str, tf.io.FixedLenFeature]:
    sums = tf.io.FixedLenFeature([2, sum(_lengths(settings.channels))], tf.int64)
    return {ENCODED.name: tf.io.FixedLenFeature([], tf.string), _SUMS: sums}


def analyzer_row(sums: PixelSums, dataset: DatasetPlan, channels: int, schema: pa.Schema) -> pa.RecordBatch:
    inlets, white = dataset.buckets.inlets, dataset.reading.decided.white or FULL_WHITE
    all_inlets = np.pad(inlets, [(0, MAX_BUCKETS - len(inlets)), (0, 0)]).ravel().tolist()
    exact = [*sums.vector(True, channels), *sums.vector(False, channels), 1, white, *all_inlets]
    halves = [total // _HALF for total in exact] + [total % _HALF for total in exact]
    return pa.RecordBatch.from_pylist([{ENCODED.name: [b""], _SUMS: halves}], schema)
