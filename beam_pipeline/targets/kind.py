"""The interface of a kind of target."""

from __future__ import annotations

import abc
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

from beam_pipeline.tally import Tally
from beam_pipeline.targets.batch_keys import BatchKey
from beam_pipeline.targets.features import Features

if TYPE_CHECKING:
    from beam_pipeline.format.manifest import Overview
    from beam_pipeline.planning.dataset import DatasetPlan

# Arrow's name for a type; a list of one such, for a list; or a dict of them, for a struct.
ColumnType = str | list["ColumnType"] | dict[str, "ColumnType"]


class View(NamedTuple):
    """The part of the upright source that the stored pixels show. Boxes and masks follow it."""

    window: tuple[float, float, float, float]  # x0, y0, x1, y1
    size: tuple[int, int]  # as stored


class StoredImage(NamedTuple):
    """What a kind is told of the image that a value belongs to."""

    path: str
    split: str | None
    view: View | None = None  # in a dataset with annotations or masks
    mask_values: tuple[int, ...] = ()  # those that its stored mask has


@dataclass
class TargetCounts(Tally):
    """Of one kind, over the finished images. A kind that has more to say in the manifest subclasses it."""

    having: Counter[str | None] = field(default_factory=Counter)  # images, by split

    def add(self, kind: TargetKind, pairs: Sequence[tuple[Any, StoredImage]]) -> None:
        """Takes the values that are not empty, with their images."""
        self.having.update(image.split for value, image in pairs if kind.is_present(value))

    def describe(self, splits: list[str], dataset: DatasetPlan) -> dict[str, Any]:
        """Keys of the manifest, also for a dataset without this kind."""
        return {}


class TargetKind(abc.ABC):
    name: ClassVar[str]  # its field in `Targets`, its column in the files table, and its role in --column
    noun: ClassVar[str]  # what one image has, such as "a caption"

    # How a table's cells give it, if they can: one name, one text, a list of names, or a number from each column.
    cells: ClassVar[Literal["name", "text", "names", "numbers"] | None] = None
    column_type: ClassVar[ColumnType]
    value_class: ClassVar[Any] = None  # the named tuple, if the column is a struct
    names_key: ClassVar[str | None] = None  # of the manifest's list that gives its names their ids
    is_optional: ClassVar[bool] = True  # the manifest's `target_counts` has it if the dataset does
    counts_class: ClassVar[type[TargetCounts]] = TargetCounts

    @abc.abstractmethod
    def features(self, value: Any, ids: Mapping[str, int], image: StoredImage) -> Features:
        """The value as a record holds it. It must name every feature of the kind; an empty list stands for none."""

    @abc.abstractmethod
    def batch_keys(self, dataset: Overview) -> Sequence[BatchKey]: ...

    def is_in(self, dataset: Overview) -> bool:
        return self.name in dataset.target_counts

    def is_present(self, value: Any) -> bool:
        """Whether a value gives a model anything to learn."""
        return any(number is not None for number in value) if self.cells == "numbers" else bool(value)

    def names_in(self, value: Any) -> Iterable[str]:
        """Those that have an id. Takes a value that is not empty."""
        return ()

    def plain(self, value: Any) -> Any:
        """In built-in types, for the digest that tells whether a shard has been written already."""
        return tuple(value) if self.value_class and value else value

    def summary(self, manifest: Mapping[str, Any]) -> str:
        """Follows "500 images with"."""
        return self.name
