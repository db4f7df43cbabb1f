"""A class for each pixel."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from beam_pipeline.filesystems.folder import Stamp
from beam_pipeline.tally import Smallest
from beam_pipeline.targets.batch_keys import BatchKey, Raster
from beam_pipeline.targets.features import Feature, Features
from beam_pipeline.targets.kind import ColumnType, StoredImage, TargetCounts, TargetKind

if TYPE_CHECKING:
    from beam_pipeline.format.manifest import Overview
    from beam_pipeline.planning.dataset import DatasetPlan


class MaskFile(NamedTuple):
    """An image's mask, as it was listed. The writer of the image's record reads it."""

    path: bytes  # relative to the input, if it lies inside. A file's name need not be UTF-8
    size: int
    mtime_ns: int
    etag: str
    ctime_ns: int = 0
    sha256: str = ""  # to compare with a copy's mask, and once only its change time has moved
    locator: str = ""  # if it is in an archive

    @property
    def is_drawn(self) -> bool:
        return self == DRAWN

    @property
    def stamp(self) -> Stamp:
        return Stamp(self.size, self.mtime_ns, self.etag, self.ctime_ns, self.locator)


DRAWN = MaskFile(b"", 0, 0, "")  # stands for the mask that --segment classes draws from the image's objects


@dataclass
class MaskCounts(TargetCounts):
    values: Counter[tuple[str | None, int]] = field(default_factory=Counter)  # images, by split and value
    with_255: Counter[bool] = field(default_factory=Counter)  # images, by whether they have a class other than 0 too
    examples: Smallest[str] = field(default_factory=lambda: Smallest(1))  # likewise

    def add(self, kind: TargetKind, pairs: Sequence[tuple[Any, StoredImage]]) -> None:
        super().add(kind, pairs)
        self.values.update((image.split, value) for _, image in pairs for value in image.mask_values)
        for _, image in pairs:
            if Segmentation.NONE in image.mask_values:
                self.with_255[has_class := not {*image.mask_values} <= {0, Segmentation.NONE}] += 1
                self.examples.add(has_class, image.path)

    def describe(self, splits: list[str], dataset: DatasetPlan) -> dict[str, Any]:
        values = sorted({value for _, value in self.values})
        counts = {split: [self.values[split, value] for value in values] for split in splits if values}
        return {"mask_classes": dataset.mask_classes(values), "mask_values": values, "mask_counts": counts}


class Segmentation(TargetKind):
    """A grey PNG of the stored image's size, under DeepLab's names. The shard writer adds it."""

    ENCODED = Feature("image/segmentation/class/encoded", "string")
    FORMAT = Feature("image/segmentation/class/format", "string")
    NONE = 255  # in padding, and all over an image without a mask

    name, noun = "segmentation", "a mask"
    value_class, counts_class = MaskFile, MaskCounts
    column_type: ClassVar[ColumnType] = {
        "path": "binary",
        "size": "int64",
        "mtime_ns": "int64",
        "etag": "string",
        "ctime_ns": "int64",
        "sha256": "string",
        "locator": "string",
    }

    def features(self, value: MaskFile | None, ids: Mapping[str, int], image: StoredImage) -> Features:
        return {self.FORMAT: b"png"} if value else {self.FORMAT: [], self.ENCODED: []}

    def batch_keys(self, dataset: Overview) -> Sequence[BatchKey]:
        return [Raster(self.name, self.ENCODED, self.NONE)]

    def summary(self, manifest: Mapping[str, Any]) -> str:
        return "masks"
