"""From a batch of records to its columns, with the images still encoded."""

import math

import tensorflow as tf

from beam_pipeline.format.manifest import Manifest
from beam_pipeline.format.records import ENCODED, FILENAME, HEIGHT, WIDTH
from beam_pipeline.format.targets import Label, Tags, Text, Values

_IN_EVERY_RECORD = {
    feature.name: tf.io.FixedLenFeature([], tf.as_dtype(feature.kind))
    for feature in (ENCODED, FILENAME, HEIGHT, WIDTH, Label.ID)
}


def parse(records: tf.Tensor, manifest: Manifest) -> dict[str, tf.Tensor]:
    """Has `label`, and the other targets that the dataset has."""
    count, kinds = len(manifest.values), manifest.target_counts
    optional = {
        Tags.name: (Tags.IDS.name, tf.io.VarLenFeature(tf.int64)),
        Values.name: (Values.NUMBERS.name, tf.io.FixedLenFeature([count], tf.float32, [math.nan] * count)),
        Text.name: (Text.TEXT.name, tf.io.FixedLenFeature([], tf.string, "")),
    }
    parsed = tf.io.parse_example(records, _IN_EVERY_RECORD | dict(optional[kind] for kind in kinds))
    columns = {
        "data": parsed[ENCODED.name],
        Label.name: parsed[Label.ID.name],
        **{kind: parsed[optional[kind][0]] for kind in kinds},
        "size": tf.cast(tf.stack([parsed[HEIGHT.name], parsed[WIDTH.name]], 1), tf.int32),
        "path": parsed[FILENAME.name],
    }
    if Tags.name in kinds:
        columns[Tags.name] = _multi_hot(columns[Tags.name], len(manifest.tags))
    return columns


def _multi_hot(ids: tf.SparseTensor, count: int) -> tf.Tensor:
    places = tf.stack([ids.indices[:, 0], ids.values], 1)
    ones = tf.SparseTensor(places, tf.ones_like(ids.values, tf.float32), tf.stack([ids.dense_shape[0], count]))
    return tf.ensure_shape(tf.sparse.to_dense(ones, validate_indices=False), [None, count])
