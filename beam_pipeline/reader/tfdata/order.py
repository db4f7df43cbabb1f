"""The order in which tf.data reads groups and shards.

It follows from stateless random ops, so neither a global seed nor an earlier pass can change it.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import tensorflow as tf

from beam_pipeline.format.manifest import Shard
from beam_pipeline.text import stable_hash

_ROUND = 4096  # picks that are ordered at a time, which bounds memory
_MOST_ROUNDS = 2**24


@dataclass(frozen=True)
class Seeds:
    key: str
    epoch: tf.Tensor

    def of(self, purpose: str, number: tf.Tensor | int = 0) -> tf.Tensor:
        """`number` is a group's or a track's. Small amounts may be added to both halves for further seeds."""
        own = tf.constant(stable_hash(f"{self.key}/{purpose}") >> 1, tf.int64) + tf.cast(number, tf.int64) * 2**48
        return tf.stack([own, self.epoch * _MOST_ROUNDS])


@tf.function(input_signature=[tf.TensorSpec([None], tf.int64), tf.TensorSpec([2], tf.int64)], autograph=False)
def mixed_order(counts: tf.Tensor, seed: tf.Tensor) -> tf.data.Dataset:
    """Yields each position `i` exactly `counts[i]` times, evenly spread from first to last but in random order."""
    rounds = tf.reduce_sum(counts) // _ROUND + 1
    phases = tf.random.stateless_uniform(tf.shape(counts), seed, 0, rounds, tf.int64)

    def picks(number: tf.Tensor) -> tf.Tensor:
        shares = (counts * (number + 1) + phases) // rounds - (counts * number + phases) // rounds
        owner = tf.repeat(tf.range(tf.size(counts, tf.int64)), shares)
        turn = tf.range(tf.size(owner, tf.int64)) - tf.gather(tf.cumsum(shares, exclusive=True), owner)
        jitter = tf.random.stateless_uniform(tf.shape(owner), seed + tf.stack([1, number]), dtype=tf.float64)
        moment = (tf.cast(turn, tf.float64) + jitter) / tf.cast(tf.gather(shares, owner), tf.float64)
        return tf.gather(owner, tf.argsort(moment))

    return tf.data.Dataset.range(rounds).map(picks).unbatch()


def tracks_of(steps: Sequence[int], most: int) -> list[list[int]]:
    """The groups of each track. Where there are too many for a track each, the smallest share."""
    tracks: list[list[int]] = [[] for _ in steps[:most]]
    for group in sorted(range(len(steps)), key=lambda group: -steps[group]):
        min(tracks, key=lambda track: sum(steps[member] for member in track)).append(group)
    return [track for track in tracks if track]


def lanes_of(shards: Sequence[Shard], most: int) -> list[int]:
    """Gives each shard a lane. Lanes are read side by side, and the shards of one lane in turn.

    Shards that arrived together are alike. Where there are too many for a lane each, every arrival gets
    lanes of its own as far as they go, so that a class which came later lasts through the whole epoch.
    """
    if len(shards) <= most:
        return list(range(len(shards)))
    arrivals = defaultdict(list)
    for position, shard in enumerate(shards):
        arrivals[shard.since].append(position)
    ordered = [arrivals[since] for since in sorted(arrivals)]
    lanes, spare, first = [0] * len(shards), max(0, most - len(ordered)), 0
    for number, positions in enumerate(ordered):
        width = 1 + spare * len(positions) // len(shards)
        for turn, position in enumerate(positions):
            lanes[position] = first + turn % width if spare else number * most // len(ordered)
        first += width
    return lanes
