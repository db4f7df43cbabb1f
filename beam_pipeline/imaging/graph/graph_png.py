"""A transparent or 16-bit PNG as 8-bit RGB, in TensorFlow ops. The arithmetic is that of depth.py and repair.py."""

import functools

import numpy as np
import tensorflow as tf

from beam_pipeline.format.decisions import FULL_WHITE
from beam_pipeline.imaging import envelope
from beam_pipeline.imaging.geometry import coarsening
from beam_pipeline.imaging.graph.graph_bytes import Bytes, bare_bytes
from beam_pipeline.options.settings import Settings

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_DEPTH_AT = 24  # the colour type follows
_GREY, _PALETTE, _FIRST_WITH_ALPHA = 0, 3, 4  # colour types


def is_deep_or_has_alpha(file: Bytes) -> tf.Tensor:
    depth, colour_type = _depth_and_type(file.data)
    return (depth > 8) | (colour_type >= _FIRST_WITH_ALPHA)


def is_valid_key(file: Bytes, key: Bytes, colours: tf.Tensor) -> tf.Tensor:
    """Whether libpng and Pillow read a tRNS chunk alike. `colours` counts the palette that comes before it."""
    depth, colour_type = _depth_and_type(file.data)
    levels = key.number(tf.constant([0, 2, 4], tf.int64), 2)
    is_colour = tf.equal(key.size, 2 + 2 * colour_type) & (tf.reduce_max(levels) < 2**depth)
    is_list = key.size <= tf.minimum(colours, 2**depth)
    return (colour_type >= _FIRST_WITH_ALPHA) | tf.where(tf.equal(colour_type, _PALETTE), is_list, is_colour)


def flattened(data: tf.Tensor, settings: Settings, white: tf.Tensor) -> tf.Tensor:
    """The pixels on white, in the envelope of a repaired image. libpng turns a transparent colour into alpha."""
    depth, colour_type = _depth_and_type(data)
    deep = functools.partial(_from_16_bits, data, colour_type, settings, white)
    rgba = tf.cond(depth > 8, deep, lambda: tf.io.decode_png(data, 4))
    darkness, alpha = tf.cast(255 - rgba[..., :3], tf.uint16), tf.cast(rgba[..., 3:], tf.uint16)
    image = rgba[..., :3] if settings.alpha == "drop" else 255 - tf.cast((darkness * alpha + 127) // 255, tf.uint8)
    size = tf.shape(image)[:2]
    factor = coarsening(tf, tf.reduce_min(size), settings)
    image = tf.cond(factor > 1, lambda: _averaged(image, factor), lambda: image)
    numbers = tf.strings.as_string(tf.concat([size, tf.gather(tf.shape(image), [1, 0])], 0), width=envelope.RAW_DIGITS)
    header = tf.strings.reduce_join(tf.constant(envelope.RAW_BEFORE_NUMBERS) + numbers)
    return tf.strings.join([header, envelope.RAW_END, bare_bytes(image)])


def _depth_and_type(data: tf.Tensor) -> list[tf.Tensor]:
    head = tf.io.decode_raw(data, tf.uint8, fixed_length=_DEPTH_AT + 2)
    return list(tf.unstack(tf.cast(head[_DEPTH_AT:], tf.int64), 2))


def _from_16_bits(data: tf.Tensor, colour_type: tf.Tensor, settings: Settings, white: tf.Tensor) -> tf.Tensor:
    deep = tf.io.decode_png(data, 4, tf.uint16)
    top = tf.cast(deep // 256, tf.uint8)

    def scaled() -> tf.Tensor:
        low, high = settings.value_range or (0, white)
        scale = tf.cast(255 / tf.convert_to_tensor(high - low, tf.float64), tf.float32)
        levels = (tf.cast(deep[..., :3], tf.float32) - np.float32(low)) * scale
        return tf.concat([tf.cast(tf.math.rint(tf.clip_by_value(levels, 0, 255)), tf.uint8), top[..., 3:]], 2)

    if settings.value_range:
        return scaled()
    return tf.cond(tf.equal(colour_type, _GREY) | tf.not_equal(white, FULL_WHITE), scaled, lambda: top)


def _averaged(image: tf.Tensor, factor: tf.Tensor) -> tf.Tensor:
    """As Pillow's `reduce`: the mean of each square, cut off at the edges, with its fixed-point division."""
    rows, columns = (tf.range(tf.shape(image)[axis]) // factor for axis in (0, 1))
    sums = tf.transpose(tf.math.segment_sum(tf.cast(image, tf.int32), rows), [1, 0, 2])
    sums = tf.cast(tf.transpose(tf.math.segment_sum(sums, columns), [1, 0, 2]), tf.int64)
    counts = tf.cast(tf.math.bincount(rows)[:, None, None] * tf.math.bincount(columns)[:, None], tf.int64)
    inverse = tf.cast(2.0**24 / tf.cast(counts, tf.float32), tf.int64)
    return tf.cast((sums + counts // 2) * inverse // 2**24, tf.uint8)
