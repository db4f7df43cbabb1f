"""One worker's epoch as batches of records that are still encoded.

A group is the images that may share a batch. Tracks are read side by side, and the groups of one track in turn. Within
a group, lanes are read side by side, and the shards of one lane in turn. So at most tracks x lanes files are open.
The graph has one track and one lane, which loops repeat: a copy for each would take seconds to trace and optimize.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from beam_pipeline.format.manifest import Shard
from beam_pipeline.reader.schedule import Schedule
from beam_pipeline.reader.tfdata.order import Seeds, lanes_of, mixed_order, tracks_of
from beam_pipeline.reader.tfdata.shards import ShardReader
from beam_pipeline.reader.tfdata.shares import share_of

_OPEN_FILES = 128  # half of macOS's usual limit
_MOST_LANES = 32


class StepRecords(NamedTuple):
    records: tf.Tensor  # serialized Examples
    shards: tf.Tensor  # the path of each one's shard
    real: tf.Tensor  # how many are not filler
    rows: tf.Tensor  # of the batch, which repeats records to have that many
    group: tf.Tensor
    repeats: tf.Tensor  # for each record, 0 unless a selection has it several times

    @classmethod
    def of(
        cls, records: tf.Tensor, shards: tf.Tensor, real: tf.Tensor, rows: tf.Tensor, group: tf.Tensor
    ) -> "StepRecords":
        return cls(records, shards, real, rows, group, tf.zeros_like(records, tf.int64))


class Streams:
    def __init__(
        self,
        reader: ShardReader,
        groups: Sequence[Sequence[Shard]],
        schedule: Schedule,
        worker: int,
        shuffle_bytes: int,
    ) -> None:
        """With `shuffle_bytes` of 0, there are no shuffle buffers."""
        self._reader, self._schedule, self._worker = reader, schedule, worker
        self._tracks = tracks_of(schedule.steps, _OPEN_FILES)
        lanes = [lanes_of(shards, min(_MOST_LANES, _OPEN_FILES // len(self._tracks))) for shards in groups]
        self._lane_count = max(map(max, lanes)) + 1
        self._stretches = [schedule.share(group, worker) for group in range(len(groups))]
        self._buffers = _buffer_records(groups, self._stretches, shuffle_bytes) if shuffle_bytes else None

        every = [shard for shards in groups for shard in shards]
        self._paths = tf.constant([f"{reader.root}/{shard.path}" for shard in every])
        self._counts, self._sizes = _ints([shard.count for shard in every]), _ints([shard.bytes for shard in every])
        self._lanes = _ints([lane for numbers in lanes for lane in numbers])
        self._group_of = _ints([group for group, shards in enumerate(groups) for _ in shards])

    def epoch(self, seeds: Seeds) -> tf.data.Dataset:
        """Elements are Steps."""
        members = tf.ragged.constant(self._tracks, tf.int64)
        steps = _ints([sum(self._schedule.steps[group] for group in track) for track in self._tracks])

        def track(number: tf.Tensor) -> tf.data.Dataset:
            groups = tf.random.experimental.stateless_shuffle(members[number], seeds.of("track", number))
            return tf.data.Dataset.from_tensor_slices(groups).flat_map(lambda group: self._steps(group, seeds))

        def leftover(group: tf.Tensor, position: tf.Tensor, real: tf.Tensor) -> tf.data.Dataset:
            record = self._records(group, tf.stack([position, position + 1]), seeds).batch(1)
            return record.map(lambda records, shards: StepRecords.of(records, shards, real, _ints(1), group))

        mixed = _side_by_side(track, steps, len(self._tracks), seeds.of("steps"))
        if not (leftovers := self._schedule.leftovers(self._worker)):
            return mixed
        columns = tuple(_ints(list(map(int, column))) for column in zip(*leftovers, strict=True))
        return mixed.concatenate(tf.data.Dataset.from_tensor_slices(columns).flat_map(leftover))

    def _steps(self, group: tf.Tensor, seeds: Seeds) -> tf.data.Dataset:
        size, steps = _ints(self._schedule.sizes)[group], _ints(self._schedule.steps)[group]
        start, stop = tf.unstack(_ints(self._stretches)[group])
        # A worker with no image in this group still takes a step, and reads one record as filler.
        records = self._records(group, tf.stack([start, tf.maximum(stop, start + 1)]), seeds)
        if self._buffers:
            records = _shuffled(records, _ints(self._buffers)[group], seeds.of(f"buffer/{self._worker}", group))

        def with_filler(number: tf.Tensor, batch: tuple[tf.Tensor, ...]) -> tf.data.Dataset:
            """A worker with no image left for the last step repeats its last batch as filler."""
            left = stop - start - number * size
            turns = tf.range(1 + tf.cast(left <= size, tf.int64))
            reals = tf.clip_by_value(left - turns * size, 0, size)
            rows = tf.minimum(_ints(self._schedule.rows)[group] - (number + turns) * size, size)
            repeated = tf.data.Dataset.from_tensors((*batch[:2], group)).repeat()
            return tf.data.Dataset.zip(tf.data.Dataset.from_tensor_slices((reals, rows)), repeated)

        batches = records.batch(size).enumerate().flat_map(with_filler).take(steps)
        return batches.map(lambda counts, batch: StepRecords.of(batch[0], batch[1], counts[0], counts[1], batch[2]))

    def _records(self, group: tf.Tensor, stretch: tf.Tensor, seeds: Seeds) -> tf.data.Dataset:
        own = tf.where(tf.equal(self._group_of, group))[:, 0]
        share = share_of(tf.gather(self._counts, own), tf.gather(self._sizes, own), stretch, seeds.of("line", group))
        line = tf.gather(own, share.shards)
        paths, counts, lanes = (tf.gather(column, line) for column in (self._paths, self._counts, self._lanes))

        def lane(number: tf.Tensor) -> tf.data.Dataset:
            chosen = tf.where(tf.equal(lanes, number) & (share.takes > 0))[:, 0]
            pieces = tuple(tf.gather(column, chosen) for column in (paths, share.starts, counts, share.takes))
            return tf.data.Dataset.from_tensor_slices(pieces).flat_map(lambda *piece: self._reader.read(share, *piece))

        sizes = tf.math.unsorted_segment_sum(share.takes, lanes, self._lane_count)
        return _side_by_side(lane, sizes, self._lane_count, seeds.of(f"mix/{self._worker}", group))


def _ints(values: Any) -> tf.Tensor:
    return tf.constant(values, tf.int64)


def _buffer_records(groups: Sequence[Sequence[Shard]], stretches: list[tuple[int, int]], total_bytes: int) -> list[int]:
    """Each buffer holds the same fraction of its group, so that together they hold `total_bytes`."""
    counts = [sum(shard.count for shard in shards) for shards in groups]
    heaviest = [max(shard.bytes / shard.count for shard in shards) for shards in groups]
    fraction = total_bytes / sum(count * size for count, size in zip(counts, heaviest, strict=True))
    return [
        max(1, min(stop - start, int(count * fraction))) for count, (start, stop) in zip(counts, stretches, strict=True)
    ]


def _side_by_side(
    make: Callable[[tf.Tensor], tf.data.Dataset], lengths: tf.Tensor, count: int, seed: tf.Tensor
) -> tf.data.Dataset:
    """Mixes `make(0)` to `make(count - 1)`, each of which lasts from the first element to the last."""
    if count == 1:
        return make(_ints(0))
    specs = []

    def variant(number: tf.Tensor) -> tf.Tensor:
        specs.append((dataset := make(number)).element_spec)
        return tf.data.experimental.to_variant(dataset)

    variants = tf.map_fn(variant, tf.range(count, dtype=tf.int64), fn_output_signature=tf.variant)
    datasets = [tf.data.experimental.from_variant(each, specs[0]) for each in tf.unstack(variants, count)]
    return tf.data.Dataset.choose_from_datasets(datasets, mixed_order(lengths, seed))


def _shuffled(records: tf.data.Dataset, buffer: tf.Tensor, seed: tf.Tensor) -> tf.data.Dataset:
    """`Dataset.shuffle` mixes the global seed into its own; the bare op does not."""
    variant = tf.raw_ops.ShuffleDataset(
        input_dataset=tf.data.experimental.to_variant(records),
        buffer_size=buffer,
        seed=seed[0],
        seed2=seed[1],
        reshuffle_each_iteration=False,
        output_types=[tf.string, tf.string],
        output_shapes=[[], []],
    )
    return tf.data.experimental.from_variant(variant, records.element_spec)
