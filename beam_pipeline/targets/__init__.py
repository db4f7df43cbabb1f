"""What a model learns to predict. Each kind is defined once, for the table, the records, the counts and both readers.

To add one, give it a module here, a field in `Targets` and a place in `KINDS`.
"""

from typing import NamedTuple

from beam_pipeline.targets.boxes import Boxes, Objects
from beam_pipeline.targets.image_id import ImageId
from beam_pipeline.targets.kind import TargetKind
from beam_pipeline.targets.label import Label
from beam_pipeline.targets.segmentation import MaskFile, Segmentation
from beam_pipeline.targets.tags import Tags
from beam_pipeline.targets.text import Captions, Text
from beam_pipeline.targets.values import Values


class Targets(NamedTuple):
    """Those of one image, as the input gives them."""

    label: str | None = None
    tags: tuple[str, ...] = ()  # sorted
    values: tuple[float | None, ...] = ()  # None for an empty cell: a NaN would never equal itself
    text: str | None = None
    image_id: str | None = None  # COCO's
    captions: tuple[str, ...] = ()  # all that COCO has; `text` is the first
    boxes: Boxes | None = None
    segmentation: MaskFile | None = None
    # Only the files table holds these:
    group: str | None = None  # images that --split must keep together
    unlisted: bool = False  # there are tables or annotations, and none names the image


KINDS: tuple[TargetKind, ...] = (Label(), Tags(), Values(), Text(), ImageId(), Captions(), Objects(), Segmentation())
TABLE_KINDS = tuple(kind for kind in KINDS if kind.cells)  # any other comes from annotations or masks
ANNOTATION_KINDS = tuple(kind for kind in KINDS if not kind.cells)
