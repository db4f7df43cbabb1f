"""From files to stored pixels, a few images for each call into TensorFlow."""

import functools
import hashlib
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from beam_pipeline.errors import BuildError
from beam_pipeline.filesystems.folder import Folder, Missing
from beam_pipeline.format.rows import REJECTED, WRITTEN, Row
from beam_pipeline.imaging import pixels
from beam_pipeline.imaging.encodings import SOURCE, encoding_of
from beam_pipeline.imaging.formats import BadImage
from beam_pipeline.imaging.repair import has_hidden_fault, needs_no_repair, repair
from beam_pipeline.settings import Settings
from beam_pipeline.text import quoted

_CODES = (SOURCE, "jpeg", "png", "raw")
_PNG_LEVEL = 3  # half the time of zlib's default, for 3% more bytes
_tracing = threading.Lock()

# From inputs of the pixel graph and their rows, to each one's stored bytes and channel sums.
Renderer = Callable[[list[bytes], list[Row]], tuple[list[bytes], list[list[int]]]]


class Encoded(NamedTuple):
    row: Row
    data: bytes = b""  # empty unless the row is WRITTEN
    format: str = ""


def encode(root: Folder, rows: list[Row], settings: Settings, render: Renderer) -> list[Encoded]:
    """One result for each row. Only a failure to decode rejects a file; a failure to read is raised."""
    results: dict[str, Encoded] = {}
    ready, sources, inputs = [], [], []
    for row in rows:
        try:
            source = root.read(row.path, expect=row.stamp)
            row = row._replace(sha256=hashlib.sha256(source).hexdigest())
            data = source
            if not needs_no_repair(row.format, row.repairs) or has_hidden_fault(source):
                data, repairs, levels = repair(source, settings)
                row = row._replace(repairs=repairs, levels=levels)
            if encoding_of(row, settings) == SOURCE:
                data = source  # the reader will get these bytes, so TensorFlow must accept them now
        except Missing:
            results[row.path] = Encoded(row.deferred())
        except BadImage as bad:
            results[row.path] = Encoded(row.left_out(REJECTED, bad.reason, bad.detail))
        except MemoryError as error:
            raise BuildError(
                f"Out of memory at {quoted(row.path)}, of {row.height} x {row.width} pixels. "
                "Give the build more memory, or reject such images with a lower --max-megapixels."
            ) from error
        else:
            ready.append(row)
            sources.append(source)
            inputs.append(data)
    if ready:
        results.update((done.row.path, done) for done in _render_all(ready, sources, inputs, settings, render))
    return [results[row.path] for row in rows]


def _render_all(
    rows: list[Row], sources: list[bytes], inputs: list[bytes], settings: Settings, render: Renderer
) -> list[Encoded]:
    try:
        rendered = zip(rows, sources, *render(inputs, rows), strict=True)
        return [_written(*result, settings) for result in rendered]
    except tf.errors.InvalidArgumentError:  # a graph cannot skip one bad image, so find it
        if len(rows) > 1:
            return [
                _render_all([r], [s], [i], settings, render)[0] for r, s, i in zip(rows, sources, inputs, strict=True)
            ]
    try:
        data, repairs, levels = repair(sources[0], settings, lenient=True)
    except BadImage as bad:
        return [Encoded(rows[0].left_out(REJECTED, bad.reason, bad.detail))]
    row = rows[0]._replace(repairs=repairs, levels=levels)
    (stored,), (sums,) = render([data], [row])
    return [_written(row, sources[0], stored, sums, settings)]


def _written(row: Row, source: bytes, stored: bytes, sums: list[int], settings: Settings) -> Encoded:
    encoding = encoding_of(row, settings)
    row = row._replace(status=WRITTEN, sums=tuple(sums))
    return Encoded(row, source, row.format or "") if encoding == SOURCE else Encoded(row, stored, encoding)


def renderer(settings: Settings, measure_only: bool = False) -> Renderer:
    with _tracing:
        function = _traced(settings)

    def render(inputs: list[bytes], rows: list[Row]) -> tuple[list[bytes], list[list[int]]]:
        codes = [0 if measure_only else _CODES.index(encoding_of(row, settings)) for row in rows]
        orders = [(*row.stored_size, code, *row.size) for row, code in zip(rows, codes, strict=True)]
        stored, sums = function(tf.constant(inputs), tf.constant(np.array(orders, np.int32)))
        return stored.numpy().tolist(), sums.numpy().tolist()

    return render


@functools.lru_cache(maxsize=4)
def _traced(settings: Settings) -> Any:
    def one(data: tf.Tensor, order: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """`order` has the stored height and width, the encoding's code, and the header's height and width."""

        def target_for(size: tf.Tensor) -> tf.Tensor:
            with tf.control_dependencies(
                [tf.Assert(tf.reduce_all(tf.equal(size, order[3:])), ["Not the header's size"])]
            ):
                return tf.identity(order[:2])

        image = pixels.render(data, target_for, settings)
        encoders = [
            lambda: tf.constant(b""),
            lambda: tf.io.encode_jpeg(image, quality=settings.jpeg_quality),
            lambda: tf.io.encode_png(image, compression=_PNG_LEVEL),
            lambda: _raw_bytes(image),
        ]
        return tf.switch_case(order[2], encoders), pixels.channel_sums(image)

    def several(inputs: tf.Tensor, orders: tf.Tensor) -> Any:
        return tf.map_fn(
            lambda pair: one(*pair), (inputs, orders), fn_output_signature=(tf.string, tf.int64), parallel_iterations=1
        )

    with tf.device("/cpu:0"):
        function = tf.function(several, autograph=False)
        return function.get_concrete_function(tf.TensorSpec([None], tf.string), tf.TensorSpec([None, 5], tf.int32))


def _raw_bytes(image: tf.Tensor) -> tf.Tensor:
    """A serialized tensor ends with its bare bytes; no op gives them more directly."""
    size = tf.size(image)
    return tf.strings.substr(tf.io.serialize_tensor(image), -size, size)
