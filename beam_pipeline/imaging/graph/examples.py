"""Records as `tf.train.Example`."""

import tensorflow as tf

from beam_pipeline.format import records
from beam_pipeline.format.samples import Sample
from beam_pipeline.targets.features import Features
from beam_pipeline.text import stored_name


def image_features(sample: Sample, data: bytes, format_name: str, channels: int) -> Features:
    return {
        records.ENCODED: data,
        records.FORMAT: format_name.encode(),
        records.HEIGHT: sample.geometry.size[0],
        records.WIDTH: sample.geometry.size[1],
        records.CHANNELS: channels,
        records.FILENAME: stored_name(sample.path).encode(),
        records.SOURCE_HEIGHT: sample.size[0],
        records.SOURCE_WIDTH: sample.size[1],
    }


def to_record(features: Features, old_record: bytes | None = None) -> bytes:
    """A framed record. With `old_record`, it keeps the features of that one which are not given."""
    example = tf.train.Example.FromString(records.payload(old_record)) if old_record else tf.train.Example()
    stored = example.features.feature
    for feature, value in features.items():
        if value != []:
            values = getattr(stored[feature.name], records.LISTS[feature.kind]).value
            values[:] = value if isinstance(value, list) else [value]
        elif old_record and feature.name in stored:
            del stored[feature.name]
    return records.frame(example.SerializeToString(deterministic=True))
