"""The rules for boxes that both readers share, and the way back to a source's pixels."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.errors import UsageError
from beam_pipeline.format.manifest import Overview
from beam_pipeline.reader.arguments import whole_number
from beam_pipeline.reader.keys import WINDOW
from beam_pipeline.targets.batch_keys import NO_OBJECT
from beam_pipeline.targets.boxes import Objects


def checked_max_boxes(dataset: Overview, split: str, max_boxes: int | None) -> int | None:
    if max_boxes is None:
        return None
    if Objects.name not in dataset.target_counts:
        raise UsageError("max_boxes= fixes the number of boxes, and the dataset has none. Build it with --annotations.")
    if (count := whole_number("max_boxes", max_boxes, 1)) < (most := dataset.most_boxes[split]):
        raise UsageError(
            f"max_boxes={count} would lose boxes: an image of {split!r} has {most}. "
            "Give at least that; data.max_boxes is enough for every split."
        )
    return count


def too_many_boxes(max_boxes: int) -> str:
    return f"augment returned more boxes than max_boxes, {max_boxes}. Raise that."


def to_source(boxes: Any, batch: Mapping[str, Any]) -> NDArray[np.float64] | list[NDArray[np.float64]]:
    if not isinstance(batch, Mapping) or WINDOW.name not in batch:
        raise UsageError("to_source() takes the whole batch of a dataset with annotations, so not with as_supervised.")
    windows, sizes = _array(batch[WINDOW.name]), _array(batch["size"])
    if np.isnan(windows).any():
        raise UsageError("augment has moved this batch's pixels, so they cannot be traced. Predict without augment.")
    each = [_array(own) for own in (boxes if isinstance(boxes, list | tuple) else _array(boxes))]
    if len(each) != len(windows) or any(own.size and own.shape[1:] != (4,) for own in each):
        raise UsageError(
            f"to_source() takes [N, 4] boxes for each of the batch's {len(windows)} images; "
            f"found {len(each)}, with the shapes {sorted({own.shape for own in each})}."
        )
    mapped = []
    for own, window, size in zip((own.reshape(-1, 4) for own in each), windows, sizes, strict=True):
        moved = own * np.tile((window[2:] - window[:2]) / size[::-1], 2) + np.tile(window[:2], 2)
        mapped.append(np.where((own == NO_OBJECT).all(1, keepdims=True), own, moved))
    return mapped if isinstance(boxes, list | tuple) else np.stack(mapped)


def _array(value: Any) -> NDArray[np.float64]:
    """PyTorch's tensors may be on a GPU, have a gradient, or be of a type that numpy lacks."""
    return np.asarray(value.detach().cpu().double() if hasattr(value, "detach") else value, np.float64)
