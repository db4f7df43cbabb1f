"""How many steps an epoch has, and how many images each worker takes at each.

It all follows from the manifest's counts, so workers agree without talking.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from beam_pipeline.errors import UsageError
from beam_pipeline.options.limits import Shape
from beam_pipeline.reader.arguments import whole_number

DEFAULT_BATCH_SIZE = 32
MOST_EPOCHS = 2**38


def batch_sizes(
    shapes: Sequence[Shape] | None, batch_size: int | None, batch_pixels: int | None, replicas: int = 1
) -> int | tuple[int, ...]:
    """One size, or one for each group, for that many replicas together. `shapes` is None for ragged batches."""
    if batch_pixels is None:
        return replicas * (DEFAULT_BATCH_SIZE if batch_size is None else whole_number("batch_size", batch_size, 1))
    if batch_size is not None:
        raise UsageError("batch_pixels takes the place of batch_size. Give one or the other.")
    if shapes is None:
        raise UsageError("Ragged batches have no shape to count batch_pixels by. Give batch_size.")
    pixels = whole_number("batch_pixels", batch_pixels, 1)
    return tuple(replicas * max(1, pixels // (height * width)) for height, width in shapes)


class Leftover(NamedTuple):
    """An image that is a worker's whole batch, in one of an epoch's last steps."""

    group: int
    position: int
    is_real: bool  # else another worker has it too, and here it is filler


@dataclass(frozen=True)
class Schedule:
    """A group is the images that may share a batch: one bucket, or all of them where buckets are mixed.

    Workers take equally many rows at each step, which a group's count seldom allows. So a group's last step has filler:
    10 images on 4 workers take 3 rows each, of which 2 are filler. That is up to workers - 1 for each group.

    With `may_pool`, the workers take 2 rows each instead. The 2 images left over join those of the other groups, and
    all are dealt out at the end, one to a worker at each step. Only the very last step then has filler.
    """

    counts: tuple[int, ...]  # images in each group
    batch_size: int | tuple[int, ...]  # each worker's: for all groups, or for each
    num_workers: int
    remainder: str
    may_pool: bool = False
    replicas: int = 1  # among which a worker divides each of its batches
    is_rest: bool = False  # of an epoch that has begun, which may be too little for a step

    def __post_init__(self) -> None:
        object.__setattr__(self, "num_workers", whole_number("num_workers", self.num_workers, 1))
        if self.remainder not in ("short", "pad", "drop"):
            raise UsageError(f"remainder must be 'short', 'pad' or 'drop'; found {self.remainder!r}.")
        if not self.epoch_steps and not self.is_rest:
            count, size = max(zip(self.counts, self.sizes, strict=True))
            raise UsageError(
                f"remainder='drop' would leave no batch: a step takes {size * self.num_workers} images, "
                f"and the largest bucket has {count}. Use smaller batches, or remainder='pad'."
            )

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return self.batch_size if isinstance(self.batch_size, tuple) else (self.batch_size,) * len(self.counts)

    @cached_property
    def rows(self) -> list[int]:
        """Those that each worker takes from each group, with filler and without leftovers."""
        units = [self.replicas] * len(self.counts) if self.remainder == "short" else self.sizes
        rounded = _down if self.remainder == "drop" or self._pools else _up
        return [rounded(count, unit * self.num_workers) * unit for count, unit in zip(self.counts, units, strict=True)]

    @cached_property
    def steps(self) -> list[int]:
        """Of each group, without those of leftovers."""
        return list(map(_up, self.rows, self.sizes))

    @property
    def epoch_steps(self) -> int:
        return sum(self.steps) + self._leftover_steps

    @property
    def never_read(self) -> list[int]:
        """The counts of the groups that `drop` leaves out whole, in every epoch."""
        pairs = zip(self.counts, self.steps, strict=True)
        return [count for count, steps in pairs if count and not steps and self.remainder == "drop"]

    @property
    def fills(self) -> bool:
        """Whether batches like these can have filler rows, whatever the counts."""
        return self.remainder == "pad" or (self.remainder == "short" and self.num_workers * self.replicas > 1)

    @cached_property
    def weight_scale(self) -> float:
        """Rows over real rows in an epoch.

        Keras divides a loss by all rows, and this undoes that. One factor for the whole epoch, unlike
        one for each batch, keeps every image's weight equal, and so keeps weighted metrics right too.
        """
        return (sum(self.rows) + self._leftover_steps) * self.num_workers / sum(self.counts) if self.fills else 1.0

    def share(self, group: int, worker: int) -> tuple[int, int]:
        """The worker's stretch of a group's records. Stretches are so even that only a last batch can be short."""
        count = self.rows[group] * self.num_workers if self._pools else self.counts[group]
        return worker * count // self.num_workers, (worker + 1) * count // self.num_workers

    def leftovers(self, worker: int) -> list[Leftover]:
        """The worker's, which follow the steps of all groups."""
        turns = range(worker, self._leftover_steps * self.num_workers, self.num_workers)
        return [Leftover(*self._pool[turn % len(self._pool)], turn < len(self._pool)) for turn in turns]

    @cached_property
    def _pools(self) -> bool:
        """Pooling adds steps, so it is done only where it saves filler."""
        filler = sum(-count % self.num_workers for count in self.counts)
        return self.may_pool and self.remainder == "short" and filler >= self.num_workers

    @cached_property
    def _pool(self) -> list[tuple[int, int]]:
        ends = (range(count - count % self.num_workers, count) for count in self.counts if self._pools)
        return [(group, position) for group, end in enumerate(ends) for position in end]

    @property
    def _leftover_steps(self) -> int:
        return _up(len(self._pool), self.num_workers)


def _down(number: int, divisor: int) -> int:
    return number // divisor


def _up(number: int, divisor: int) -> int:
    return -(-number // divisor)
