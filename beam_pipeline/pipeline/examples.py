"""An encoded image as a `tf.train.Example`."""

import tensorflow as tf

from beam_pipeline.format import records
from beam_pipeline.imaging.encoder import Encoded
from beam_pipeline.text import stored_name


def serialized(image: Encoded, label: int, channels: int) -> bytes:
    row, example = image.row, tf.train.Example()
    features = example.features.feature
    for name, number in (
        (records.HEIGHT, row.stored_height),
        (records.WIDTH, row.stored_width),
        (records.CHANNELS, channels),
        (records.LABEL, label),
        (records.SOURCE_HEIGHT, row.height),
        (records.SOURCE_WIDTH, row.width),
    ):
        features[name].int64_list.value.append(number)
    for name, value in (
        (records.ENCODED, image.data),
        (records.FORMAT, image.format.encode()),
        (records.LABEL_TEXT, (row.label or "").encode()),
        (records.FILENAME, stored_name(row.path).encode()),
    ):
        features[name].bytes_list.value.append(value)
    return bytes(example.SerializeToString(deterministic=True))
