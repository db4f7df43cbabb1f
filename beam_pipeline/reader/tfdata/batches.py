"""The chain of tf.data steps behind `ImageDataset.batches`."""

import secrets
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from beam_pipeline.errors import UsageError
from beam_pipeline.reader.augment_rules import AugmentCall
from beam_pipeline.reader.files import Files
from beam_pipeline.reader.request import BatchRequest
from beam_pipeline.reader.schedule import MOST_EPOCHS
from beam_pipeline.reader.tfdata.augmenting import GraphAugmenter, centre, centred_targets
from beam_pipeline.reader.tfdata.decoding import Change, Decoder
from beam_pipeline.reader.tfdata.order import Seeds
from beam_pipeline.reader.tfdata.shards import ShardReader
from beam_pipeline.reader.tfdata.streams import Streams, open_file_limit


def batches(files: Files, request: BatchRequest, device: str | None) -> tf.data.Dataset:
    manifest, groups, schedule = request.manifest, request.groups, request.schedule
    if schedule.num_workers > 1 or request.start_step:
        request.check_epoch_is_known()
    if not isinstance(device, str | None):
        raise UsageError(f"device must name one of TensorFlow's, such as '/gpu:0'; found {device!r}.")
    buffers = request.shuffle_bytes if request.shuffle else 0
    decoder = Decoder(
        manifest,
        request.keys,
        shapes=groups.shapes,
        batch_sizes=None if schedule.remainder == "short" else schedule.sizes,
        fills=schedule.fills,
        normalize=request.normalize,
        change=_change(request),
        watches=request.augment is not None,
        seed=request.seed,
        mask=request.mask,
        max_boxes=request.max_boxes,
    )
    with files.noticing_pruning(manifest.version):
        files.provide_shards(groups.all_shards)
    reader = ShardReader(files, manifest.version)
    streams = Streams(reader, groups.shards, schedule, request.worker, buffers, open_file_limit(files.root))

    @tf.autograph.experimental.do_not_convert
    def numbered_steps(number: tf.Tensor) -> tf.data.Dataset:
        key = f"{manifest.version}/{request.seed}"
        seeds = Seeds(key, number) if request.shuffle else Seeds("", tf.zeros_like(number))
        return tf.data.Dataset.zip(streams.epoch(seeds), tf.data.Dataset.from_tensors(number).repeat())

    dataset = _epoch_numbers(request).flat_map(numbered_steps)
    dataset = dataset.skip(request.start_step)  # before decoding, so that skipped images are only read
    dataset = decoder.decoded(dataset, _finisher(request))
    length = request.pass_steps - request.start_step
    dataset = dataset.apply(tf.data.experimental.assert_cardinality(length)).with_options(_options())
    if device is None:
        return dataset.prefetch(2)
    dataset = dataset.apply(tf.data.experimental.prefetch_to_device(device, 2))
    dataset.cardinality = lambda: tf.constant(length, tf.int64)  # the copy forgets it, and no op may follow
    return dataset


def _change(request: BatchRequest) -> Change | None:
    manifest, keys, size = request.manifest, request.keys, request.output_size
    if request.augment is None:
        return (lambda image, own, _: (centre(image, size), centred_targets(keys, own, image, size))) if size else None
    buckets = {shard.shape for shard in request.groups.all_shards}
    own_size, *others = {manifest.only_size(bucket) for bucket in buckets}
    is_ragged = request.groups.shapes is None
    call = AugmentCall(request.augment, keys)
    return GraphAugmenter(call, len(manifest.mean), None if others else own_size, size, is_ragged)


def _finisher(request: BatchRequest) -> Callable[[dict[str, Any]], Any]:
    def finish(batch: dict[str, Any]) -> Any:
        if request.weights_by_label:
            batch["weight"] *= tf.gather(request.weights_by_label, batch["label"] + 1)
        return request.arranged(batch)

    return finish


def _epoch_numbers(request: BatchRequest) -> tf.data.Dataset:
    if request.reshuffles_each_pass:
        numbers = tf.data.Dataset.random(secrets.randbits(30), rerandomize_each_iteration=True)
        return numbers.take(request.epochs).map(lambda number: number % MOST_EPOCHS)
    first = request.epoch or 0
    return tf.data.Dataset.range(first, first + request.epochs)


def _options() -> tf.data.Options:
    options = tf.data.Options()
    options.deterministic = True
    options.autotune.enabled = False
    options.threading.max_intra_op_parallelism = 1  # whole batches run side by side
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF  # already divided
    return options
