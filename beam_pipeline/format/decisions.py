"""What a build concludes from the pixels of a whole dataset. The manifest stores it, and updates keep to it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from beam_pipeline.text import counted

FULL_WHITE = 2**16 - 1
IGNORE = 255  # in a stored mask: padding, and pixels that a loss leaves out
BLACK, WHITE = 0, 0xFFFFFF
VOC_VOID = 0xE0E0C0  # the colour of 255 in Pascal VOC


def grey(level: int) -> int:
    """A colour is a number 0xRRGGBB."""
    return level * 0x010101


def level_of(colour: int) -> int | None:
    """None unless the colour is a grey."""
    return colour & 0xFF if colour == grey(colour & 0xFF) else None


def spelled(colour: int) -> str:
    return f"#{colour:06x}"


def named_value(value: int, classes: list[str]) -> str:
    """Of a stored mask, as in "1: road"."""
    return f"{value}: {classes[value]}" if value < len(classes) and classes[value] != str(value) else str(value)


@dataclass(frozen=True)
class MaskRule:
    """From the pixels of any of a dataset's mask files to their classes. imaging/masks/classes.py applies it.

    "indices" keeps the values of grey and palette files. So does "unchecked", the rule of formats 1 and 2, which reads
    no other files. The other kinds know only the `values` and `colours` that they list.
    """

    kind: Literal["indices", "unchecked", "binary", "colours", "table"] = "indices"
    values: Mapping[int, int] = field(default_factory=dict)  # the class of each grey level or palette index
    colours: Mapping[int, int] = field(default_factory=dict)  # the class of each colour
    palette: Mapping[int, int] = field(default_factory=dict)  # the colour of each index, if the files share one
    palettes_by_colour: bool = False  # a palette file's indices mean nothing
    snaps: bool = False  # what lies between the listed ones is a soft edge or noise, and takes the nearest class
    names: tuple[str, ...] = ()  # of the classes, from --mask-classes

    @property
    def keeps_indices(self) -> bool:
        return self.kind in ("indices", "unchecked")

    def class_names(self, stored_values: list[int]) -> list[str]:
        """One for each value up to the largest, so that a name's position is its value."""
        if self.names or self.kind == "binary":
            return list(self.names or ("background", "foreground"))
        known = {number: spelled(colour) for colour, number in self.colours.items() if self.kind == "colours"}
        count = 1 + max({*stored_values, *known} - {IGNORE}, default=-1)
        return [known.get(number, str(number)) for number in range(count)]

    def in_words(self) -> str:
        words = {
            "binary": "are black and white",
            "colours": "have a colour for each class",
            "table": "have the classes of --mask-classes",
        }.get(self.kind, "have a value for each class, and 255 is ignored")
        if self.kind == "colours" and (
            strays := [it for it in self.colours if self.colours[it] == IGNORE and it != VOC_VOID]
        ):
            words += f"; ignored as slips of a few pixels: {counted(len(strays), 'colour')}"
        return words + "; any soft edge or noise is cut at half" * self.snaps

    def to_json(self) -> dict[str, Any]:
        return {
            **vars(self),
            "values": {str(value): number for value, number in sorted(self.values.items())},
            "colours": {spelled(colour): number for colour, number in sorted(self.colours.items())},
            "palette": {str(index): spelled(colour) for index, colour in sorted(self.palette.items())},
            "names": list(self.names),
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "MaskRule":
        return cls(
            stored["kind"],
            {int(value): number for value, number in stored["values"].items()},
            {int(colour[1:], 16): number for colour, number in stored["colours"].items()},
            {int(index): int(colour[1:], 16) for index, colour in stored["palette"].items()},
            stored["palettes_by_colour"],
            stored["snaps"],
            tuple(stored["names"]),
        )


@dataclass(frozen=True)
class Decisions:
    """Each is None until the dataset has a file that it applies to."""

    white: int | None = None  # the value that becomes 255 in images of 16 bits or more, unless --value-range is given
    alpha: Literal["white", "drop"] | None = None  # what becomes of a TIFF's fourth band, unless --alpha is given
    masks: MaskRule | None = None

    @property
    def as_options(self) -> dict[str, Any]:
        """Those that an update may be given for the first time, since they alter no stored pixel."""
        return {"value_range": (0.0, float(self.white))} if self.white and self.white != FULL_WHITE else {}

    def in_words(self) -> Iterator[tuple[str, str]]:
        """Each with a heading."""
        if self.white:
            yield "Range", f"0 to {self.white:,} becomes 0 to 255, in images of 16 bits or more"
        if self.alpha == "drop":
            yield "Band 4", "of the TIFFs is data, such as near infrared, and is dropped; their colours are kept"
        elif self.alpha:
            yield "Band 4", "of any TIFF is taken for transparency, and put on white"
        if self.masks:
            yield "Masks", self.masks.in_words()

    def to_json(self) -> dict[str, Any]:
        value_range = [0, self.white] if self.white else None
        return {"value_range": value_range, "alpha": self.alpha, "masks": self.masks and self.masks.to_json()}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Decisions":
        value_range, masks = stored["value_range"], stored["masks"]
        return cls(value_range and value_range[1], stored["alpha"], masks and MaskRule.from_json(masks))


UNDECIDED = Decisions()
