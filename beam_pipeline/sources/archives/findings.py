"""What a build has concluded about the input's archives, for the stages after their members are listed."""

from dataclasses import dataclass, field
from typing import Any

from beam_pipeline.format.samples import ListingHashes


@dataclass(frozen=True)
class ArchiveFindings:
    places: dict[str, list[Any]] = field(default_factory=dict)  # the choices of placing.py
    gives: tuple[str, ...] = ()  # the roles that Parquet's rows and a WebDataset's keys have fields for
    classes: tuple[str, ...] = ()  # that they declare
    tag_divider: str | None = None
    tag_columns: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    hashes: ListingHashes = field(default_factory=ListingHashes)  # of the archives of labels outside the input
    indexes: frozenset[str] = frozenset()  # that are in use
    takes_files: bool = False  # images lie beside Parquet or a WebDataset, and the user has said that they belong

    def to_json(self) -> dict[str, Any]:
        """As the manifest has it. Empty for an input without archives."""
        stored = {"places": self.places, "gives": list(self.gives), "tag_divider": self.tag_divider}
        return stored | {"takes_files": self.takes_files} if self.indexes else {}
