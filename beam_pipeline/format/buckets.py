"""A dataset's buckets, with all that decides which of them an image goes to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from beam_pipeline.options.limits import Shape


class Inlet(NamedTuple):
    """A shape that images are fitted to, and the position of the bucket that they then go to."""

    height: int
    width: int
    bucket: int


@dataclass(frozen=True)
class Buckets(Sequence[Shape]):
    """A first build plans them, and updates and served models keep to them. imaging/geometry.py applies them."""

    shapes: tuple[Shape, ...]
    # With `pad`, whether an image above the budget shrinks to its bucket. If not, it shrinks to the budget.
    scales_to_bucket: bool = False
    # Smaller shapes, whose images fill up a bucket that a few rare ones need.
    feeders: tuple[Inlet, ...] = ()

    def __getitem__(self, position: Any) -> Any:
        return self.shapes[position]

    def __iter__(self) -> Iterator[Shape]:
        return iter(self.shapes)

    def __len__(self) -> int:
        return len(self.shapes)

    @property
    def inlets(self) -> list[Inlet]:
        """Their order settles a tie between two of one area. Planned ones go from tall to wide."""
        own = [Inlet(*shape, position) for position, shape in enumerate(self.shapes)]
        return sorted([*own, *self.feeders], key=lambda it: (it.width / it.height, it)) if self.feeders else own

    def to_json(self) -> dict[str, Any]:
        """Keys of a manifest."""
        shapes, feeders = list(map(list, self.shapes)), list(map(list, self.feeders))
        return {"buckets": shapes, "scales_to_bucket": self.scales_to_bucket, "feeders": feeders}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Buckets":
        feeders = tuple(Inlet(*it) for it in stored.get("feeders", ()))
        return cls(tuple(map(tuple, stored["buckets"])), stored.get("scales_to_bucket", False), feeders)
