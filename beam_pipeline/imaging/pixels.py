"""The one pixel path, as TensorFlow ops: decode, fit, orient and normalize.

Shard writers, the exported TF Transform graph and `preprocess` all run these functions.
"""

from collections.abc import Callable
from functools import partial

import tensorflow as tf

from beam_pipeline.imaging import envelope, geometry
from beam_pipeline.settings import Settings

# TensorFlow's default method is 0.7 levels too dark. This one equals Pillow.
DCT_METHOD = "INTEGER_ACCURATE"
_RATIOS = (1, 2, 4, 8)
# Scaled JPEG decoding stops at twice the target's sides. Going all the way costs 5 dB.
_HEADROOM = 2.0
_LUMA = [[19595.0], [38470.0], [7471.0]]  # ITU-R 601 in 65536ths, as Pillow has it


def place_and_render(data: tf.Tensor, buckets: tf.Tensor, settings: Settings) -> tuple[tf.Tensor, tf.Tensor]:
    """`render` for an image that no plan has seen. Also returns the position of its bucket."""
    rank = tf.cast(tf.math.invert_permutation(tf.argsort(tf.reduce_prod(buckets, 1), stable=True)), tf.float64)
    chosen = []

    def target_for(size: tf.Tensor) -> tf.Tensor:
        sides = tf.cast(tf.reshape(size, [2, 1, 1]), tf.float64)
        found = geometry.candidates(tf, sides[0], sides[1], tf.cast(buckets, tf.float64), rank, settings)
        chosen.append(best := tf.argmin(found.cost[0]))
        return tf.cast(tf.gather(tf.concat([found.height, found.width], 0), best, axis=1), tf.int32)

    return render(data, target_for, settings), chosen[0]


def render(data: tf.Tensor, target_for: Callable[[tf.Tensor], tf.Tensor], settings: Settings) -> tf.Tensor:
    """From JPEG, PNG or repaired bytes to upright uint8 [h, w, C], at the size that `target_for` gives for its own."""
    first = _first_byte(data)
    orientation = tf.where(first <= 8, first, 1)
    data, first = tf.cond(first <= 8, lambda: _without_first_byte(data), lambda: (data, first))
    is_jpeg, sideways = tf.equal(first, 0xFF), orientation > 4

    # A JPEG is decoded once its target is known, and only as finely as that needs.
    image, size = tf.cond(
        is_jpeg,
        lambda: (tf.zeros([0, 0, 3], tf.uint8), tf.image.extract_jpeg_shape(data)[:2]),
        lambda: _decode_lossless(data, first),
    )
    target = target_for(tf.where(sideways, size[::-1], size))
    target = tf.where(sideways, target[::-1], target)  # the small image is turned, not the large one
    reduction = tf.cast(size, tf.float32) / tf.cast(target, tf.float32)
    image = tf.cond(is_jpeg, lambda: _decode_jpeg(data, tf.reduce_min(reduction)), lambda: image)

    if settings.fit == "crop":
        image = _crop_centre(image, tf.reduce_min(reduction) / reduction)
    image = tf.cond(tf.reduce_all(tf.equal(tf.shape(image)[:2], target)), lambda: image, lambda: _resize(image, target))
    image = tf.cond(orientation > 1, lambda: _turn(image, orientation), lambda: image)
    return tf.ensure_shape(_grey(image) if settings.color == "gray" else image, [None, None, settings.channels])


