"""The description of one version of a dataset."""

import dataclasses
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from beam_pipeline.errors import DatasetError, UsageError
from beam_pipeline.format import names, upgrade
from beam_pipeline.format.buckets import Buckets
from beam_pipeline.format.decisions import UNDECIDED, Decisions
from beam_pipeline.options.limits import Shape
from beam_pipeline.options.settings import Settings
from beam_pipeline.options.split_names import split_order
from beam_pipeline.text import printable, quoted

FORMAT = 3
DUPLICATE_COUNTS = ("groups", "extra_copies", "across_splits", "across_classes", "across_annotations")
CHANGE_COUNTS = ("added", "changed", "removed")


@dataclass(frozen=True)
class Shard:
    path: str
    split: str
    shape: Shape
    count: int
    bytes: int
    sha256: str
    table: str  # the part of the files table that has this shard's rows, in record order
    since: int = 1  # the version in which its images arrived or were last mixed

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Shard":
        return cls(**_known(cls, stored | {"shape": tuple(stored["shape"])}))


class ShardEntry(NamedTuple):
    """All that a manifest says of one shard."""

    shard: Shard
    table_sha256: str


@dataclass(frozen=True, kw_only=True)
class Overview:
    """The keys of a manifest that do not grow with its shards. docs/format.md says what each holds.

    A new key needs a default, which must be true of every dataset that was written without it.
    """

    format: int
    version: int
    created: str = ""
    run: str = ""
    settings: Settings
    layout: str = ""
    layout_rules: int = 1
    split_folders: list[str] = field(default_factory=list)
    takes_masks_as_images: bool = False
    archives: dict[str, Any] = field(default_factory=dict)
    decided: Decisions = UNDECIDED
    listing: str = ""
    classes: list[str]
    buckets: Buckets  # also the keys `scales_to_bucket` and `feeders`
    image_sizes: list[Shape | None] = field(default_factory=list)
    mean: list[float]
    std: list[float]
    waste: float = 0.0
    shrunk_to_fit: int = 0
    pixels_kept: float | None = None
    worst_losses: list[dict[str, Any]] = field(default_factory=list)
    measured: dict[str, list[float]]
    fitted: dict[str, Any]
    counts: dict[str, int]
    class_counts: dict[str, list[int]]
    named_images: int = 0
    target_counts: dict[str, dict[str, int]] = field(default_factory=dict)
    tags: list[str] = field(default_factory=list)
    tag_counts: dict[str, list[int]] = field(default_factory=dict)
    values: list[str] = field(default_factory=list)
    value_ranges: list[dict[str, Any]] = field(default_factory=list)
    sample_texts: list[dict[str, str]] = field(default_factory=list)
    tables: list[dict[str, Any]] = field(default_factory=list)
    annotations: list[dict[str, str]] = field(default_factory=list)
    object_classes: list[str] = field(default_factory=list)
    object_counts: dict[str, list[int]] = field(default_factory=dict)
    category_ids: dict[str, list[int | None]] = field(default_factory=dict)
    most_boxes: dict[str, int] = field(default_factory=dict)
    box_counts: dict[str, int] = field(default_factory=dict)
    mask_classes: list[str] = field(default_factory=list)
    mask_values: list[int] = field(default_factory=list)
    mask_counts: dict[str, list[int]] = field(default_factory=dict)
    reasons: dict[str, int] = field(default_factory=dict)
    repairs: dict[str, int] = field(default_factory=dict)
    non_srgb: int = 0
    duplicates: dict[str, int] = field(default_factory=lambda: dict.fromkeys(DUPLICATE_COUNTS, 0))
    look_alikes: dict[str, Any] | None = None
    changes: dict[str, int] = field(default_factory=lambda: dict.fromkeys(CHANGE_COUNTS, 0))
    warnings: list[str] = field(default_factory=list)
    transform: str
    report: str = ""


@dataclass(frozen=True, kw_only=True)
class Manifest(Overview):
    shards: list[Shard]
    files: list[str]
    absent: list[str] = field(default_factory=list)
    digests: dict[str, str]
    unknown_settings: list[str] = field(default_factory=list)  # not a key, but found as it is read

    def overview(self) -> Overview:
        return Overview(**_known(Overview, vars(self)))

    @property
    def splits(self) -> list[str]:
        return sorted({shard.split for shard in self.shards}, key=split_order)

    def only_size(self, bucket: Shape) -> Shape | None:
        """The stored size of a bucket's images, if they are known to have the same."""
        return self.image_sizes[self.buckets.index(bucket)]

    def paths(self) -> Iterator[str]:
        """Every file that this version needs."""
        for shard in self.shards:
            yield shard.path
            yield names.index(shard.path)
        yield from self.digests

    def to_json(self) -> dict[str, Any]:
        shards = [vars(shard) for shard in self.shards]
        keys = {name: value for name, value in vars(self).items() if name != "unknown_settings"}
        keys |= self.buckets.to_json()
        return {**keys, "settings": self.settings.to_json(), "decided": self.decided.to_json(), "shards": shards}

    def to_bytes(self) -> bytes:
        return json.dumps(self.to_json(), indent=1).encode() + b"\n"

    @classmethod
    def parse(cls, data: bytes, source: str) -> "Manifest":
        try:
            stored = json.loads(data)
            newer = stored["format"] > FORMAT
            manifest = None if newer else cls._from_json(stored)
        except UsageError as error:
            raise DatasetError(
                f"{quoted(source)} has a setting that this release does not know. {error} Upgrade beam-pipeline."
            ) from error
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise DatasetError(
                f"{quoted(source)} is damaged, or is not a manifest of beam-pipeline ({printable(repr(error)[:200])}). "
                "Restore it from a backup; manifest.json is a copy of the newest file in versions/."
            ) from error
        if manifest is None:
            raise DatasetError(
                f"{quoted(source)} has format {stored['format']}, and this release reads up to format {FORMAT}. "
                "Upgrade beam-pipeline."
            )
        return manifest

    @classmethod
    def _from_json(cls, stored: dict[str, Any]) -> "Manifest":
        typed = {
            "settings": (settings := Settings.from_json(stored["settings"])),
            "unknown_settings": upgrade.unknown_settings(stored),
            **upgrade.decisions(stored),
            "buckets": Buckets.from_json(stored),
            "image_sizes": upgrade.image_sizes(stored, settings),
            "shards": [Shard.from_json(shard) for shard in stored["shards"]],
        }
        manifest = cls(**_known(cls, stored | typed))
        tables = (shard.table for shard in manifest.shards)
        for path in (
            *manifest.paths(),
            *manifest.files,
            *manifest.absent,
            *tables,
            manifest.transform,
            manifest.report,
        ):
            if path.startswith("/") or "://" in path or ".." in path.split("/"):
                raise ValueError(f"the path {path} leads outside the dataset")
        return manifest


def _known(cls: type, stored: dict[str, Any]) -> dict[str, Any]:
    """Leaves out the keys of a later release, and lets missing ones take their defaults."""
    return {key.name: stored[key.name] for key in dataclasses.fields(cls) if key.name in stored}
