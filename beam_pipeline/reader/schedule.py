"""How many steps an epoch has, and how many images each worker takes at each.

It all follows from the manifest's counts, so workers agree without talking.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from beam_pipeline.errors import UsageError
from beam_pipeline.settings import MAX_SIDE, Shape

DEFAULT_BATCH_SIZE = 32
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