def normalize_rows(rows: tf.Tensor, mean: tf.Tensor, std: tf.Tensor) -> tf.Tensor:
    """Normalizes [..., width x C]. Broadcasting over a last axis of 3 is five times slower."""
    repeats = [tf.shape(rows)[-1] // tf.size(mean)]
    return (tf.cast(rows, tf.float32) - tf.tile(mean, repeats)) * tf.tile(1 / std, repeats)


def restore_rows(rows: tf.Tensor, mean: tf.Tensor, std: tf.Tensor) -> tf.Tensor:
    """The uint8 pixels that were normalized. Even float16 is precise enough to give them back exactly."""
    repeats = [tf.shape(rows)[-1] // tf.size(mean)]
    return tf.cast(tf.cast(rows, tf.float32) * tf.tile(std, repeats) + tf.tile(mean + 0.5, repeats), tf.uint8)


def as_rows(image: tf.Tensor) -> tf.Tensor:
    return tf.reshape(image, [tf.shape(image)[0], -1])


def channel_sums(image: tf.Tensor) -> tf.Tensor:
    """Exact int64 sums of each channel, then of its squares. A column's sum fits int32 at any allowed height."""
    rows = tf.cast(as_rows(image), tf.int32)
    columns = tf.cast(tf.stack([tf.reduce_sum(rows, 0), tf.reduce_sum(rows * rows, 0)]), tf.int64)
    return tf.reshape(tf.reduce_sum(tf.reshape(columns, [2, -1, image.shape[2]]), 1), [-1])


def _first_byte(data: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.io.decode_raw(data, tf.uint8, fixed_length=1)[0], tf.int32)


def _without_first_byte(data: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    rest = tf.strings.substr(data, 1, -1)
    return rest, _first_byte(rest)


def _decode_lossless(data: tf.Tensor, first: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The pixels, and the source's size."""

    def raw() -> tuple[tf.Tensor, tf.Tensor]:
        digits = tf.strings.substr(data, envelope.RAW_SIDES_AT, [envelope.RAW_DIGITS] * 4)
        sides = tf.strings.to_number(digits, tf.int32)
        flat = tf.io.decode_raw(data, tf.uint8)[envelope.RAW_HEADER_BYTES :]
        return tf.reshape(flat, [sides[2], sides[3], 3]), sides[:2]

    def png() -> tuple[tf.Tensor, tf.Tensor]:
        # The op would also take a GIF or a BMP, and might misread it. An Assert would make the graph stateful.
        image = tf.io.decode_png(tf.where(tf.equal(first, 0x89), data, "neither JPEG nor PNG"), channels=3)
        return image, tf.shape(image)[:2]

    image, size = tf.cond(tf.equal(first, ord("P")), raw, png)
    return image, size


def _decode_jpeg(data: tf.Tensor, reduction: tf.Tensor) -> tf.Tensor:
    steps = tf.reduce_sum(tf.cast(reduction >= [_HEADROOM * ratio for ratio in _RATIOS[1:]], tf.int32))
    decode = partial(tf.io.decode_jpeg, data, channels=3, dct_method=DCT_METHOD)
    return tf.switch_case(steps, [partial(decode, ratio=ratio) for ratio in _RATIOS])


def _crop_centre(image: tf.Tensor, shares: tf.Tensor) -> tf.Tensor:
    """Crops before scaling: a thin strip scaled to cover its bucket would not fit in memory."""
    size = tf.shape(image)[:2]
    window = tf.maximum(tf.cast(tf.round(tf.cast(size, tf.float32) * shares), tf.int32), 1)
    return tf.slice(image, tf.concat([(size - window) // 2, [0]], 0), tf.concat([window, [3]], 0))


def _resize(image: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
    """Area averaging shrinks well and enlarges badly, so sides that grow are bicubic."""
    shrunk_size = tf.minimum(tf.shape(image)[:2], target)
    shrunk = tf.raw_ops.ResizeArea(images=image[None], size=shrunk_size)

    def enlarged() -> tf.Tensor:
        grown = tf.raw_ops.ResizeBicubic(images=shrunk, size=target, half_pixel_centers=True)
        return tf.clip_by_value(grown, 0.0, 255.0)

    resized = tf.cond(tf.reduce_any(shrunk_size < target), enlarged, lambda: shrunk)
    return tf.squeeze(tf.cast(resized + 0.5, tf.uint8), 0)


def _turn(image: tf.Tensor, orientation: tf.Tensor) -> tf.Tensor:
    image = tf.cond(orientation > 4, lambda: tf.transpose(image, [1, 0, 2]), lambda: image)
    # After any transposition: 2 and 6 are mirrored, 3 and 7 upside down and mirrored, 4 and 8 upside down.
    flips = tf.gather([[False, False], [False, True], [True, True], [True, False]], (orientation - 1) % 4)
    return tf.reverse(image, tf.where(flips)[:, 0])


def _grey(image: tf.Tensor) -> tf.Tensor:
    weighted = tf.matmul(tf.cast(tf.reshape(image, [-1, 3]), tf.float32), _LUMA)  # below 2**24, so exact
    return tf.reshape(tf.cast((weighted + 32768) / 65536, tf.uint8), tf.concat([tf.shape(image)[:2], [1]], 0))
