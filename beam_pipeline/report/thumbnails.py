"""A few stored images of each bucket, as the model will see them."""

import base64
import contextlib
import io
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from PIL import Image

from beam_pipeline.errors import StorageError
from beam_pipeline.filesystems.folder import Folder
from beam_pipeline.format import records
from beam_pipeline.format.example import Example
from beam_pipeline.format.manifest import Manifest, Shard
from beam_pipeline.format.records import ENCODED, FILENAME, HEIGHT, WIDTH
from beam_pipeline.format.targets import Label
from beam_pipeline.settings import Shape

_SIDE = 200
_MOST = 128  # over all buckets; pure noise takes 30 kB of the page each
_MOST_A_BUCKET = 6


class Thumbnail(NamedTuple):
    uri: str
    path: str
    label: str
    size: Shape


def sample_thumbnails(output: Folder, manifest: Manifest) -> dict[Shape, list[Thumbnail]]:
    wanted = min(_MOST_A_BUCKET, _MOST // len(manifest.buckets))
    found: dict[Shape, list[Thumbnail]] = {shape: [] for shape in manifest.buckets}
    for shard in sorted(manifest.shards, key=lambda shard: -shard.count):
        if missing := wanted - len(found[shard.shape]):
            with contextlib.suppress(StorageError):  # a picture less is no reason to lose a build
                found[shard.shape] += _first_of(output, shard, missing, manifest)
    return found


def _first_of(output: Folder, shard: Shard, count: int, manifest: Manifest) -> Iterator[Thumbnail]:
    """A shard that was kept from an older version may hold a record that cannot be decoded."""
    with output.open(shard.path, shard.bytes, 1 << 20) as stream:
        for record in filter(records.is_intact, itertools.islice(records.split(stream, shard.bytes), count)):
            with contextlib.suppress(tf.errors.OpError, ValueError, MemoryError):
                yield _thumbnail(record, manifest)


def _thumbnail(record: bytes, manifest: Manifest) -> Thumbnail:
    example = Example(records.payload(record))
    data, path, label, height, width = map(example.value, (ENCODED, FILENAME, Label.TEXT, HEIGHT, WIDTH))
    pixels = _pixels(data, manifest).reshape(height, width, -1)
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    image.thumbnail((_SIDE, _SIDE))
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=70)
    uri = "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()
    return Thumbnail(uri, path.decode(), label.decode(), (height, width))


def _pixels(data: bytes, manifest: Manifest) -> Any:
    settings = manifest.settings
    if settings.encoding == "raw":
        return np.frombuffer(data, np.uint8)
    if settings.encoding == "float16":
        values = np.frombuffer(data, "<f2").reshape(-1, settings.channels)
        return np.rint(values * np.array(manifest.std) + manifest.mean).astype(np.uint8)
    return tf.io.decode_image(data, settings.channels).numpy()
