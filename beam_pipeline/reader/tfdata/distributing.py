"""Batches for the replicas of a tf.distribute strategy."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from beam_pipeline.errors import UsageError
from beam_pipeline.reader.arguments import whole_number
from beam_pipeline.reader.request import Keywords
from beam_pipeline.text import some


def distribute(
    batches: Callable[[Keywords, int], tf.data.Dataset],
    strategy: tf.distribute.Strategy,
    size: int | None,
    options: dict[str, Any],
) -> Any:
    """`batches` takes one replica's keywords, and how many replicas divide each batch.

    `size`, and `batch_pixels` among the options, are for all replicas together.
    """
    replicas = strategy.num_replicas_in_sync
    if taken := options.keys() & {"batch_size", "num_workers", "worker_index", "device"}:
        raise UsageError(f"The strategy decides {some(sorted(taken))}. Leave that out of distribute().")
    given = Keywords(**options)
    if (size is None) == (given.batch_pixels is None):
        raise UsageError("distribute() takes either global_batch_size or batch_pixels, for all replicas together.")
    if size is None:
        given = given._replace(batch_pixels=max(1, whole_number("batch_pixels", given.batch_pixels, 1) // replicas))
    elif whole_number("global_batch_size", size, 1) % replicas:
        raise UsageError(f"global_batch_size must be a multiple of the {replicas} replicas; found {size}.")
    else:
        given = given._replace(batch_size=size // replicas)

    if replicas == 1 or len(strategy.extended.worker_devices) == replicas:  # one process; Keras learns the length
        return strategy.experimental_distribute_dataset(batches(given, replicas))

    def for_worker(context: tf.distribute.InputContext) -> tf.data.Dataset:
        workers = context.num_input_pipelines
        own = batches(given._replace(num_workers=workers, worker_index=context.input_pipeline_id), replicas // workers)
        return own if workers == replicas else divided(own, replicas // workers)

    return strategy.distribute_datasets_from_function(for_worker)


def divided(batches: tf.data.Dataset, parts: int) -> tf.data.Dataset:
    """Each batch as that many equal ones, whatever its size."""

    def stacked(column: tf.Tensor) -> tf.Tensor:
        return tf.stack(tf.split(column, parts))

    return batches.map(lambda *batch: tf.nest.map_structure(stacked, batch[0] if len(batch) == 1 else batch)).unbatch()
