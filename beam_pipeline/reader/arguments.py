"""Checks of single arguments. Each returns the value as a plain Python one, or raises a UsageError."""

import contextlib
import numbers
import operator
from typing import Any

import numpy as np

from beam_pipeline.errors import UsageError
from beam_pipeline.options.limits import MAX_SIDE, Shape
from beam_pipeline.options.value_types import checked_switch

_ADVICE = {
    "normalize": " The constants belong to the dataset: choose them with `beam-pipeline build --normalize`, "
    "as in `--normalize imagenet`."
}


def whole_number(name: str, value: Any, low: int, high: float = float("inf")) -> int:
    with contextlib.suppress(TypeError):
        if not isinstance(value, bool) and low <= (number := operator.index(value)) <= high:
            return number
    span = f"of at least {low}" if high == float("inf") else f"from {low} to {high}"
    raise UsageError(f"{name} must be a whole number {span}; found {value!r}.")


def positive_number(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 < float(value) < float("inf"):
        raise UsageError(f"{name} must be a number above 0; found {value!r}.")
    return float(value)


def switch(name: str, value: Any) -> bool:
    return checked_switch(name, bool(value) if isinstance(value, np.bool_) else value, _ADVICE.get(name, ""))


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
