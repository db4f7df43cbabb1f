"""The features of the `tf.train.Example` that holds an image. Those of its targets are in targets.py."""

from typing import Literal, NamedTuple


class Feature(NamedTuple):
    name: str
    kind: Literal["string", "int64"]  # TensorFlow's name for the type


Features = dict[Feature, bytes | int]

ENCODED = Feature("image/encoded", "string")
FORMAT = Feature("image/format", "string")
HEIGHT = Feature("image/height", "int64")
WIDTH = Feature("image/width", "int64")
CHANNELS = Feature("image/channels", "int64")
FILENAME = Feature("image/filename", "string")
SOURCE_HEIGHT = Feature("image/source_height", "int64")
SOURCE_WIDTH = Feature("image/source_width", "int64")
