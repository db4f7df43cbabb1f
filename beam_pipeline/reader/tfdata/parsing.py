"""From a batch of records to its columns, with the images still encoded."""

import math

import tensorflow as tf

from beam_pipeline.format.manifest import Manifest
from beam_pipeline.format.records import ENCODED, FILENAME, HEIGHT, WIDTH
from beam_pipeline.format.targets import SOURCE_ID, SOURCE_WINDOW, Label, Objects, Segmentation, Tags, Text, Values
from beam_pipeline.reader.annotated import BOX_LABELS, BOXES, IMAGE_ID, SEGMENTATION, WINDOW

_IN_EVERY_RECORD = {
    feature.name: tf.io.FixedLenFeature([], tf.as_dtype(feature.kind))
    for feature in (ENCODED, FILENAME, HEIGHT, WIDTH, Label.ID)
}
_OF_BOXES = {
    feature.name: tf.io.FixedLenSequenceFeature([], tf.as_dtype(feature.kind), allow_missing=True)
    for feature in (*Objects.CORNERS, Objects.IDS, Objects.IS_CROWD)
}


def parse(records: tf.Tensor, manifest: Manifest) -> dict[str, tf.Tensor]:
    """Has `label`, and the other targets that the dataset has. Boxes are still shares, and masks encoded."""
    count, kinds = len(manifest.values), [*manifest.target_counts, *[IMAGE_ID, WINDOW] * manifest.settings.is_annotated]
    optional = {
        Tags.name: (Tags.IDS.name, tf.io.VarLenFeature(tf.int64)),
        Values.name: (Values.NUMBERS.name, tf.io.FixedLenFeature([count], tf.float32, [math.nan] * count)),
        Text.name: (Text.TEXT.name, tf.io.FixedLenFeature([], tf.string, "")),
        SEGMENTATION: (Segmentation.ENCODED.name, tf.io.FixedLenFeature([], tf.string, "")),
        IMAGE_ID: (SOURCE_ID.name, tf.io.FixedLenFeature([], tf.string, "")),
        WINDOW: (SOURCE_WINDOW.name, tf.io.FixedLenFeature([4], tf.float32, [math.nan] * 4)),
    }
    chosen = {kind: optional[kind] for kind in kinds if kind != BOXES}
    features = _IN_EVERY_RECORD | dict(chosen.values()) | (_OF_BOXES if BOXES in kinds else {})
    parsed = tf.io.parse_example(records, features)
    columns = {
        "data": parsed[ENCODED.name],
        Label.name: parsed[Label.ID.name],
        **{kind: parsed[name] for kind, (name, _) in chosen.items()},
        "size": tf.cast(tf.stack([parsed[HEIGHT.name], parsed[WIDTH.name]], 1), tf.int32),
        "path": parsed[FILENAME.name],
    }
    if Tags.name in kinds:
        columns[Tags.name] = _multi_hot(columns[Tags.name], len(manifest.tags))
    if BOXES in kinds:
        columns[BOXES] = tf.stack([parsed[side.name] for side in Objects.CORNERS], 2)
        ids = parsed[Objects.IDS.name] - Objects.FIRST_ID  # so that padding, which is 0, becomes NONE
        columns[BOX_LABELS] = tf.where(parsed[Objects.IS_CROWD.name] > 0, tf.constant(Objects.NONE, tf.int64), ids)
    return columns


def _multi_hot(ids: tf.SparseTensor, count: int) -> tf.Tensor:
    places = tf.stack([ids.indices[:, 0], ids.values], 1)
    ones = tf.SparseTensor(places, tf.ones_like(ids.values, tf.float32), tf.stack([ids.dense_shape[0], count]))
    return tf.ensure_shape(tf.sparse.to_dense(ones, validate_indices=False), [None, count])
