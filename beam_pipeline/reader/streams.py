"""One worker's epoch as batches of records that are still encoded."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from beam_pipeline.reader.schedule import Schedule, Seeds, lanes_of, mixed_order
from beam_pipeline.store.manifest import Shard

_OPEN_FILES = 256  # over all groups; a quarter of the usual limit
_MOST_LANES = 32
_READ_BUFFER = 64 << 10


@dataclass(frozen=True)
class Streams:
    root: str
    groups: Sequence[Sequence[Shard]]
    schedule: Schedule
    worker: int
    shuffle_bytes: int  # 0: no shuffle buffers

    def epoch(self, seeds: Seeds) -> tf.data.Dataset:
        """Elements are (records, how many of them are real, group)."""
        batches = [self._batches(group, seeds) for group in range(len(self.groups))]
        if len(batches) == 1:
            return batches[0]
        order = mixed_order(tf.constant(self.schedule.steps, tf.int64), seeds.of("steps"))
        return tf.data.Dataset.choose_from_datasets(batches, order)

    def _batches(self, group: int, seeds: Seeds) -> tf.data.Dataset:
        steps, (start, stop) = self.schedule.steps[group], self.schedule.share(group, self.worker)
        records = self._records(group, seeds)
        if self.shuffle_bytes:
            records = _shuffled(records, self._buffer_records(group), seeds.of("buffer", group, self.worker))
        batches = _in_batches(
            records, tf.constant(self.schedule.batch_size, tf.int64), tf.constant(group), tf.constant(1)
        )
        if stop - start <= (steps - 1) * self.schedule.batch_size:
            # This worker has no image for the last step, but must take it: any record will do as filler.
            filler = _read_shard(self._path(self.groups[group][0])).take(1)
            batches = batches.concatenate(
                _in_batches(filler, tf.constant(1, tf.int64), tf.constant(group), tf.constant(0))
            )
        return batches.take(steps)

    def _records(self, group: int, seeds: Seeds) -> tf.data.Dataset:
        shards = self.groups[group]
        lane_numbers = lanes_of(shards, min(_MOST_LANES, _OPEN_FILES // len(self.groups)))
        paths, skips, takes, lanes, sizes = _stretch(
            [self._path(shard) for shard in shards],
            [shard.count for shard in shards],
            lane_numbers,
            self.schedule.share(group, self.worker),
            seeds.of("line", group),
        )
        streams = [_read_lane(paths, skips, takes, tf.equal(lanes, lane)) for lane in range(max(lane_numbers) + 1)]
        if len(streams) == 1:
            return streams[0]
        return tf.data.Dataset.choose_from_datasets(streams, mixed_order(sizes, seeds.of("mix", group, self.worker)))

    def _buffer_records(self, group: int) -> int:
        """Each buffer holds the same fraction of its group, so that together they hold `shuffle_bytes`."""
        total = sum(
            count * max(shard.bytes / shard.count for shard in shards)
            for count, shards in zip(self.schedule.counts, self.groups, strict=True)
        )
        start, stop = self.schedule.share(group, self.worker)
        return max(1, min(stop - start, int(self.schedule.counts[group] * self.shuffle_bytes / total)))

    def _path(self, shard: Shard) -> str:
        return f"{self.root}/{shard.path}"


def _traced_once(*dtypes: tf.DType) -> Any:
    """For functions of vectors. A dataset may have hundreds of lanes, and tracing each would take seconds."""
    return tf.function(input_signature=[tf.TensorSpec([None], dtype) for dtype in dtypes], autograph=False)


@_traced_once(tf.string, tf.int64, tf.int32, tf.int64, tf.int64)
def _stretch(paths: tf.Tensor, counts: tf.Tensor, lanes: tf.Tensor, share: tf.Tensor, seed: tf.Tensor) -> Any:
    """All workers line the shards up in one random order, lane by lane, and each reads only its share of the line."""
    lane_count = tf.reduce_max(lanes) + 1
    lane_places = tf.argsort(tf.random.stateless_uniform([lane_count], seed))
    jitter = tf.random.stateless_uniform(tf.shape(lanes), seed + 1, dtype=tf.float64)
    order = tf.argsort(tf.cast(tf.gather(lane_places, lanes), tf.float64) + jitter)
    paths, counts, lanes = (tf.gather(column, order) for column in (paths, counts, lanes))
    starts = tf.cumsum(counts, exclusive=True)
    skips, ends = (tf.clip_by_value(share[edge] - starts, 0, counts) for edge in (0, 1))
    return paths, skips, ends - skips, lanes, tf.math.unsorted_segment_sum(ends - skips, lanes, lane_count)


@tf.function(autograph=False)
def _in_batches(records: tf.data.Dataset, size: tf.Tensor, group: tf.Tensor, is_real: tf.Tensor) -> tf.data.Dataset:
    return records.batch(size).map(lambda batch: (batch, tf.size(batch) * is_real, group))


@_traced_once(tf.string, tf.int64, tf.int64, tf.bool)
def _read_lane(paths: tf.Tensor, skips: tf.Tensor, takes: tf.Tensor, in_lane: tf.Tensor) -> tf.data.Dataset:
    chosen = tf.where(in_lane & (takes > 0))[:, 0]
    pieces = tf.data.Dataset.from_tensor_slices(tuple(tf.gather(column, chosen) for column in (paths, skips, takes)))
    return pieces.flat_map(lambda path, skip, take: _read_shard(path).skip(skip).take(take))


def _read_shard(path: tf.Tensor | str) -> tf.data.Dataset:
    """Reading past the good records fails with the shard's name, which TensorFlow's own error leaves out.

    A file that cannot be opened must fail before `ignore_errors` sees it, or it would be tried for ever.
    """

    def damaged(name: tf.Tensor) -> tf.Tensor:
        advice = "is damaged, or could not be read to its end. Run `beam-pipeline verify`, then `build` to restore it."
        with tf.control_dependencies([tf.Assert(tf.strings.length(name) < 0, ["The shard", name, advice])]):
            return tf.identity(name)

    opened = tf.data.FixedLengthRecordDataset(path, record_bytes=1, buffer_size=1).take(1)
    records = opened.flat_map(lambda _: tf.data.TFRecordDataset(path, buffer_size=_READ_BUFFER).ignore_errors(True))
    return records.concatenate(tf.data.Dataset.from_tensors(path).map(damaged))


def _shuffled(records: tf.data.Dataset, buffer: int, seed: tf.Tensor) -> tf.data.Dataset:
    """`Dataset.shuffle` mixes the global seed into its own; the bare op does not."""
    variant = tf.raw_ops.ShuffleDataset(
        input_dataset=tf.data.experimental.to_variant(records),
        buffer_size=buffer,
        seed=seed[0],
        seed2=seed[1],
        reshuffle_each_iteration=False,
        output_types=[tf.string],
        output_shapes=[[]],
    )
    return tf.data.experimental.from_variant(variant, records.element_spec)
