"""Which records each worker takes at each step.

Everything follows from the manifest's counts and from stateless random ops. Workers therefore agree
without talking, and neither a global seed nor an earlier pass can change an order.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import tensorflow as tf

from beam_pipeline.errors import UsageError
from beam_pipeline.format.manifest import Shard
from beam_pipeline.format.samples import stable_hash
from beam_pipeline.settings import MAX_SIDE, Shape

DEFAULT_BATCH_SIZE = 32
_ROUND = 4096  # picks that are ordered at a time, which bounds memory
_MOST_ROUNDS = 2**24
MOST_EPOCHS = 2**38


def whole_number(name: str, value: int, low: int, high: float = float("inf")) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or not low <= value <= high:
        span = f"of at least {low}" if high == float("inf") else f"from {low} to {high}"
        raise UsageError(f"{name} must be a whole number {span}; found {value!r}.")
    return int(value)


def checked_size(output_size: Any) -> Shape | None:
    if output_size is None:
        return None
    try:
        height, width = output_size
    except (TypeError, ValueError):
        raise UsageError(f"output_size must be (height, width), such as (224, 224); found {output_size!r}.") from None
    return whole_number("output_size's height", height, 1, MAX_SIDE), whole_number(
        "output_size's width", width, 1, MAX_SIDE
    )


class PixelBudget(NamedTuple):
    """`batch_pixels` for batches that several replicas will divide evenly."""

    pixels: int  # of each replica
    replicas: int = 1


def batch_sizes(
    shapes: Sequence[Shape] | None, batch_size: int | None, batch_pixels: int | PixelBudget | None
) -> int | tuple[int, ...]:
    """One size, or one for each group. `shapes` are those of the groups' batches, and None for ragged ones."""
    if batch_pixels is None:
        return DEFAULT_BATCH_SIZE if batch_size is None else whole_number("batch_size", batch_size, 1)
    if batch_size is not None:
        raise UsageError("batch_pixels takes the place of batch_size. Give one or the other.")
    if shapes is None:
        raise UsageError("Ragged batches have no shape to count batch_pixels by. Give batch_size.")
    if not isinstance(batch_pixels, PixelBudget):
        batch_pixels = PixelBudget(whole_number("batch_pixels", batch_pixels, 1))
    return tuple(batch_pixels.replicas * max(1, batch_pixels.pixels // (height * width)) for height, width in shapes)


@dataclass(frozen=True)
class Schedule:
    """A group is the images that may share a batch: one bucket, or all of them where buckets are mixed."""

    counts: tuple[int, ...]  # images in each group
    batch_size: int | tuple[int, ...]  # each worker's: for all groups, or for each
    num_workers: int
    remainder: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "num_workers", whole_number("num_workers", self.num_workers, 1))
        if self.remainder not in ("short", "pad", "drop"):
            raise UsageError(f"remainder must be 'short', 'pad' or 'drop'; found {self.remainder!r}.")
        if not sum(self.steps):
            count, size = max(zip(self.counts, self.sizes, strict=True))
            raise UsageError(
                f"remainder='drop' would leave no batch: a step takes {size * self.num_workers} images, "
                f"and the largest bucket has {count}. Use smaller batches, or remainder='pad'."
            )

    @property
    def sizes(self) -> tuple[int, ...]:
        return self.batch_size if isinstance(self.batch_size, tuple) else (self.batch_size,) * len(self.counts)

    @property
    def steps(self) -> list[int]:
        rows = zip(self.counts, (size * self.num_workers for size in self.sizes), strict=True)
        return [count // each if self.remainder == "drop" else -(-count // each) for count, each in rows]

    @property
    def fills(self) -> bool:
        return self.remainder == "pad" or (self.remainder == "short" and self.num_workers > 1)

    @property
    def weight_scale(self) -> float:
        """Rows over real rows in an epoch.

        Keras divides a loss by all rows, and this undoes that. One factor for the whole epoch, unlike
        one for each batch, keeps every image's weight equal, and so keeps weighted metrics right too.
        """
        rows = sum(steps * size for steps, size in zip(self.steps, self.sizes, strict=True)) * self.num_workers
        return rows / sum(self.counts) if self.fills else 1.0

    def share(self, group: int, worker: int) -> tuple[int, int]:
        """The worker's stretch of a group's records. Stretches are so even that only a last batch can be short."""
        count = self.counts[group]
        return worker * count // self.num_workers, (worker + 1) * count // self.num_workers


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
