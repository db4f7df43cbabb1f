"""From files to stored pixels, a few images for each call into TensorFlow."""

import functools
import hashlib
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from beam_pipeline.errors import BuildError
from beam_pipeline.filesystems.folder import Folder, Missing
from beam_pipeline.format import upgrade
from beam_pipeline.format.decisions import Decisions
from beam_pipeline.format.reasons import REJECTED
from beam_pipeline.format.samples import Geometry, Sample, Stored
from beam_pipeline.imaging.decoding.formats import BadImage
from beam_pipeline.imaging.decoding.repair import Repaired, repair, repair_if_needed
from beam_pipeline.imaging.encodings import SOURCE, encoding_of
from beam_pipeline.imaging.geometry import kept_shares
from beam_pipeline.imaging.graph import pixels
from beam_pipeline.imaging.graph.graph_bytes import bare_bytes
from beam_pipeline.options.settings import Settings
from beam_pipeline.text import quoted

_CODES = (SOURCE, "jpeg", "png", "raw", "float16")
_PNG_LEVEL = 3  # half the time of zlib's default, for 3% more bytes
_tracing = threading.Lock()

# From inputs of the pixel graph and their samples, to each one's stored bytes and channel sums.
Renderer = Callable[[list[bytes], list[Sample]], tuple[list[bytes], list[list[int]]]]


class Encoded(NamedTuple):
    sample: Sample
    data: bytes = b""  # empty if the sample is left out
    format: str = ""


class _Opened(NamedTuple):
    sample: Sample
    file: bytes
    graph_input: bytes
    levels: tuple[float, ...] = ()


def encode(
    root: Folder, samples: list[Sample], settings: Settings, decided: Decisions, render: Renderer
) -> list[Encoded]:
    """One result for each sample. Only a failure to decode rejects a file; a failure to read is raised."""
    opened = [_open(root, sample, settings, decided) for sample in samples]
    ready = [image for image in opened if isinstance(image, _Opened)]
    rendered = iter(_render_all(ready, settings, decided, render) if ready else ())
    return [next(rendered) if isinstance(image, _Opened) else image for image in opened]


def _open(root: Folder, sample: Sample, settings: Settings, decided: Decisions) -> _Opened | Encoded:
    header = sample.header
    assert header
    try:
        file = root.read(sample.path, expect=sample.source.stamp)
        sample = sample if sample.sha256 else sample.with_sha256(hashlib.sha256(file).hexdigest())
        return _after(repair_if_needed(file, header, settings, decided), sample, file, settings)
    except Missing as cause:
        return Encoded(sample.unread(cause))
    except BadImage as bad:
        return Encoded(sample.leave_out(REJECTED, bad.reason, bad.detail))
    except MemoryError as error:
        raise BuildError(
            f"Out of memory at {quoted(sample.path)}, of {header.height} x {header.width} pixels. "
            "Give the build more memory, or reject such images with a lower --max-megapixels."
        ) from error


def _after(repaired: Repaired, sample: Sample, file: bytes, settings: Settings) -> _Opened:
    header, geometry = sample.header, sample.geometry
    assert header
    if repaired.repairs != header.repairs:
        sample = sample._replace(header=(header := header._replace(repairs=repaired.repairs)))
    if upgrade.lacks_geometry(geometry):
        crop = kept_shares(np, np.array(sample.size, np.float32), np.array(geometry.size, np.float32), settings)
        geometry = Geometry(repaired.orientation, tuple(crop.tolist()), geometry.size)
        header, placement = header._replace(orientation=repaired.orientation), sample.placement
        sample = sample._replace(header=header, placement=placement._replace(geometry=geometry))
    # The reader will get a kept file's own bytes, so TensorFlow must accept those now.
    return _Opened(sample, file, file if encoding_of(sample, settings) == SOURCE else repaired.data, repaired.levels)


