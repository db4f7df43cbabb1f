"""From a batch of records to its columns, with the images and masks still encoded."""

import math
from typing import Any

import tensorflow as tf

from beam_pipeline.format import upgrade
from beam_pipeline.format.records import ENCODED, FILENAME, HEIGHT, SOURCE_HEIGHT, SOURCE_WIDTH, WIDTH
from beam_pipeline.options.settings import Settings
from beam_pipeline.reader.keys import SOURCE_SIZE, WINDOW, BatchKeys
from beam_pipeline.targets.batch_keys import BatchKey, MultiHot, ObjectRasters, PerObject, Raster, Scalar, Vector

_SIZES = {"size": (HEIGHT, WIDTH), SOURCE_SIZE: (SOURCE_HEIGHT, SOURCE_WIDTH)}
_IN_EVERY_RECORD = {
    it.name: tf.io.FixedLenFeature([], tf.as_dtype(it.kind))
    for it in (ENCODED, FILENAME, *_SIZES["size"], *_SIZES[SOURCE_SIZE])
}


def parse(records: tf.Tensor, keys: BatchKeys, settings: Settings) -> dict[str, Any]:
    """A key for each object is a pair: its padded rows as the record has them, and which of those to leave out."""
    wanted: list[BatchKey] = [*keys.fixed, *keys.spatial, WINDOW]
    features = _IN_EVERY_RECORD | {name: feature for key in wanted for name, feature in _features(key).items()}
    parsed = tf.io.parse_example(records, features)
    columns = {
        "data": parsed[ENCODED.name],
        **{key.name: _column(key, parsed) for key in wanted},
        **{key: tf.cast(tf.stack([parsed[it.name] for it in sides], 1), tf.int32) for key, sides in _SIZES.items()},
        "path": parsed[FILENAME.name],
    }
    source_size, size = (tf.cast(columns[key], tf.float32) for key in (SOURCE_SIZE, "size"))
    window, derived = columns[WINDOW.name], upgrade.source_window(tf, source_size, size, settings)
    return columns | {WINDOW.name: tf.where(tf.math.is_nan(window), derived, window)}


def _features(key: BatchKey) -> dict[str, Any]:
    match key:
        case Scalar(_, feature, missing):
            return {feature.name: tf.io.FixedLenFeature([], tf.as_dtype(feature.kind), missing)}
        case Vector(_, feature, length):
            return {feature.name: tf.io.FixedLenFeature([length], tf.float32, [math.nan] * length)}
        case MultiHot(_, feature):
            return {feature.name: tf.io.VarLenFeature(tf.int64)}
        case Raster(_, feature):
            return {feature.name: tf.io.FixedLenFeature([], tf.string, "")}
        case ObjectRasters(_, feature):  # its `left_out_if` is that of a PerObject key
            return {feature.name: tf.io.FixedLenSequenceFeature([], tf.string, True)}
        case PerObject(_, features, left_out_if):
            lists = {it.name: tf.io.FixedLenSequenceFeature([], tf.as_dtype(it.kind), True) for it in features}
            return lists | {
                left_out_if.name: tf.io.FixedLenSequenceFeature([], tf.int64, True, 1)
            }  # 1 leaves out padding


def _column(key: BatchKey, parsed: dict[str, Any]) -> Any:
    if isinstance(key, ObjectRasters):
        return parsed[key.feature.name], parsed[key.left_out_if.name] > 0
    if isinstance(key, PerObject):
        lists = [parsed[feature.name] for feature in key.features]
        return tf.stack(lists, 2) if key.row_shape else lists[0], parsed[key.left_out_if.name] > 0
    return _multi_hot(parsed[key.feature.name], key.length) if isinstance(key, MultiHot) else parsed[key.feature.name]


def _multi_hot(ids: tf.SparseTensor, count: int) -> tf.Tensor:
    places = tf.stack([ids.indices[:, 0], ids.values], 1)
    ones = tf.SparseTensor(places, tf.ones_like(ids.values, tf.float32), tf.stack([ids.dense_shape[0], count]))
    return tf.ensure_shape(tf.sparse.to_dense(ones, validate_indices=False), [None, count])
