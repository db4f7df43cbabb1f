"""Which records of a group are a worker's in one epoch.

All workers line the group's shards up in one random order, and each takes its stretch of that line. The line is cut
into pools of whole shards, and the records within a pool change places at random. So a worker meets new images in
every epoch even if the group is one shard, and reads others' records only in the two pools at the ends of its stretch.
"""

from typing import NamedTuple

import tensorflow as tf

_POOL_BYTES = 128_000_000  # a full shard of the default size


class ShardShare(NamedTuple):
    """Vectors with an entry for each shard in the line, and `skipped`."""

    shards: tf.Tensor  # positions in the arguments of `share_of`
    starts: tf.Tensor  # the place of the shard's first record in the line
    takes: tf.Tensor  # how many of its records are the worker's
    skipped: tf.Tensor  # the places of other workers' records in the pools at both ends, ascending

    def mask(self, start: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
        """For each record of a shard that the worker reads, whether it is the worker's."""
        first, last = tf.unstack(tf.searchsorted(self.skipped, tf.stack([start, start + count])))
        return ~tf.scatter_nd(self.skipped[first:last, None] - start, tf.fill([last - first], True), [count])


def share_of(counts: tf.Tensor, sizes: tf.Tensor, stretch: tf.Tensor, seed: tf.Tensor) -> ShardShare:
    """`counts` and `sizes` have each shard's records and bytes. `stretch` is a start and a greater stop."""
    shards = _permutation(tf.size(counts, tf.int64), seed)
    counts, pools = tf.gather(counts, shards), tf.cumsum(tf.gather(sizes, shards), exclusive=True) // _POOL_BYTES
    ends = tf.cumsum(counts)
    starts = ends - counts

    def pool_at(place: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Its first place, the one after its last, and those in it that are not the worker's."""
        members = tf.equal(pools, pools[tf.searchsorted(ends, [place], side="right")[0]])
        start = tf.gather(starts, tf.argmax(members))
        count = tf.reduce_sum(counts * tf.cast(members, tf.int64))
        moved = start + _permutation(count, seed + tf.stack([1 + start, 0]))
        return start, start + count, start + tf.where((moved < stretch[0]) | (moved >= stretch[1]))[:, 0]

    (low, _, before), (_, high, after) = pool_at(stretch[0]), pool_at(stretch[1] - 1)
    skipped = tf.unique(tf.concat([before, after], 0)).y  # both ends may be in one pool
    others = tf.searchsorted(skipped, ends, out_type=tf.int64) - tf.searchsorted(skipped, starts, out_type=tf.int64)
    return ShardShare(shards, starts, (counts - others) * tf.cast((starts >= low) & (ends <= high), tf.int64), skipped)


def _permutation(count: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.argsort(tf.random.stateless_uniform([count], seed, dtype=tf.float64)), tf.int64)
