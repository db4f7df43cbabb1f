"""One new image through the repairs and the pixel path that the build used."""

import functools
from typing import Any

import tensorflow as tf

from beam_pipeline.errors import UsageError
from beam_pipeline.format.buckets import Buckets
from beam_pipeline.format.decisions import UNDECIDED, Decisions
from beam_pipeline.format.reasons import REASONS
from beam_pipeline.imaging.decoding.formats import BadImage
from beam_pipeline.imaging.decoding.repair import repair
from beam_pipeline.imaging.graph import pixels
from beam_pipeline.options.settings import Settings


def fit_one(
    data: bytes, buckets: Buckets, settings: Settings, decided: Decisions = UNDECIDED
) -> tuple[tf.Tensor, tf.Tensor]:
    """The uint8 pixels as they would be stored, and the position of their bucket."""
    function = _traced(buckets, settings)
    try:
        try:
            image, bucket = function(repair(data, settings, decided).data)
        except tf.errors.InvalidArgumentError:
            image, bucket = function(repair(data, settings, decided, lenient=True).data)
    except BadImage as bad:
        raise UsageError(f"The image cannot be used ({bad.reason}): {bad.detail or REASONS[bad.reason]}.") from bad
    return image, bucket


@functools.lru_cache(maxsize=8)
def _traced(buckets: Buckets, settings: Settings) -> Any:
    def place_and_render(data: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return pixels.place_and_render(data, pixels.Inlets.of(buckets), settings)

    return tf.function(place_and_render, input_signature=[tf.TensorSpec([], tf.string)], autograph=False)
