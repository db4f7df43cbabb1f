"""The options that shape a dataset, checked once and stored in its manifest."""

import codecs
import dataclasses
import difflib
import functools
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from beam_pipeline import label_options
from beam_pipeline.errors import UsageError

Shape = tuple[int, int]

MAX_BUCKETS = 64
MAX_RESOLUTION = 4096
MAX_SIDE = 4 * MAX_RESOLUTION
MAX_MEGAPIXELS = 700  # of RGB, just under the 2 GB that one tensor string holds
MIN_CROP_AREA = 0.8
UTF8 = "utf-8"

WASTE_KINDS = {"pad": "padding", "crop": "cut away", "stretch": "distortion", "letterbox": "padding"}  # by fit
CHOICES = {
    "fit": tuple(WASTE_KINDS),
    "color": ("rgb", "gray"),
    "normalize": ("standard", "unit", "symmetric", "imagenet"),
    "encoding": ("auto", "jpeg", "png", "raw", "float16"),
    "label": ("top", "parent", "path", "none"),
    "layout": ("auto", "splits", "classes"),
    "loose_images": ("refuse", "ignore", "unlabelled"),
    "unlisted": ("ignore", "unlabelled", "folder"),
}
SPLIT_SPELLINGS = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}
SPLIT_NAME = re.compile(r"[a-z0-9_]{1,32}")  # it becomes a part of file names
# These alter no stored pixel and no id, so they change without a rebuild. So do most roles of `column`.
ADJUSTABLE = frozenset(
    {"layout", "loose_images", "max_rejected", "max_megapixels", "max_file_mb", "shard_mb"}
    | {"include", "exclude", "table", "column", "unlisted", "captions", "text_encoding", "annotations", "masks"}
)
_PLANNED = ("resolution", "buckets", "multiple")
_RANGES: dict[str, tuple[type, float, float]] = {
    "resolution": (int, 1, MAX_RESOLUTION),
    "buckets": (int, 1, MAX_BUCKETS),
    "multiple": (int, 1, MAX_RESOLUTION),
    "jpeg_quality": (int, 1, 100),
    "max_rejected": (float, 0, 1),
    "max_megapixels": (float, 1e-6, MAX_MEGAPIXELS),
    "max_file_mb": (float, 1e-6, 2000),
    "shard_mb": (float, 1e-3, 2000),
}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(frozen=True)
class Settings:
    fit: str = "pad"  # the one fit that neither loses a part of an image nor enlarges it
    resolution: int = 512
    buckets: int | None = None  # None: the fewest whose waste is within a point of 16's
    multiple: int = 16  # the patch size of common vision transformers
    shapes: tuple[Shape, ...] | None = None
    color: str = "rgb"
    normalize: str = "standard"
    encoding: str = "auto"
    jpeg_quality: int = 95
    label: str = "top"
    split: tuple[tuple[str, float], ...] | None = None
    drop_duplicates: bool = False
    convert_icc: bool = False  # training code usually ignores profiles, and serving code with it
    value_range: tuple[float, float] | None = None  # None: all that the format can hold
    layout: str = "auto"
    loose_images: str = "refuse"
    max_rejected: float = 0.05
    max_megapixels: float = 250.0  # above the largest phone sensors
    max_file_mb: float = 1000.0
    shard_mb: float = 128.0
    include: tuple[str, ...] | None = None
    exclude: tuple[str, ...] | None = None
    label_pattern: str | None = None
    table: tuple[str, ...] | None = None  # a relative path is below the input
    column: label_options.Columns | None = None
    unlisted: str = "ignore"  # such as a competition's test images
    captions: bool = False
    text_encoding: str = UTF8  # of tables and captions that have no byte order mark
    annotations: tuple[str, ...] | None = None  # as `table`
    masks: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            object.__setattr__(self, field.name, _checked(field.name, getattr(self, field.name)))

    @property
    def channels(self) -> int:
        return 3 if self.color == "rgb" else 1

    @property
    def pads(self) -> bool:
        """Whether an image may be smaller than its bucket."""
        return self.fit in ("pad", "letterbox")

    @property
    def compares_files(self) -> bool:
        """Whether duplicates must be known before anything is written."""
        return self.split is not None or self.drop_duplicates

    @functools.cached_property
    def roles(self) -> dict[str, tuple[str, ...]]:
        """The tables' columns, by what they hold."""
        return dict(self.column or ())

    @functools.cached_property
    def generated_splits(self) -> frozenset[str]:
        return frozenset(name for name, _ in self.split or ())

    @property
    def is_annotated(self) -> bool:
        return bool(self.annotations or self.masks)

    @property
    def lists_images(self) -> bool:
        """Whether tables, annotations or masks say which images belong to the dataset."""
        return bool(self.table or self.annotations or self.masks)

    @property
    def has_text(self) -> bool:
        return self.captions or "text" in self.roles

    def to_json(self) -> dict[str, Any]:
        lists = "include", "exclude", *label_options.PATH_OPTIONS
        return dataclasses.asdict(self) | {
            **{name: (items := getattr(self, name)) and list(items) for name in lists},
            "column": self.column and {role: list(names) for role, names in self.column},
            "shapes": self.shapes and [list(shape) for shape in self.shapes],
            "split": self.split and dict(self.split),
            "value_range": self.value_range and list(self.value_range),
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Settings":
        return cls(**{name: value for name, value in stored.items() if name in NAMES})


NAMES = tuple(field.name for field in dataclasses.fields(Settings))


def check_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the options that were given, in their stored form. Needs no dataset."""
    for name in options.keys() - set(NAMES):
        close = difflib.get_close_matches(name, NAMES, n=1)
        raise UsageError(f"There is no option {name!r}." + (f" Did you mean {close[0]!r}?" if close else ""))
    given = {name: _checked(name, value) for name, value in options.items() if value is not None}
    if given.get("shapes") and (clash := [name for name in _PLANNED if name in given]):
        raise UsageError(f"--shapes fixes the buckets, so {flag(clash[0])} would do nothing. Give one or the other.")
    if given.get("label_pattern") and "label" in given:
        raise UsageError("--label-pattern gives the classes, so --label would do nothing. Give one or the other.")
    return given


def resolve(options: Mapping[str, Any], stored: Settings | None = None, rebuild: bool = False) -> Settings:
    """Fills the options left out from a dataset's stored settings, or else from the defaults."""
    given = check_options(options)
    if given.keys() & set(_PLANNED):
        given["shapes"] = None
    settings = dataclasses.replace(stored or Settings(), **given | _implied_by_labels(given, stored))
    _check_labels(settings, given)
    if stored and not rebuild:
        check_unchanged(settings, stored)
    if settings.shapes is None:
        _check_plannable(settings)
    return settings


def check_unchanged(settings: Settings, stored: Settings) -> None:
    differences = [
        f"{flag(name)} is {_spelled(name, settings)}, but was {_spelled(name, stored)}"
        for name in NAMES
        if name not in ADJUSTABLE and getattr(settings, name) != getattr(stored, name)
    ]
    differences += [  # they fix what an id or a position means. Tags and values may still be added
        f"--column {role} is {','.join(now) or 'none'}, but was {','.join(before) or 'none'}"
        for role in ("label", "tags", "values")
        if (now := settings.roles.get(role, ())) != (before := stored.roles.get(role, ()))
        and (before or role == "label")
    ]
    if differences:
        raise UsageError(
            f"The dataset was built with other options: {'; '.join(differences)}. "
            "Leave them out to keep the stored values, or add --rebuild to start afresh as a new version."
        )


def _implied_by_labels(given: Mapping[str, Any], stored: Settings | None) -> dict[str, Any]:
    keeps_columns = stored and given.get("table", stored.table)
    columns = label_options.merged_columns(stored.column if stored and keeps_columns else None, given.get("column"))
    implied: dict[str, Any] = {"column": columns}
    roles = dict(columns or ()).keys()
    has_other_targets = roles & {"tags", "values", "text"} or given.get("annotations") or given.get("masks")
    if "label" in given:
        implied["label_pattern"] = None
    elif not stored and has_other_targets and "label" not in roles:
        # Those say what the images show, and their folder is called images/ or the like.
        implied["label"] = "top" if given.get("unlisted") == "folder" else "none"
    return implied


def _check_labels(settings: Settings, given: Mapping[str, Any]) -> None:
    about_a_table = ("column",) if settings.is_annotated else ("column", "unlisted")
    if not settings.table and (needs_one := [name for name in about_a_table if given.get(name)]):
        raise UsageError(f"{flag(needs_one[0])} is about a table, and there is none. Add --table FILE.")
    if settings.captions and "text" in settings.roles:
        raise UsageError("--captions and --column text both give the text. Give one or the other.")
    if "label" in settings.roles and given.get("label_pattern") and settings.unlisted != "folder":
        raise UsageError(
            "--column label gives the classes, so --label-pattern would do nothing. "
            "Leave it out, or add --unlisted folder to use it for images without a row."
        )


def covering_shapes(resolution: int, multiple: int) -> list[Shape]:
    """The buckets that all fits but `pad` choose from: 80 to 100% of the budget, sides of at most 4N."""
    budget, sides = resolution**2, range(multiple, 4 * resolution + 1, multiple)
    return [
        (height, width)
        for height in sides
        # Only the widest few: narrower ones repeat an aspect that a lower bucket gives with more pixels.
        for width in sides[: budget // height // multiple][-8:]
        if height * width >= MIN_CROP_AREA * budget
    ]


def _check_plannable(settings: Settings) -> None:
    resolution, multiple = settings.resolution, settings.multiple
    if multiple > resolution:
        raise UsageError(f"--multiple {multiple} exceeds --resolution {resolution}. Choose a smaller --multiple.")
    if settings.fit != "pad" and not covering_shapes(resolution, multiple):
        raise UsageError(
            f"No shape with sides that are multiples of {multiple} holds 80 to 100% of {resolution} x {resolution} "
            "pixels. Choose a smaller --multiple, or a --resolution that it divides."
        )


def _checked(name: str, value: Any) -> Any:
    if name in CHOICES:
        if value not in CHOICES[name]:
            raise UsageError(f"{flag(name)} must be one of {', '.join(CHOICES[name])}; found {value!r}.")
        return value
    if name in ("buckets", "shapes", "split", "value_range") and value in (None, "auto"):
        return None
    if name in label_options.CHECKS:
        return None if value is None else label_options.CHECKS[name](value)
    if name in _RANGES:
        return _number(name, value)
    if name == "shapes":
        return _shapes(value)
    if name == "split":
        return _shares(value)
    if name == "value_range":
        return _value_range(value)
    if name == "text_encoding":
        return _text_encoding(value)
    return checked_switch(name, value)


def checked_switch(name: str, value: Any, advice: str = "") -> bool:
    """Python would take any word for True, also "False"."""
    if not isinstance(value, bool):
        raise UsageError(f"{name} must be True or False; found {value!r}.{advice}")
    return value


def _number(name: str, value: Any) -> float:
    kind, low, high = _RANGES[name]
    try:
        number: float = kind(str(value))
    except ValueError:
        number = math.nan
    if not low <= number <= high:
        what = "a whole number" if kind is int else "a number"
        raise UsageError(f"{flag(name)} must be {what} from {low:g} to {high:g}; found {value!r}.")
    return number


def _shapes(value: Any) -> tuple[Shape, ...]:
    rule = f"--shapes takes 1 to {MAX_BUCKETS} of HEIGHTxWIDTH, such as 224x224,192x256, with sides up to {MAX_SIDE}"
    try:
        pairs = [re.split("[xX\u00d7]", text) for text in value.split(",")] if isinstance(value, str) else value
        shapes = list(dict.fromkeys((int(str(height)), int(str(width))) for height, width in pairs))
    except (TypeError, ValueError):
        shapes = []
    if not 1 <= len(shapes) <= MAX_BUCKETS or not all(1 <= side <= MAX_SIDE for shape in shapes for side in shape):
        raise UsageError(f"{rule}; found {value!r}.")
    return tuple(shapes)


def _shares(value: Any) -> tuple[tuple[str, float], ...]:
    rule = "--split takes distinct plain names with shares above 0, such as train=0.8,val=0.2"
    try:
        pairs: Any = value.items() if isinstance(value, Mapping) else value
        if isinstance(value, str):
            pairs = [text.split("=") for text in value.split(",")]
        named = [(name.strip().lower(), float(share)) for name, share in pairs]
    except (AttributeError, TypeError, ValueError):
        raise UsageError(f"{rule}; found {value!r}.") from None
    shares = {SPLIT_SPELLINGS.get(name, name): share for name, share in named}
    if len(shares) < len(named) or not all(SPLIT_NAME.fullmatch(n) and s > 0 for n, s in shares.items()):
        raise UsageError(f"{rule}; found {value!r}.")
    if not abs(sum(shares.values()) - 1) < 1e-6:
        raise UsageError(f"The shares of --split must add up to 1; {value!r} adds up to {sum(shares.values()):g}.")
    return tuple((name, shares[name]) for name in sorted(shares, key=split_order))


def _value_range(value: Any) -> tuple[float, float]:
    try:
        low, high = map(float, value.split(":") if isinstance(value, str) else value)
    except (TypeError, ValueError):
        low = high = math.nan
    if not (low >= -1e30 and low + 1e-30 < high <= 1e30):  # within these, float32 can do the scaling
        raise UsageError(f"--value-range takes LOW:HIGH with LOW below HIGH, such as 0:4095; found {value!r}.")
    return low, high


def _text_encoding(value: Any) -> str:
    try:
        "a".encode(value)  # `codecs` also knows names such as zip, which are no encodings of text
        return codecs.lookup(value).name.removesuffix("-sig")
    except (LookupError, TypeError, ValueError):
        raise UsageError(
            f"--text-encoding takes a name such as windows-1252, cp1251, shift_jis or gbk; found {value!r}."
        ) from None


def split_order(name: str) -> tuple[int, str]:
    return {"train": 0, "val": 1, "test": 2}.get(name, 3), name


def _spelled(name: str, settings: Settings) -> str:
    value = getattr(settings, name)
    if name == "label_pattern":
        return repr(value) if value else "none"
    if isinstance(value, tuple) and isinstance(value[0], float):
        return f"{value[0]:g}:{value[1]:g}"
    if isinstance(value, tuple):
        return ",".join(f"{a}={b:g}" if isinstance(a, str) else f"{a}x{b}" for a, b in value)
    if isinstance(value, bool):
        return "on" if value else "off"
    return "auto" if value is None else str(value)
