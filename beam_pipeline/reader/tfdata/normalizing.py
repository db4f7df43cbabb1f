"""Normalizing a uint8 batch on the device that it was sent to."""

from typing import Any

import tensorflow as tf

from beam_pipeline.errors import UsageError
from beam_pipeline.format.manifest import Manifest
from beam_pipeline.imaging.graph import pixels
from beam_pipeline.reader.tfdata.decoding import real_pixels


def normalize(manifest: Manifest, image: Any, size: Any, dtype: Any) -> Any:
    mean, std = pixels.constants(manifest.mean, manifest.std)
    if isinstance(image, tf.RaggedTensor):
        return image.with_flat_values(tf.cast(pixels.normalize_rows(image.flat_values, mean, std), dtype))
    image = tf.convert_to_tensor(image)
    shape, channels = tf.shape(image), len(manifest.mean)
    rows = pixels.normalize_rows(tf.reshape(image, [-1, shape[-3], shape[-2] * channels]), mean, std)
    if size is not None:
        row_size = tf.reshape(tf.cast(size, tf.int32), [-1, 2]) * [1, channels]
        rows = tf.where(real_pixels(row_size, shape[-3], shape[-2] * channels), rows, 0.0)
    elif manifest.settings.pads:
        raise UsageError("These images are padded, so normalize() needs batch['size'] to keep the padding at 0.")
    return tf.ensure_shape(tf.reshape(tf.cast(rows, dtype), shape), image.shape)
