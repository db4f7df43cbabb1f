"""The fields of a WebDataset key or a Parquet row. Only those in use are kept, since others may be private."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from beam_pipeline.options.label_types import Columns
from beam_pipeline.options.settings import Settings
from beam_pipeline.sources.tables.grid import folded

ABSENT = object()
_MOST_NAMED = 100


class IndexOptions(NamedTuple):
    """All of the settings that an index depends on."""

    columns: Columns = ()
    text_encoding: str = "utf-8"
    takes_text: bool = True  # from a WebDataset's .txt files, where no option gives one
    knows_keys: bool = True  # else a file beside an image is its annotation, and no tar is a WebDataset

    @classmethod
    def of(cls, settings: Settings) -> "IndexOptions":
        columns = () if settings.table else settings.column or ()
        return cls(columns, settings.text_encoding, not settings.has_text, not settings.is_annotated)

    @property
    def image_column(self) -> str | None:
        return next(iter(dict(self.columns).get("path", ())), None)

    @property
    def roles(self) -> dict[str, tuple[str, ...]]:
        return {role: names for role, names in self.columns if role != "path"}


@dataclass
class Schema:
    """What the keys or rows of one archive have."""

    roles: dict[str, tuple[str, ...]] = field(default_factory=dict)  # with the fields that they are taken from
    found: list[str] = field(default_factory=list)  # those of these fields that some key or row has
    names: list[str] = field(default_factory=list)  # of its fields, or of the first hundred
    classes: list[str] = field(default_factory=list)  # that its labels declare, in the order of their ids
    question: str = ""  # that only --column can answer. It follows the archive's name in a sentence
    other_image: str = ""  # a member that is left out, because its key has another image
    rival_labels: list[str] = field(default_factory=list)  # several fields of classes, none of which was chosen

    def note_names(self, row: Mapping[str, Any]) -> None:
        self.names += [name for name in row if name not in self.names][: _MOST_NAMED - len(self.names)]

    def cells(self, row: Mapping[str, Any]) -> dict[str, list[Any]]:
        values = {name: value_in(row, name) for names in self.roles.values() for name in names}
        self.found += [name for name, value in values.items() if value is not ABSENT and name not in self.found]
        return {
            role: [None if values[name] is ABSENT else values[name] for name in names]
            for role, names in self.roles.items()
        }


def key_in(row: Mapping[str, Any], name: str) -> str | None:
    """As with a table's columns, case and spaces count only where two would fit."""
    return name if name in row else next((key for key in row if folded(key) == folded(name)), None)


def value_in(row: Any, name: str) -> Any:
    """meta.species is the field species inside the field meta."""
    if not isinstance(row, Mapping):
        return ABSENT
    if (key := key_in(row, name)) is not None:
        return row[key]
    outer, dot, inner = name.partition(".")
    return value_in(value_in(row, outer), inner) if dot else ABSENT
