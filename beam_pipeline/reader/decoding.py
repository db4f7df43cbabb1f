"""From a batch of records to a batch of pixels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from beam_pipeline.errors import UsageError
from beam_pipeline.format import targets
from beam_pipeline.format.manifest import Manifest
from beam_pipeline.format.records import ENCODED, FILENAME, HEIGHT, WIDTH
from beam_pipeline.imaging import pixels
from beam_pipeline.reader.streams import Step

_TARGETS = {key: feature for kind in targets.KINDS for key, feature in kind.batch_keys.items()}
_FEATURES = {
    feature.name: tf.io.FixedLenFeature([], tf.as_dtype(feature.kind))
    for feature in (ENCODED, FILENAME, HEIGHT, WIDTH, *_TARGETS.values())
}


@dataclass(frozen=True)
class Decoder:
    manifest: Manifest
    shapes: Sequence[tuple[int, int]] | None  # of each group; None for ragged batches
    batch_size: int | None  # None where a batch may be short
    normalize: bool
    augment: Callable[[tf.Tensor], tf.Tensor] | None
    mask: bool

    def batch(self, step: Step) -> dict[str, Any]:
        encoded, real, group = step.records, tf.cast(step.real, tf.int32), step.group
        rows, columns = tf.range(self.batch_size or tf.size(encoded)), _parsed(encoded)
        if self.batch_size:
            # Filler rows repeat real ones, so that batch normalization sees nothing unnatural.
            columns = {name: tf.gather(column, rows % tf.size(encoded)) for name, column in columns.items()}
        data, size = columns.pop("data"), columns["size"]
        image = self._ragged(data, size) if self.shapes is None else self._padded(data, size, self.shapes, group)
        batch = {"image": image, **columns, "weight": tf.cast(rows < real, tf.float32)}
        if self.mask:
            batch["mask"] = tf.ensure_shape(real_pixels(size, tf.shape(image)[1], tf.shape(image)[2]), image.shape[:3])
        return batch

    def failing_by_name(self, step: Step) -> tf.data.Dataset:
        """Yields the step once, if all its images can be decoded. Else fails with the first that cannot."""
        columns = _parsed(step.records)

        def decoded(row: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            return row, self._stored(columns["data"][row], columns["size"][row])

        def check(rows: tf.Tensor) -> Step:
            bad = tf.reduce_sum(tf.cast(tf.equal(rows, tf.range(tf.size(rows, tf.int64))), tf.int32))
            path, shard = (tf.strings.reduce_join(each[bad : bad + 1]) for each in (columns["path"], step.shards))
            words = [
                "The image",
                path,
                "in the shard",
                shard,
                "cannot be decoded. Run `beam-pipeline build --rebuild`.",
            ]
            with tf.control_dependencies([tf.Assert(tf.equal(bad, tf.size(step.records)), words)]):
                return Step(*map(tf.identity, step))

        count = tf.size(step.records, tf.int64)
        rows = tf.data.Dataset.range(count).map(decoded).ignore_errors().map(lambda row, _: row)
        return rows.concatenate(tf.data.Dataset.range(-1, 0)).batch(count + 1).map(check)

    @property
    def _dtype(self) -> tf.DType:
        return tf.float32 if self.normalize else tf.uint8

    def _padded(
        self, data: tf.Tensor, size: tf.Tensor, shapes: Sequence[tuple[int, int]], group: tf.Tensor
    ) -> tf.Tensor:
        channels = self.manifest.settings.channels
        height, width = tf.unstack(tf.gather(tf.constant(shapes), group))

        def one(item: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
            rows = self._rows(*item)
            if not self.manifest.settings.pads:
                return rows
            return tf.pad(rows, [[0, height - item[1][0]], [0, (width - item[1][1]) * channels]])

        images = tf.map_fn(one, (data, size), fn_output_signature=self._dtype, parallel_iterations=1)
        static = [self.batch_size, *(shapes[0] if len(shapes) == 1 else (None, None)), channels]
        return tf.ensure_shape(tf.reshape(images, [-1, height, width, channels]), static)

    def _ragged(self, data: tf.Tensor, size: tf.Tensor) -> tf.RaggedTensor:
        flat = tf.map_fn(
            lambda item: tf.reshape(self._rows(*item), [-1]),
            (data, size),
            fn_output_signature=tf.RaggedTensorSpec([None], self._dtype, ragged_rank=0),
            parallel_iterations=1,
        )
        values = tf.reshape(flat.values, [-1, self.manifest.settings.channels])
        heights, widths = tf.unstack(tf.cast(size, tf.int64), axis=1)
        return tf.RaggedTensor.from_nested_row_lengths(values, [heights, tf.repeat(widths, heights)], validate=False)

    def _rows(self, data: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
        """One image as [h, w x C], the layout in which padding and normalizing are fast."""
        settings, shape = self.manifest.settings, [size[0], -1]
        mean, std = tf.constant(self.manifest.mean, tf.float32), tf.constant(self.manifest.std, tf.float32)
        rows = self._stored(data, size)
        if settings.encoding == "float16":
            if self.normalize and not self.augment:
                return tf.cast(rows, tf.float32)
            rows = pixels.restore_rows(rows, mean, std)
        if self.augment:
            image = tf.reshape(tf.cast(rows, tf.float32), [size[0], size[1], settings.channels])
            rows = tf.reshape(_augmented(image, self.augment), shape)
            if not self.normalize:
                return tf.saturate_cast(tf.round(rows), tf.uint8)
        return pixels.normalize_rows(rows, mean, std) if self.normalize else rows

    def _stored(self, data: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
        settings = self.manifest.settings
        if settings.encoding in ("raw", "float16"):
            values = tf.io.decode_raw(data, tf.uint8 if settings.encoding == "raw" else tf.float16)
        else:  # this op reads PNG too
            values = tf.io.decode_jpeg(data, settings.channels, dct_method=pixels.DCT_METHOD)
        return tf.reshape(values, [size[0], size[1] * settings.channels])


def _parsed(encoded: tf.Tensor) -> dict[str, tf.Tensor]:
    parsed = tf.io.parse_example(encoded, _FEATURES)
    return {
        "data": parsed[ENCODED.name],
        **{key: parsed[feature.name] for key, feature in _TARGETS.items()},
        "size": tf.cast(tf.stack([parsed[HEIGHT.name], parsed[WIDTH.name]], 1), tf.int32),
        "path": parsed[FILENAME.name],
    }


def real_pixels(size: tf.Tensor, height: tf.Tensor, width: tf.Tensor) -> tf.Tensor:
    inside_rows, inside_columns = tf.range(height) < size[..., :1], tf.range(width) < size[..., 1:]
    return inside_rows[..., :, None] & inside_columns[..., None, :]


def _augmented(image: tf.Tensor, augment: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
    rule = "augment must return an image of the shape that it was given, or the image would not fit its bucket."
    result = tf.cast(augment(image), tf.float32)
    if not result.shape.is_compatible_with(image.shape):
        raise UsageError(f"{rule} It turned {image.shape} into {result.shape}.")
    given, returned = tf.shape(image), tf.shape(result)
    same = tf.equal(tf.rank(result), 3) & tf.reduce_all(tf.equal(tf.pad(returned, [[0, 3]])[:3], given))
    with tf.control_dependencies([tf.Assert(same, [rule, "Given and returned:", given, returned], summarize=8)]):
        return tf.identity(result)
