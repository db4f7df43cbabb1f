"""The repairs of repair.py for JPEG and PNG, in TensorFlow ops, so that a served model needs no Pillow.

A file becomes the very bytes that a build gives the pixel path, or else the graph fails and says why.
"""

from functools import partial
from typing import Any, NamedTuple

import tensorflow as tf

from beam_pipeline.format.decisions import FULL_WHITE
from beam_pipeline.imaging import envelope
from beam_pipeline.imaging.graph import graph_metadata, graph_png
from beam_pipeline.imaging.graph.graph_bytes import MOST_LINKS, Bytes, from_first, is_among
from beam_pipeline.options.settings import Settings

_ADVICE = "Save it as an sRGB JPEG or PNG, or give it to data.preprocess outside a graph."
_ONLY = ", and a TensorFlow graph takes only JPEG and PNG. " + _ADVICE
# The place and bytes by which a refused format is known, and what to say. The first that fits is taken.
_OTHER_FORMATS = [
    (0, b"GIF8", "is a GIF" + _ONLY),
    (0, b"BM", "is a BMP" + _ONLY),
    (8, b"WEBP", "is a WebP" + _ONLY),
    *((0, start, "is a TIFF" + _ONLY) for start in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")),
    (4, b"ftypavi", "is an AVIF" + _ONLY),
    (4, b"ftyp", "is a HEIC or AVIF" + _ONLY),
    *((0, b"P%d" % kind, "is a Netpbm file" + _ONLY) for kind in range(1, 8)),
    (0, b"", "is neither a JPEG nor a PNG. Give the bytes of the file, not its path or its base64 text."),
]
_START_OF_SCAN, _APP1, _APP2 = 0xFFDA, 0xFFE1, 0xFFE2
_PACKED_PROFILE_BYTES = 16 << 10  # sRGB takes 3 kB, and more could inflate to gigabytes


class _Header(NamedTuple):
    fault: tf.Tensor  # why the file cannot be served; empty if it can
    sides: tf.Tensor  # in either order
    exif: tf.Tensor
    profile: tf.Tensor  # empty if there is none, or if the dataset ignores profiles
    needs_flattening: tf.Tensor
    has_frames: tf.Tensor  # an MPO, as many cameras write


class RepairedBytes(NamedTuple):
    data: tf.Tensor
    is_plain: tf.Tensor  # a build would note no repair of this file, if it is a JPEG


def repair(data: tf.Tensor, settings: Settings, white: Any = None, name: Any = "The image") -> RepairedBytes:
    """Takes a scalar string. `white` is the dataset's, if it has decided on one. `name` starts an error's message.

    A first byte of 1 to 8 is the orientation, and stands for all metadata: EXIF and colour profile then do not count.
    """
    given = tf.cast(tf.io.decode_raw(data, tf.uint8, fixed_length=1)[0], tf.int64)
    is_given = (given >= 1) & (given <= 8)
    file = Bytes(tf.strings.substr(data, tf.cast(is_given, tf.int32), -1))
    kind = tf.cast(file.has(0, b"\xff\xd8\xff"), tf.int32) + 2 * tf.cast(file.has(0, graph_png.SIGNATURE), tf.int32)
    header = tf.switch_case(kind, [partial(read, file, settings) for read in (_other, _jpeg, _png)])
    orientation = tf.where(is_given, given, graph_metadata.orientation(header.exif))

    too_large = f"has more than {settings.max_megapixels:g} megapixels (--max-megapixels)."
    unclear = "has a damaged EXIF block, so its orientation is unclear. " + _ADVICE
    fault = _first(
        header.fault,
        (tf.reduce_prod(tf.cast(header.sides, tf.float64)) > settings.max_megapixels * 1e6, too_large),
        (tf.equal(orientation, graph_metadata.UNCLEAR), unclear),
    )
    if settings.convert_icc:
        is_foreign = ~is_given & tf.not_equal(header.profile, b"") & ~graph_metadata.is_srgb(header.profile)
        foreign = "has a colour profile other than sRGB, and a graph cannot apply --convert-icc. "
        fault = _first(fault, (is_foreign, foreign + _ADVICE))
    with tf.control_dependencies([tf.raw_ops.Assert(condition=tf.equal(fault, ""), data=[name + " " + fault])]):
        checked, orientation = tf.identity_n([file.data, orientation])
    white = tf.convert_to_tensor(FULL_WHITE if white is None else white, tf.float64)
    data = tf.cond(header.needs_flattening, lambda: graph_png.flattened(checked, settings, white), lambda: checked)
    start = tf.gather([envelope.oriented(b"", number) for number in range(1, 9)], orientation - 1)
    return RepairedBytes(start + data, tf.equal(orientation, 1) & ~header.has_frames)


def _first(fault: Any, *others: tuple[tf.Tensor, str]) -> tf.Tensor:
    """`fault`, or if it is empty the first of the others that applies."""
    for applies, words in others:
        fault = tf.where(tf.equal(fault, "") & applies, words, fault)
    return fault


def _other(file: Bytes, _: Settings) -> _Header:
    places, starts, faults = zip(*_OTHER_FORMATS, strict=True)
    fits = tf.equal(file.text(places, list(map(len, starts))), starts)
    fault = tf.where(file.size > 0, tf.gather(faults, tf.argmax(fits)), "is empty.")
    is_repaired = file.has(0, envelope.RAW_START) & file.has(envelope.RAW_END_AT, envelope.RAW_END)
    nothing, no = tf.constant(b""), tf.constant(False)
    return _Header(tf.where(is_repaired, "", fault), tf.zeros([2], tf.int64), nothing, nothing, no, no)


def _jpeg(file: Bytes, settings: Settings) -> _Header:
    def step(place: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        marker, length = tf.unstack(file.fields(place, [0, 2], 2))
        is_junk = (marker <= 0xFF00) | tf.equal(marker, 0xFFFF)
        stands_alone = (marker >= 0xFFD0) & (marker <= 0xFFD9)
        return place + tf.where(~is_junk, tf.where(~stands_alone, length, 0) + 2, 1), tf.equal(marker, _START_OF_SCAN)

    places = file.chain(2, step)
    markers, lengths = tf.unstack(file.fields(places, [0, 2], 2), axis=1)

    def joined(marker: int, label: bytes, skipped: int) -> tf.Tensor:
        is_part = tf.equal(markers, marker) & file.has(places + 4, label)
        return tf.strings.reduce_join(file.text(places + 4 + skipped, tf.where(is_part, lengths - 2 - skipped, 0)))

    is_frame = (markers >= 0xFFC0) & (markers <= 0xFFCF) & ~is_among(markers, [0xFFC4, 0xFFC8, 0xFFCC])
    frame = places[tf.argmax(is_frame)]
    scan = file.values[places[-1] :]
    fault = _first(
        "",
        (tf.not_equal(markers[-1], _START_OF_SCAN), "is a JPEG whose header is cut off or damaged."),
        (
            ~tf.reduce_any(tf.equal(scan[:-1], 0xFF) & tf.equal(scan[1:], 0xD9)),
            "is a JPEG without its end marker, so it may be truncated. " + _ADVICE,
        ),
        (
            file.has(frame + 9, b"\4"),
            "is a CMYK JPEG, which TensorFlow would not convert as training did. " + _ADVICE,
        ),
    )
    profile = joined(_APP2, b"ICC_PROFILE\0", 14) if settings.convert_icc else tf.constant(b"")
    sides, exif = file.fields(frame, [5, 7], 2), joined(_APP1, b"Exif\0\0", 6)
    has_frames = tf.reduce_any(tf.equal(markers, _APP2) & file.has(places + 4, b"MPF\0"))
    return _Header(fault, sides, exif, profile, tf.constant(False), has_frames)


def _png(file: Bytes, settings: Settings) -> _Header:
    def step(place: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return place + file.number(place, 4) + 12, file.has(place + 4, b"IDAT")

    places = file.chain(len(graph_png.SIGNATURE), step)
    kinds, lengths = file.text(places + 4, 4), file.number(places, 4)

    def last_body(is_chosen: tf.Tensor, skipped: Any = 0) -> tf.Tensor:
        bodies = file.text(places + 8 + skipped, tf.where(is_chosen, lengths - skipped, 0))
        return bodies[tf.reduce_max(tf.where(is_chosen, tf.range(tf.size(places)), 0))]

    is_text = file.has(places + 4, b"tEXtexif\0")  # from before PNG had a chunk for EXIF
    exif = last_body(tf.equal(kinds, b"eXIf") | is_text, 5 * tf.cast(is_text, tf.int64))
    profile = _inflated(Bytes(last_body(tf.equal(kinds, b"iCCP")))) if settings.convert_icc else tf.constant(b"")
    is_key = tf.equal(kinds, b"tRNS")
    colours = tf.reduce_sum(tf.where(tf.equal(kinds, b"PLTE") & ~from_first(is_key), lengths // 3, 0))
    fault = _first(
        "",
        (
            tf.not_equal(kinds[0], b"IHDR") | tf.not_equal(kinds[-1], b"IDAT"),
            f"is a PNG whose header is cut off or damaged, or has over {MOST_LINKS:,} chunks.",
        ),
        (
            tf.reduce_any(is_key) & ~graph_png.is_valid_key(file, Bytes(last_body(is_key)), colours),
            "is a PNG with an invalid tRNS chunk, so its transparency is unclear. " + _ADVICE,
        ),
    )
    sides = file.fields(places[0], [8, 12], 4)
    needs_flattening = graph_png.is_deep_or_has_alpha(file) | tf.reduce_any(is_key)
    return _Header(fault, sides, exif, profile, needs_flattening, tf.constant(False))


def _inflated(body: Bytes) -> tf.Tensor:
    """The profile of an iCCP chunk: after a name, its terminator and the number of the method."""
    packed = body.text(tf.argmax(tf.equal(body.values, 0)) + 2, body.size)
    is_small = (body.size > 0) & (body.size < _PACKED_PROFILE_BYTES)
    return tf.cond(is_small, lambda: tf.io.decode_compressed(packed, "ZLIB"), lambda: body.data)
