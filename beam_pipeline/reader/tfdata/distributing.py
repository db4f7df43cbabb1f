"""Batches for the replicas of a tf.distribute strategy."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from beam_pipeline.errors import UsageError
from beam_pipeline.reader.schedule import PixelBudget, whole_number
from beam_pipeline.text import some


def distribute(
    batches: Callable[..., tf.data.Dataset], strategy: tf.distribute.Strategy, size: int | None, options: dict[str, Any]
) -> Any:
    """`batches` takes the keywords of `ImageDataset.batches`. `size` and `batch_pixels` are for all replicas."""
    replicas = strategy.num_replicas_in_sync
    if taken := options.keys() & {"batch_size", "num_workers", "worker_index", "device"}:
        raise UsageError(f"The strategy decides {some(sorted(taken))}. Leave that out of distribute().")
    pixels = options.pop("batch_pixels", None)
    if (size is None) == (pixels is None):
        raise UsageError("distribute() takes either global_batch_size or batch_pixels, for all replicas together.")
    if size is not None and whole_number("global_batch_size", size, 1) % replicas:
        raise UsageError(f"global_batch_size must be a multiple of the {replicas} replicas; found {size}.")
    if replicas > 1 and options.get("remainder", "short") == "short":
        options["remainder"] = "pad"

    def for_replicas(count: int, **worker: int) -> tf.data.Dataset:
        if size is not None:
            return batches(batch_size=size // replicas * count, **worker, **options)
        budget = PixelBudget(max(1, whole_number("batch_pixels", pixels, 1) // replicas), count)
        return batches(batch_pixels=budget, **worker, **options)

    if replicas == 1 or len(strategy.extended.worker_devices) == replicas:  # one process; Keras learns the length
        return strategy.experimental_distribute_dataset(for_replicas(replicas))

    def for_worker(context: tf.distribute.InputContext) -> tf.data.Dataset:
        workers = context.num_input_pipelines
        own = for_replicas(replicas // workers, num_workers=workers, worker_index=context.input_pipeline_id)
        if workers == replicas:
            return own
        return divided(own, replicas // workers) if size is None else own.rebatch(size // replicas, drop_remainder=True)

    return strategy.distribute_datasets_from_function(for_worker)


def divided(batches: tf.data.Dataset, parts: int) -> tf.data.Dataset:
    """Each batch as that many equal ones, whatever its size."""

    def stacked(column: tf.Tensor) -> tf.Tensor:
        return tf.stack(tf.split(column, parts))

    return batches.map(lambda *batch: tf.nest.map_structure(stacked, batch[0] if len(batch) == 1 else batch)).unbatch()
