"""Where an image goes in a dataset, and how it is brought to its stored size."""

from typing import NamedTuple

from beam_pipeline.settings import Shape


class Geometry(NamedTuple):
    """From a source's pixels to the stored ones: turn upright, keep a window, and scale that.

    A table of format 1 may not have recorded the first two. They are then 0 and empty.
    """

    orientation: int  # EXIF's 1 to 8
    crop: tuple[float, ...]  # the shares of the upright height and width that are kept, about the centre
    size: Shape


class Placement(NamedTuple):
    split: str | None = None
    bucket: int | None = None  # a position in the dataset's buckets
    geometry: Geometry | None = None
