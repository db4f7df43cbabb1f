"""The one pixel path, as TensorFlow ops: decode, orient, fit and normalize.

Shard writers, the exported TF Transform graph and `preprocess` all run these. A `Geometry` here holds tensors.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import tensorflow as tf

from beam_pipeline.format.buckets import Buckets
from beam_pipeline.format.samples import Geometry
from beam_pipeline.imaging import envelope
from beam_pipeline.imaging.geometry import JPEG_RATIOS, candidates, crop_window, jpeg_halvings, kept_shares
from beam_pipeline.options.settings import Settings

# TensorFlow's default method is 0.7 levels too dark. This one equals Pillow.
DCT_METHOD = "INTEGER_ACCURATE"
_LUMA = [[19595.0], [38470.0], [7471.0]]  # ITU-R 601 in 65536ths, as Pillow has it
_Branch = Callable[[], tf.Tensor]


class ImageFile(NamedTuple):
    """A JPEG, a PNG or repaired pixels, of which only the header has been read."""

    data: tf.Tensor
    first_byte: tf.Tensor  # tells the three apart
    orientation: tf.Tensor
    upright_size: tf.Tensor


class Upright(NamedTuple):
    """A view of decoded pixels, as numpy's transpose is one. They move only once `fit` has made them few."""

    decoded: tf.Tensor
    orientation: tf.Tensor


class Inlets(NamedTuple):
    """A dataset's `Buckets`, in a graph."""

    rows: tf.Tensor  # int32 [inlets, 3]
    scales_to_bucket: bool

    @classmethod
    def of(cls, buckets: Buckets) -> "Inlets":
        return cls(tf.constant(buckets.inlets), buckets.scales_to_bucket)


def read_header(data: tf.Tensor) -> ImageFile:
    first = _first_bytes(data, 1)[0]
    orientation = tf.where(first <= 8, first, 1)
    data = tf.cond(first <= 8, lambda: tf.strings.substr(data, 1, -1), lambda: data)
    head = _first_bytes(data, 24)
    size = _by_format(
        head[0],
        jpeg=lambda: tf.image.extract_jpeg_shape(data)[:2],
        png=lambda: tf.reduce_sum(tf.stack([head[20:], head[16:20]]) * [1 << 24, 1 << 16, 1 << 8, 1], 1),
        raw=lambda: _raw_sides(data)[:2],
    )
    return ImageFile(data, head[0], orientation, _swapped_if_sideways(size, orientation))


def choose_geometry(file: ImageFile, inlets: Inlets, settings: Settings) -> tuple[Geometry, tf.Tensor]:
    """What the planner would choose for this image, and the position of its bucket."""
    shapes = inlets.rows[:, :2]
    rank = tf.cast(tf.math.invert_permutation(tf.argsort(tf.reduce_prod(shapes, 1), stable=True)), tf.float64)
    sides = tf.cast(tf.reshape(file.upright_size, [2, 1, 1]), tf.float64)
    found = candidates(tf, sides[0], sides[1], tf.cast(shapes, tf.float64), rank, settings, inlets.scales_to_bucket)
    best = tf.argmin(found.cost[0])
    size = tf.cast(tf.gather(tf.concat([found.height, found.width], 0), best, axis=1), tf.int32)
    crop = kept_shares(tf, tf.cast(file.upright_size, tf.float32), tf.cast(size, tf.float32), settings)
    return Geometry(file.orientation, crop, size), tf.cast(tf.gather(inlets.rows[:, 2], best), tf.int64)


def decode(file: ImageFile, geometry: Geometry) -> tf.Tensor:
    """uint8 RGB as it lies in the file. A JPEG is decoded only as finely as the stored size needs."""
    halvings = jpeg_halvings(tf, tf.cast(file.upright_size, tf.float32), tf.cast(geometry.size, tf.float32))
    # The PNG op would also take a GIF or a BMP, and might misread it. An Assert would make the graph stateful.
    return _by_format(
        file.first_byte,
        jpeg=lambda: _decode_jpeg(file.data, halvings),
        png=lambda: tf.io.decode_png(tf.where(tf.equal(file.first_byte, 0x89), file.data, "neither JPEG nor PNG"), 3),
        raw=lambda: _decode_raw(file.data),
    )


