"""The keyword max_boxes, in both readers."""

from beam_pipeline.errors import UsageError
from beam_pipeline.format.manifest import Overview
from beam_pipeline.reader.arguments import whole_number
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
