"""How much each class weighs."""

from collections.abc import Mapping, Sequence

from beam_pipeline.errors import UsageError
from beam_pipeline.reader.schedule import whole_number

ClassWeight = Mapping[int, float] | str


def weights_by_label(class_weight: ClassWeight, counts: Sequence[int]) -> list[float]:
    """The weight of unlabelled images, and then of each class. `counts` are the split's."""
    weights = [1.0] * (len(counts) + 1)
    if isinstance(class_weight, str):
        if class_weight != "balanced":
            raise UsageError(f"class_weight must be 'balanced' or a dict from label to weight; found {class_weight!r}.")
        present = {label: count for label, count in enumerate(counts) if count}
        even_share = sum(counts) / max(len(present), 1)
        class_weight = {label: even_share / count for label, count in present.items()}
    for label, weight in class_weight.items():
        weights[whole_number("A key of class_weight", label, 0, len(counts) - 1) + 1] = float(weight)
    return weights
