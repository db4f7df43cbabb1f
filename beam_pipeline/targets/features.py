"""The features of a record, by name and type."""

from typing import Literal, NamedTuple


class Feature(NamedTuple):
    name: str
    kind: Literal["string", "int64", "float32"]  # TensorFlow's name for the type


Features = dict[Feature, bytes | int | list[bytes] | list[int] | list[float]]
