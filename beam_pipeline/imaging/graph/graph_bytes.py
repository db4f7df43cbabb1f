"""Reading the structure of a file inside a TensorFlow graph, where it is one string tensor."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

MOST_LINKS = 10_000  # real headers have a few dozen parts


class Bytes:
    """A scalar string. Places are int64 tensors of any shape, and whatever lies past the end reads as 0."""

    def __init__(self, data: tf.Tensor) -> None:
        self.data = data
        self.values = tf.io.decode_raw(data + b"\0", tf.uint8)
        self.size = tf.size(self.values, tf.int64) - 1

    def number(self, at: Any, width: int, little_endian: tf.Tensor | None = None) -> tf.Tensor:
        """The unsigned number of `width` bytes at each place."""
        places = tf.minimum(tf.expand_dims(at, -1) + tf.constant([*range(width)], tf.int64), self.size)
        weights = tf.constant([256**power for power in reversed(range(width))], tf.int64)
        if little_endian is not None:
            weights = tf.where(little_endian, tf.reverse(weights, [0]), weights)
        return tf.reduce_sum(tf.cast(tf.gather(self.values, places), tf.int64) * weights, -1)

    def fields(self, at: Any, offsets: list[int], width: int, little_endian: tf.Tensor | None = None) -> tf.Tensor:
        """The numbers at these offsets from each place, along a new last axis."""
        return self.number(tf.expand_dims(at, -1) + tf.constant(offsets, tf.int64), width, little_endian)

    def text(self, at: Any, length: Any) -> tf.Tensor:
        at = tf.minimum(tf.convert_to_tensor(at, tf.int64), self.size)
        return tf.strings.substr(self.data, at, tf.maximum(tf.zeros_like(at) + length, 0))

    def has(self, at: Any, expected: bytes) -> tf.Tensor:
        return tf.equal(self.text(at, len(expected)), expected)

    def chain(self, first: int, step: Callable[[tf.Tensor], tuple[tf.Tensor, tf.Tensor]]) -> tf.Tensor:
        """The places of parts that follow one another. `step` gives the next place, and whether this one is the last.

        It also ends with the data, and after MOST_LINKS places.
        """

        def advance(places: tf.Tensor, place: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, ...]:
            following, is_last = step(place)
            return tf.concat([places, [place]], 0), following, ~is_last & (following < self.size)

        start = tf.zeros([0], tf.int64), tf.constant(first, tf.int64), tf.constant(True)
        shapes = tf.TensorShape([None]), tf.TensorShape([]), tf.TensorShape([])
        return tf.while_loop(lambda *state: state[2], advance, start, shapes, maximum_iterations=MOST_LINKS)[0]


def is_among(value: tf.Tensor, choices: Any) -> tf.Tensor:
    return tf.reduce_any(tf.equal(tf.expand_dims(value, -1), tf.constant(choices, value.dtype)), -1)


def from_first(marks: tf.Tensor) -> tf.Tensor:
    """True from the first true value of a vector on."""
    return tf.cumsum(tf.cast(marks, tf.int32)) > 0


def bare_bytes(image: tf.Tensor) -> tf.Tensor:
    """The values of a uint8 tensor as a string. A serialized tensor ends with them; no op gives them more directly."""
    size = tf.size(image)
    return tf.strings.substr(tf.io.serialize_tensor(image), -size, size)
