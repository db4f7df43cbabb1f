"""Records as `tf.train.Example`."""

from typing import Any

import tensorflow as tf

from beam_pipeline.format import records
from beam_pipeline.format.features import Feature, Features


def to_record(features: Features, old_record: bytes | None = None) -> bytes:
    """A framed record. With `old_record`, it keeps the features of that one which are not given."""
    example = tf.train.Example.FromString(records.payload(old_record)) if old_record else tf.train.Example()
    stored = example.features.feature
    for feature, value in features.items():
        _values(stored, feature)[:] = [value]
    return records.frame(example.SerializeToString(deterministic=True))


def read(record: bytes, *features: Feature) -> list[Any]:
    stored = tf.train.Example.FromString(records.payload(record)).features.feature
    return [_values(stored, feature)[0] for feature in features]


def _values(stored: Any, feature: Feature) -> Any:
    return (stored[feature.name].int64_list if feature.kind == "int64" else stored[feature.name].bytes_list).value
