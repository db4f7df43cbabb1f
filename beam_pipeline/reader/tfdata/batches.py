"""The chain of tf.data steps behind `ImageDataset.batches`."""

import secrets
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from beam_pipeline.errors import UsageError
from beam_pipeline.reader.augment_rules import AugmentCall
from beam_pipeline.reader.request import BatchRequest
from beam_pipeline.reader.schedule import MOST_EPOCHS
from beam_pipeline.reader.selection.chosen import ChosenShard
from beam_pipeline.reader.storage.files import Files
from beam_pipeline.reader.tfdata.augmenting import GraphAugmenter, centre, centred_targets
from beam_pipeline.reader.tfdata.decoding import Change, Decoder
from beam_pipeline.reader.tfdata.order import Seeds
from beam_pipeline.reader.tfdata.planned import PlannedSteps
from beam_pipeline.reader.tfdata.shards import ShardReader
from beam_pipeline.reader.tfdata.streams import Streams


def batches(files: Files, request: BatchRequest, device: str | None) -> tf.data.Dataset:
    manifest, groups, schedule = request.manifest, request.groups, request.schedule
    if schedule.num_workers > 1 or request.start_step:
        request.check_epoch_is_known()
    if not isinstance(device, str | None):
        raise UsageError(f"device must name one of TensorFlow's, such as '/gpu:0'; found {device!r}.")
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
    if not files.is_streamed and not isinstance(groups.all_shards[0], ChosenShard):
        return _delivered(decoder.decoded(_steps_of_whole_shards(files, request), _finisher(request)), request, device)
    planned = PlannedSteps(files, request)
    dataset = decoder.decoded(planned.numbered(_epoch_numbers(request)), _finisher(request))
    return planned.raising_own_errors(_delivered(dataset, request, device))


def _steps_of_whole_shards(files: Files, request: BatchRequest) -> tf.data.Dataset:
    """Each with the number of its epoch. No Python takes part in reading them."""
    version, buffers = request.manifest.version, request.shuffle_bytes if request.shuffle else 0
    streams = Streams(ShardReader(files, version), request.groups.shards, request.schedule, request.worker, buffers)

    @tf.autograph.experimental.do_not_convert
    def numbered_steps(number: tf.Tensor) -> tf.data.Dataset:
        seeds = Seeds(f"{version}/{request.seed}", number) if request.shuffle else Seeds("", tf.zeros_like(number))
        return tf.data.Dataset.zip(streams.epoch(seeds), tf.data.Dataset.from_tensors(number).repeat())

    # Before decoding, so that skipped images are only read.
    return _epoch_numbers(request).flat_map(numbered_steps).skip(request.start_step)


def _delivered(dataset: tf.data.Dataset, request: BatchRequest, device: str | None) -> tf.data.Dataset:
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