def orient(decoded: tf.Tensor, geometry: Geometry) -> Upright:
    return Upright(decoded, geometry.orientation)


def fit(upright: Upright, geometry: Geometry, settings: Settings) -> tf.Tensor:
    """uint8 [h, w, C], as it is stored."""
    image, orientation = upright
    size = _swapped_if_sideways(geometry.size, orientation)
    if settings.fit == "crop":
        image = _crop_centre(image, _swapped_if_sideways(geometry.crop, orientation))
    image = tf.cond(tf.reduce_all(tf.equal(tf.shape(image)[:2], size)), lambda: image, lambda: _resize(image, size))
    image = tf.cond(orientation > 1, lambda: _turn(image, orientation), lambda: image)
    return tf.ensure_shape(_grey(image) if settings.color == "gray" else image, [None, None, settings.channels])


def render(file: ImageFile, geometry: Geometry, settings: Settings) -> tf.Tensor:
    """The path up to where shards store the pixels. Readers normalize."""
    return fit(orient(decode(file, geometry), geometry), geometry, settings)


def place_and_render(data: tf.Tensor, inlets: Inlets, settings: Settings) -> tuple[tf.Tensor, tf.Tensor]:
    """The pixels that a build would store for repaired bytes, and the position of their bucket."""
    file = read_header(data)
    geometry, bucket = choose_geometry(file, inlets, settings)
    return render(file, geometry, settings), bucket


def constants(mean: Sequence[float], std: Sequence[float]) -> tuple[tf.Tensor, tf.Tensor]:
    return tf.constant(mean, tf.float32), tf.constant(std, tf.float32)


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


def _first_bytes(data: tf.Tensor, count: int) -> tf.Tensor:
    return tf.cast(tf.io.decode_raw(data, tf.uint8, fixed_length=count), tf.int32)


def _by_format(first_byte: tf.Tensor, jpeg: _Branch, png: _Branch, raw: _Branch) -> tf.Tensor:
    return tf.cond(tf.equal(first_byte, 0xFF), jpeg, lambda: tf.cond(tf.equal(first_byte, ord("P")), raw, png))


def _swapped_if_sideways(pair: tf.Tensor, orientation: tf.Tensor) -> tf.Tensor:
    """Between the file's height and width and the upright image's, in either direction."""
    return tf.where(orientation > 4, tf.reverse(pair, [0]), pair)


def _raw_sides(data: tf.Tensor) -> tf.Tensor:
    return tf.strings.to_number(tf.strings.substr(data, envelope.RAW_SIDES_AT, [envelope.RAW_DIGITS] * 4), tf.int32)


def _decode_raw(data: tf.Tensor) -> tf.Tensor:
    sides = _raw_sides(data)
    return tf.reshape(tf.io.decode_raw(data, tf.uint8)[envelope.RAW_HEADER_BYTES :], [sides[2], sides[3], 3])


def _decode_jpeg(data: tf.Tensor, halvings: tf.Tensor) -> tf.Tensor:
    at_ratio = partial(tf.io.decode_jpeg, data, channels=3, dct_method=DCT_METHOD)
    return tf.switch_case(halvings, [partial(at_ratio, ratio=ratio) for ratio in JPEG_RATIOS])


def _crop_centre(image: tf.Tensor, shares: tf.Tensor) -> tf.Tensor:
    """Crops before scaling: a thin strip scaled to cover its bucket would not fit in memory."""
    begin, length = (tf.cast(it, tf.int32) for it in crop_window(tf, tf.cast(tf.shape(image)[:2], tf.float32), shares))
    return tf.slice(image, tf.concat([begin, [0]], 0), tf.concat([length, [3]], 0))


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
