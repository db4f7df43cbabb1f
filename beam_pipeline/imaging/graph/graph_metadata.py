"""What an EXIF block and an ICC profile say, in TensorFlow ops. A build asks Pillow the same questions."""

import numpy as np
import tensorflow as tf

from beam_pipeline.imaging.graph.graph_bytes import Bytes, from_first, is_among

UNCLEAR = 0  # in place of an orientation
_EXIF = b"Exif\0\0"
_ORIENTATION_TAG = 0x0112
_TIFF_STARTS = [b"MM\0*", b"II*\0", b"MM*\0", b"II\0*", b"MM\0+"]  # the last three are wrong, but Pillow reads them
_TYPE_BYTES = [0, 1, 1, 2, 4, 8, 1, 1, 2, 4, 8, 4, 8, 4, 0, 0, 8, 0]  # by TIFF's number for the type of a value
_SHORTS, _LONGS = [3, 8], [4, 9]

_SRGB_PRIMARIES = [[0.43605, 0.22249, 0.01392], [0.38513, 0.71689, 0.09707], [0.14306, 0.06061, 0.71402]]  # XYZ, D50
_SRGB_PARAMETERS = [2.4, 1 / 1.055, 0.055 / 1.055, 1 / 12.92, 0.04045]
_LEVELS = np.arange(1, 5) / 5
_MOST_LEAK = 9e-4  # of light from one channel into another: where that one is dark, the 3 levels that a build allows


def orientation(block: tf.Tensor) -> tf.Tensor:
    """1 to 8, from an EXIF block that may be empty. UNCLEAR where damage makes decoders disagree."""
    tiff = Bytes(
        tf.where(tf.equal(tf.strings.substr(block, 0, 6), _EXIF), tf.strings.substr(block + _EXIF, 6, -1), block)
    )
    little = tiff.has(0, b"II")
    start = tiff.number(tf.constant(4, tf.int64), 4, little)
    count = tf.minimum(tiff.number(start, 2, little), (tiff.size - start - 2) // 12)
    entries = start + 2 + 12 * tf.range(tf.where(is_among(tiff.text(0, 4), _TIFF_STARTS), tf.maximum(count, 0), 0))
    tag, kind, short = tf.unstack(tiff.fields(entries, [0, 2, 8], 2, little), axis=1)
    values, long = tf.unstack(tiff.fields(entries, [4, 8], 4, little), axis=1)

    is_orientation = tf.equal(tag, _ORIENTATION_TAG)
    is_first = is_orientation & tf.equal(tf.cumsum(tf.cast(is_orientation, tf.int32)), 1)
    value = tf.where(is_among(kind, _SHORTS), short, long)
    turns = (value >= 2) & (value <= 8)
    length = values * tf.gather(tf.constant(_TYPE_BYTES, tf.int64), tf.minimum(kind, len(_TYPE_BYTES) - 1))
    follows_damage = from_first((length > 4) & (long + length > tiff.size))
    is_odd = ~is_among(kind, _SHORTS + _LONGS) | tf.not_equal(values, 1) | (turns & follows_damage)
    found = tf.where(~is_odd, tf.where(turns, value, 1), UNCLEAR)
    return tf.reduce_prod(tf.where(is_first, found, 1))


def is_srgb(data: tf.Tensor) -> tf.Tensor:
    """Whether a profile has the primaries and curves of sRGB. Never true of one that a build would convert."""
    profile = Bytes(data)
    entries = 132 + 12 * tf.range(tf.minimum(profile.number(tf.constant(128, tf.int64), 4), 100))
    names, places = profile.text(entries, 4), profile.number(entries + 4, 4)

    def places_of(*tags: bytes) -> tf.Tensor:
        """A column, with 0 for a missing tag."""
        return tf.reduce_sum(tf.where(tf.equal(tf.constant(tags)[:, None], names), places, 0), 1, keepdims=True)

    def decimals(at: tf.Tensor, count: int) -> tf.Tensor:
        return tf.cast(profile.number(at + 4 * np.arange(count), 4), tf.float64) / 2**16

    mixing = decimals(places_of(b"rXYZ", b"gXYZ", b"bXYZ") + 8, 3) @ np.linalg.inv(_SRGB_PRIMARIES)
    has_primaries = tf.reduce_all(tf.reduce_sum(tf.abs(mixing - np.eye(3)), 0) < _MOST_LEAK)

    curves = places_of(b"rTRC", b"gTRC", b"bTRC")
    is_formula = profile.has(curves, b"para\0\0\0\0\0\3") & (tf.abs(decimals(curves + 12, 5) - _SRGB_PARAMETERS) < 1e-3)
    point = tf.cast(profile.number(curves + 8, 4) - 1, tf.float64) * _LEVELS
    below, above = (
        tf.cast(profile.number(curves + 12 + 2 * tf.cast(tf.maximum(point, 0), tf.int64) + gap, 2), tf.float64) / 65535
        for gap in (0, 2)
    )
    levels = 1.055 * (below + (above - below) * (point % 1)) ** (1 / 2.4) - 0.055
    is_table = profile.has(curves, b"curv") & (point > 1) & (tf.abs(levels - _LEVELS) < 0.5 / 255)
    has_curves = tf.reduce_all(tf.reduce_all(is_formula, 1) | tf.reduce_all(is_table, 1))
    # A look-up table takes the place of both.
    return has_primaries & has_curves & ~tf.reduce_any(is_among(names, [b"A2B0", b"D2B0"]))
