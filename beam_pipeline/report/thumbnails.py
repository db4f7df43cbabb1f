"""The stored images that the report shows, as the model will see them."""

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
from beam_pipeline.format.samples import Stored
from beam_pipeline.options.limits import Shape
from beam_pipeline.planning.summary import Summary
from beam_pipeline.report.colours import PALETTE, colour
from beam_pipeline.targets.boxes import Objects
from beam_pipeline.targets.label import Label
from beam_pipeline.targets.segmentation import Segmentation

_SIDE, _SMALL_SIDE = 200, 150
_MOST = 128  # over all buckets; pure noise takes 30 kB of the page each
_MOST_PER_BUCKET = 6
_ANNOTATED_SIDE = 360  # small objects must be seen
_MOST_BOXES = 100  # of one image
_MASK_ALPHA = bytes([0, *[130] * 254, 190])  # 0 is usually the background


class DrawnBox(NamedTuple):
    name: str
    colour: str
    corners: tuple[float, ...]  # x0, y0, x1 and y1, in percent of the image
    is_crowd: bool


class Thumbnail(NamedTuple):
    uri: str
    path: str
    label: str
    size: Shape
    boxes: list[DrawnBox]
    mask_uri: str | None


class Thumbnails(NamedTuple):
    by_bucket: dict[Shape, list[Thumbnail]]
    turned: list[Thumbnail]  # annotated images that EXIF turns
    by_path: dict[str, Thumbnail]  # look-alikes, and the images of planning/poor_images.py


def thumbnails_for(output: Folder, manifest: Manifest, summary: Summary) -> Thumbnails:
    turned = (_at(output, manifest, stored) for _, stored in summary.targets.turned_examples[None])
    shown = [image for _, group in summary.look_alikes.shown() for image in group]
    shown += [*summary.poor.shown("smallest"), *summary.poor.shown("blank")]
    shown += [image for _, image in summary.poor.losing_most(manifest.settings)]
    places = {image.path: image.stored for image in shown}
    by_path = {path: found for path, place in places.items() if (found := _at(output, manifest, place, _SMALL_SIDE))}
    return Thumbnails(_of_buckets(output, manifest), list(filter(None, turned)), by_path)


def _of_buckets(output: Folder, manifest: Manifest) -> dict[Shape, list[Thumbnail]]:
    most = _MOST // 2 if manifest.settings.is_annotated else _MOST
    wanted = min(_MOST_PER_BUCKET, most // len(manifest.buckets))
    found: dict[Shape, list[Thumbnail]] = {shape: [] for shape in manifest.buckets}
    for shard in sorted(manifest.shards, key=lambda shard: -shard.count):
        if missing := wanted - len(found[shard.shape]):
            with contextlib.suppress(StorageError):  # a picture less is no reason to lose a build
                found[shard.shape] += _first_of(output, shard, missing, manifest)
    return found


def _at(output: Folder, manifest: Manifest, place: Stored | None, side: int | None = None) -> Thumbnail | None:
    with contextlib.suppress(StorageError, tf.errors.OpError, ValueError, MemoryError):
        if place and records.is_intact(record := output.read(place.shard, place.offset, place.length)):
            return _thumbnail(record, manifest, side)
    return None


def _first_of(output: Folder, shard: Shard, count: int, manifest: Manifest) -> Iterator[Thumbnail]:
    """A shard that was kept from an older version may hold a record that cannot be decoded."""
    with output.open(shard.path, shard.bytes, 1 << 20) as stream:
        for record in filter(records.is_intact, itertools.islice(records.split(stream, shard.bytes), count)):
            with contextlib.suppress(tf.errors.OpError, ValueError, MemoryError):
                yield _thumbnail(record, manifest)


def _thumbnail(record: bytes, manifest: Manifest, side: int | None = None) -> Thumbnail:
    example = Example(records.payload(record))
    data, path, label, height, width = map(example.value, (ENCODED, FILENAME, Label.TEXT, HEIGHT, WIDTH))
    pixels = _pixels(data, manifest).reshape(height, width, -1)
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    image.thumbnail((side or (_ANNOTATED_SIDE if manifest.settings.is_annotated else _SIDE),) * 2)
    uri, overlays = _uri(image, "jpeg", quality=70), (_boxes(example), _mask_uri(example, image.size))
    return Thumbnail(uri, path.decode(), label.decode(), (height, width), *overlays)


def _uri(image: Image.Image, format_name: str, **options: Any) -> str:
    image.save(buffer := io.BytesIO(), format_name, **options)
    return f"data:image/{format_name};base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _boxes(example: Example) -> list[DrawnBox]:
    columns = map(example.values, (Objects.TEXTS, Objects.IDS, Objects.IS_CROWD, *Objects.CORNERS))
    return [
        DrawnBox(name.decode(), colour(number - Objects.FIRST_ID), tuple(100 * at for at in corners), bool(is_crowd))
        for name, number, is_crowd, *corners in itertools.islice(zip(*columns, strict=True), _MOST_BOXES)
    ]


def _mask_uri(example: Example, size: tuple[int, int]) -> str | None:
    def small(png: bytes) -> Image.Image:
        return Image.open(io.BytesIO(png), formats=["PNG"]).resize(size, Image.Resampling.NEAREST)

    if files := example.values(Segmentation.ENCODED):
        mask = small(files[0])
    elif files := example.values(Objects.MASKS):
        mask = Image.new("L", size)
        for png, number in zip(files[:_MOST_BOXES], example.values(Objects.IDS), strict=False):
            mask.paste((number - 1) % 254 + 1, mask=small(png).point(lambda level: 255 * level))
    else:
        return None
    mask.putpalette(PALETTE)
    return _uri(mask, "png", transparency=_MASK_ALPHA)


def _pixels(data: bytes, manifest: Manifest) -> Any:
    settings = manifest.settings
    if settings.encoding == "raw":
        return np.frombuffer(data, np.uint8)
    if settings.encoding == "float16":
        values = np.frombuffer(data, "<f2").reshape(-1, settings.channels)
        return np.rint(values * np.array(manifest.std) + manifest.mean).astype(np.uint8)
    return tf.io.decode_image(data, settings.channels).numpy()
