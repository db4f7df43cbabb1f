"""How much each class weighs."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from beam_pipeline.errors import UsageError
from beam_pipeline.reader.arguments import whole_number

ClassWeight = Mapping[int, float] | str


def weights_by_label(class_weight: ClassWeight, counts: Sequence[int]) -> list[float]:
    """The weight of unlabelled images, and then of each class. `counts` are the split's."""
    weights = [1.0] * (len(counts) + 1)
    if not isinstance(class_weight, Mapping):
        if not isinstance(class_weight, str) or class_weight != "balanced":
            raise UsageError(
                f"class_weight must be 'balanced' or a dict from label to weight; found {class_weight!r:.200}."
            )
        present = {label: count for label, count in enumerate(counts) if count}
        even_share = sum(counts) / max(len(present), 1)
        class_weight = {label: even_share / count for label, count in present.items()}
    for label, weight in class_weight.items():
        weights[whole_number("A key of class_weight", label, 0, len(counts) - 1) + 1] = _checked(weight)
    return weights


def _checked(weight: Any) -> float:
    if isinstance(weight, str) or not hasattr(weight, "__float__") or not 0 <= float(weight) < math.inf:
        raise UsageError(f"A weight in class_weight must be a number of at least 0; found {weight!r}.")
    return float(weight)