def _render_all(images: list[_Opened], settings: Settings, decided: Decisions, render: Renderer) -> list[Encoded]:
    try:
        rendered = render([image.graph_input for image in images], [image.sample for image in images])
        return [_written(*result, settings) for result in zip(images, *rendered, strict=True)]
    except tf.errors.InvalidArgumentError:  # a graph cannot skip one bad image, so find it
        if len(images) > 1:
            return [_render_all([image], settings, decided, render)[0] for image in images]
    sample, file, *_ = images[0]
    try:
        image = _after(repair(file, settings, decided, lenient=True), sample, file, settings)
    except BadImage as bad:
        return [Encoded(sample.leave_out(REJECTED, bad.reason, bad.detail))]
    (data,), (sums,) = render([image.graph_input], [image.sample])
    return [_written(image, data, sums, settings)]


def _written(image: _Opened, data: bytes, sums: list[int], settings: Settings) -> Encoded:
    sample = image.sample._replace(stored=Stored(tuple(sums), image.levels))
    encoding = encoding_of(sample, settings)
    assert sample.header
    return Encoded(sample, image.file, sample.header.format) if encoding == SOURCE else Encoded(sample, data, encoding)


def renderer(
    settings: Settings, constants: Sequence[list[float]] | None = None, measure_only: bool = False
) -> Renderer:
    """`constants` are the mean and the deviation that float16 is normalized by."""
    with _tracing:
        function = _traced(settings, tuple(map(tuple, constants or ())))

    def render(inputs: list[bytes], samples: list[Sample]) -> tuple[list[bytes], list[list[int]]]:
        orientations, crops, sizes = zip(*(sample.geometry for sample in samples), strict=True)
        geometry = np.array(orientations, np.int32), np.array(crops, np.float32), np.array(sizes, np.int32)
        header_sizes = np.array([sample.size for sample in samples], np.int32)
        codes = np.array([0 if measure_only else _CODES.index(encoding_of(s, settings)) for s in samples], np.int32)
        stored, sums = function(*map(tf.constant, (inputs, header_sizes, codes, *geometry)))
        return stored.numpy().tolist(), sums.numpy().tolist()

    return render


@functools.lru_cache(maxsize=4)
def _traced(settings: Settings, constants: tuple[tuple[float, ...], ...]) -> Any:
    def one(data: tf.Tensor, header_size: tf.Tensor, code: tf.Tensor, *geometry: tf.Tensor) -> Any:
        file = pixels.read_header(data)
        as_planned = tf.Assert(tf.reduce_all(tf.equal(file.upright_size, header_size)), ["Not the header's size"])
        with tf.control_dependencies([as_planned]):
            planned = Geometry(*map(tf.identity, geometry))
        image = pixels.render(file, planned, settings)
        encoders = [
            lambda: tf.constant(b""),
            lambda: tf.io.encode_jpeg(image, quality=settings.jpeg_quality),
            lambda: tf.io.encode_png(image, compression=_PNG_LEVEL),
            lambda: bare_bytes(image),
        ]
        if constants:
            encoders.append(lambda: _float16_bytes(image, *pixels.constants(*constants)))
        return tf.switch_case(code, encoders), pixels.channel_sums(image)

    def several(*columns: tf.Tensor) -> Any:
        signature = (tf.string, tf.int64)
        return tf.map_fn(lambda row: one(*row), columns, fn_output_signature=signature, parallel_iterations=1)

    number, size = tf.TensorSpec([None], tf.int32), tf.TensorSpec([None, 2], tf.int32)
    data, shares = tf.TensorSpec([None], tf.string), tf.TensorSpec([None, 2], tf.float32)
    with tf.device("/cpu:0"):
        return tf.function(several, autograph=False).get_concrete_function(data, size, number, number, shares, size)


def _float16_bytes(image: tf.Tensor, mean: tf.Tensor, std: tf.Tensor) -> tf.Tensor:
    """What the exported graph gives for this image, little-endian."""
    return bare_bytes(
        tf.bitcast(tf.cast(pixels.normalize_rows(pixels.as_rows(image), mean, std), tf.float16), tf.uint8)
    )
