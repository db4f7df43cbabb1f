"""From a batch of records to a batch of pixels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import tensorflow as tf

from beam_pipeline import machine
from beam_pipeline.format.manifest import Manifest
from beam_pipeline.imaging.graph import pixels
from beam_pipeline.reader.keys import BatchKeys
from beam_pipeline.reader.moving import SpatialTargets
from beam_pipeline.reader.storage.files import UNDECODABLE
from beam_pipeline.reader.tfdata import spatial
from beam_pipeline.reader.tfdata.augmenting import darkening_points, image_seeds, watched
from beam_pipeline.reader.tfdata.parsing import parse
from beam_pipeline.reader.tfdata.streams import StepRecords

T = TypeVar("T")
# From a float32 image, its targets and its seed, to the image and targets for the batch.
Change = Callable[[tf.Tensor, SpatialTargets, tf.Tensor], tuple[tf.Tensor, SpatialTargets]]


class _StoredImage(NamedTuple):
    """One record's image, or each of a batch's."""

    data: tf.Tensor
    size: tf.Tensor
    seed: tf.Tensor
    targets: SpatialTargets


class _Decoded(NamedTuple):
    """Likewise."""

    pixels: Any
    size: Any
    targets: SpatialTargets
    points: Any  # of darkening.py


@dataclass(frozen=True)
class Decoder:
    manifest: Manifest
    keys: BatchKeys
    shapes: Sequence[tuple[int, int]] | None  # of each group; None for ragged batches
    batch_sizes: Sequence[int] | None  # of each group; None where a batch may be short
    fills: bool  # whether a step can have more rows than records
    normalize: bool
    change: Change | None
    watches: bool  # whether `change` is a user's, and so may darken images
    seed: int
    mask: bool
    max_boxes: int | None

    def decoded(self, steps: tf.data.Dataset, finish: Callable[[dict[str, Any]], Any]) -> tf.data.Dataset:
        """Takes Steps, each with the number of its epoch. A graph cannot catch an error, but a dataset can drop one.

        So each step is a dataset of two attempts, of which the second runs only if the first has failed. It names an
        image that cannot be decoded, or else meets the same error again, such as one of `augment`, and lets it through.
        """

        @tf.function(autograph=False)
        def decode(step: StepRecords, epoch: tf.Tensor) -> Any:
            batch, points = self._batch(step, epoch)
            return (finish(batch), points[: step.real]) if self.watches else finish(batch)

        @tf.autograph.experimental.do_not_convert
        def attempts(step: StepRecords, epoch: tf.Tensor) -> tf.data.Dataset:
            attempt = tf.autograph.experimental.do_not_convert(lambda same: decode(same, epoch))
            first = tf.data.Dataset.from_tensors(step).map(attempt).ignore_errors()
            return first.concatenate(self._failing_by_name(step).map(attempt)).take(1)

        # Fixed, because autotuning would let decoded batches fill half the machine's memory.
        # `interleave` also works on twice as many steps ahead.
        parallel = min(machine.cores() // 3 + 1, 6)
        batches = steps.interleave(attempts, cycle_length=parallel, num_parallel_calls=parallel)
        return watched(batches) if self.watches else batches

    def _batch(self, step: StepRecords, epoch: tf.Tensor) -> tuple[dict[str, Any], tf.Tensor]:
        """Also gives each row's points of darkening.py."""
        encoded, real, group = step.records, tf.cast(step.real, tf.int32), step.group
        rows = tf.range(_only(self.batch_sizes or ()) or tf.cast(step.rows, tf.int32))
        columns = parse(encoded, self.keys, self.manifest.settings)
        columns["seed"] = image_seeds(self.seed, epoch, columns["path"], step.repeats)
        if self.fills or self.batch_sizes:
            # Filler rows repeat real ones, so that batch normalization sees nothing unnatural.
            columns = tf.nest.map_structure(lambda column: tf.gather(column, rows % tf.size(encoded)), columns)
        targets = {name: columns.pop(name) for name in self.keys.moving_names}
        stored = _StoredImage(columns.pop("data"), columns["size"], columns.pop("seed"), targets)
        decoded = self._ragged(stored) if self.shapes is None else self._padded(stored, self.shapes, group)
        image, size, targets, points = decoded
        batch = {"image": image, **columns, "size": size, "weight": tf.cast(rows < real, tf.float32)}
        batch |= spatial.batched(self.keys, targets, image, size, self.max_boxes)
        if self.mask:
            batch["mask"] = tf.ensure_shape(real_pixels(size, tf.shape(image)[1], tf.shape(image)[2]), image.shape[:3])
        return batch, points

    def _failing_by_name(self, step: StepRecords) -> tf.data.Dataset:
        """Yields the step once, if all its images can be decoded. Else fails with the first that cannot."""
        columns = parse(step.records, self.keys, self.manifest.settings)

        def decoded(row: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            return row, self._stored(columns["data"][row], columns["size"][row])

        def check(rows: tf.Tensor) -> StepRecords:
            bad = tf.reduce_sum(tf.cast(tf.equal(rows, tf.range(tf.size(rows, tf.int64))), tf.int32))
            path, shard = (tf.strings.reduce_join(each[bad : bad + 1]) for each in (columns["path"], step.shards))
            words = ["The image", path, "in the shard", shard, UNDECODABLE]
            with tf.control_dependencies([tf.Assert(tf.equal(bad, tf.size(step.records)), words)]):
                return StepRecords(*map(tf.identity, step))

        count = tf.size(step.records, tf.int64)
        rows = tf.data.Dataset.range(count).map(decoded).ignore_errors().map(lambda row, _: row)
        return rows.concatenate(tf.data.Dataset.range(-1, 0)).batch(count + 1).map(check)

    @property
    def _dtype(self) -> tf.DType:
        return tf.float32 if self.normalize else tf.uint8

    def _padded(self, stored: _StoredImage, shapes: Sequence[tuple[int, int]], group: tf.Tensor) -> _Decoded:
        channels = self.manifest.settings.channels
        height, width = tf.unstack(tf.gather(tf.constant(shapes), group))

        def one(image: _StoredImage) -> _Decoded:
            rows, size, targets, points = self._rows(image)
            if self.manifest.settings.pads:
                rows = tf.pad(rows, [[0, height - size[0]], [0, (width - size[1]) * channels]])
            return _Decoded(rows, size, spatial.flat(self.keys, targets, (height, width)), points)

        each = _mapped(one, stored, self.keys, self._dtype)
        static = [_only(self.batch_sizes or ()), *(_only(shapes) or (None, None)), channels]
        return each._replace(pixels=tf.ensure_shape(tf.reshape(each.pixels, [-1, height, width, channels]), static))

    def _ragged(self, stored: _StoredImage) -> _Decoded:
        def one(image: _StoredImage) -> _Decoded:
            rows, size, targets, points = self._rows(image)
            return _Decoded(tf.reshape(rows, [-1]), size, spatial.flat(self.keys, targets, None), points)

        each = _mapped(one, stored, self.keys, tf.RaggedTensorSpec([None], self._dtype, ragged_rank=0))
        values = tf.reshape(each.pixels.values, [-1, self.manifest.settings.channels])
        heights, widths = tf.unstack(tf.cast(each.size, tf.int64), axis=1)
        lengths = [heights, tf.repeat(widths, heights)]
        return each._replace(pixels=tf.RaggedTensor.from_nested_row_lengths(values, lengths, validate=False))

    def _rows(self, image: _StoredImage) -> _Decoded:
        """One image as [h, w x C], the layout in which padding and normalizing are fast."""
        settings, size, targets = (
            self.manifest.settings,
            image.size,
            spatial.decoded(self.keys, image.targets, image.size),
        )
        mean, std = pixels.constants(self.manifest.mean, self.manifest.std)
        rows, points = self._stored(image.data, size), tf.constant(0)
        if settings.encoding == "float16":
            if self.normalize and not self.change:
                return _Decoded(tf.cast(rows, tf.float32), size, targets, points)
            rows = pixels.restore_rows(rows, mean, std)
        if self.change:
            whole = tf.reshape(tf.cast(rows, tf.float32), [size[0], size[1], settings.channels])
            changed, targets = self.change(whole, targets, image.seed)
            rows, size = pixels.as_rows(changed), tf.shape(changed)[:2]
            points = darkening_points(whole, changed) if self.watches else points
            if not self.normalize:
                return _Decoded(tf.saturate_cast(tf.round(rows), tf.uint8), size, targets, points)
        return _Decoded(pixels.normalize_rows(rows, mean, std) if self.normalize else rows, size, targets, points)

    def _stored(self, data: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
        settings = self.manifest.settings
        if settings.encoding in ("raw", "float16"):
            values = tf.io.decode_raw(data, tf.uint8 if settings.encoding == "raw" else tf.float16)
        else:  # this op reads PNG too
            values = tf.io.decode_jpeg(data, settings.channels, dct_method=pixels.DCT_METHOD)
        return tf.reshape(values, [size[0], size[1] * settings.channels])


def _mapped(
    one: Callable[[_StoredImage], _Decoded], stored: _StoredImage, keys: BatchKeys, pixels_signature: Any
) -> _Decoded:
    signature = _Decoded(pixels_signature, tf.int32, spatial.flat_signature(keys), tf.int32)
    return _Decoded(*tf.map_fn(one, stored, fn_output_signature=signature, parallel_iterations=1))


def _only(values: Sequence[T]) -> T | None:
    return values[0] if len(set(values)) == 1 else None


def real_pixels(size: tf.Tensor, height: tf.Tensor, width: tf.Tensor) -> tf.Tensor:
    inside_rows, inside_columns = tf.range(height) < size[..., :1], tf.range(width) < size[..., 1:]
    return inside_rows[..., :, None] & inside_columns[..., None, :]
