"""The types of options' values, other than those of label_types.py."""

import codecs
import math
import re
from collections.abc import Mapping
from typing import Any

from beam_pipeline.errors import UsageError
from beam_pipeline.options.declaration import ValueType, flag
from beam_pipeline.options.limits import MAX_BUCKETS, MAX_SIDE, Shape
from beam_pipeline.options.split_names import SPLIT_NAME, SPLIT_SPELLINGS, split_order


def choice(*words: str, unset: str = "auto") -> ValueType:
    def parse(name: str, value: Any) -> Any:
        if value not in words:
            raise UsageError(f"{flag(name)} must be one of {', '.join(words)}; found {value!r}.")
        return value

    return ValueType(parse, "|".join(words), unset=unset, is_choice=True)


def number(metavar: str, kind: type[float], low: float, high: float) -> ValueType:
    def parse(name: str, value: Any) -> float:
        try:
            parsed = kind(str(value))
        except ValueError:
            parsed = math.nan
        if not low <= parsed <= high:
            what = "a whole number" if kind is int else "a number"
            raise UsageError(f"{flag(name)} must be {what} from {low:g} to {high:g}; found {value!r}.")
        return parsed

    return ValueType(parse, metavar, spell="{:g}".format)


def checked_switch(name: str, value: Any, advice: str = "") -> bool:
    """Python would take any word for True, also "False"."""
    if not isinstance(value, bool):
        raise UsageError(f"{name} must be True or False; found {value!r}.{advice}")
    return value


def _shapes(name: str, value: Any) -> tuple[Shape, ...]:
    rule = f"--shapes takes 1 to {MAX_BUCKETS} of HEIGHTxWIDTH, such as 224x224,192x256, with sides up to {MAX_SIDE}"
    try:
        pairs = [re.split("[xX\u00d7]", text) for text in value.split(",")] if isinstance(value, str) else value
        shapes = list(dict.fromkeys((int(str(height)), int(str(width))) for height, width in pairs))
    except (TypeError, ValueError):
        shapes = []
    if not 1 <= len(shapes) <= MAX_BUCKETS or not all(1 <= side <= MAX_SIDE for shape in shapes for side in shape):
        raise UsageError(f"{rule}; found {value!r}.")
    return tuple(shapes)


def _shares(name: str, value: Any) -> tuple[tuple[str, float], ...]:
    rule = "--split takes distinct plain names with shares above 0, such as train=0.8,val=0.2"
    try:
        pairs: Any = value.items() if isinstance(value, Mapping) else value
        if isinstance(value, str):
            pairs = [text.split("=") for text in value.split(",")]
        named = [(split.strip().lower(), float(share)) for split, share in pairs]
    except (AttributeError, TypeError, ValueError):
        raise UsageError(f"{rule}; found {value!r}.") from None
    shares = {SPLIT_SPELLINGS.get(split, split): share for split, share in named}
    if len(shares) < len(named) or not all(SPLIT_NAME.fullmatch(n) and s > 0 for n, s in shares.items()):
        raise UsageError(f"{rule}; found {value!r}.")
    if not abs(sum(shares.values()) - 1) < 1e-6:
        raise UsageError(f"The shares of --split must add up to 1; {value!r} adds up to {sum(shares.values()):g}.")
    return tuple((split, shares[split]) for split in sorted(shares, key=split_order))


def _value_range(name: str, value: Any) -> tuple[float, float]:
    try:
        low, high = map(float, value.split(":") if isinstance(value, str) else value)
    except (TypeError, ValueError):
        low = high = math.nan
    if not (low >= -1e30 and low + 1e-30 < high <= 1e30):  # within these, float32 can do the scaling
        raise UsageError(f"--value-range takes LOW:HIGH with LOW below HIGH, such as 0:4095; found {value!r}.")
    return low, high


def _text_encoding(name: str, value: Any) -> str:
    try:
        "a".encode(value)  # `codecs` also knows names such as zip, which are no encodings of text
        return codecs.lookup(value).name.removesuffix("-sig")
    except (LookupError, TypeError, ValueError):
        raise UsageError(
            f"--text-encoding takes a name such as windows-1252, cp1251, shift_jis or gbk; found {value!r}."
        ) from None


SWITCH = ValueType(checked_switch, spell=lambda is_on: "on" if is_on else "off")
SHAPES = ValueType(
    _shapes, "HxW[,HxW...]", lambda shapes: list(map(list, shapes)), lambda it: ",".join(f"{h}x{w}" for h, w in it)
)
SHARES = ValueType(_shares, "NAME=SHARE,...", dict, lambda it: ",".join(f"{split}={share:g}" for split, share in it))
VALUE_RANGE = ValueType(_value_range, "LOW:HIGH", list, lambda ends: "{:g}:{:g}".format(*ends))
TEXT_ENCODING = ValueType(_text_encoding, "NAME")
