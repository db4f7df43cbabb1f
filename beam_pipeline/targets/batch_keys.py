"""The shapes that a target can have in a batch. Both readers know each, and no kind of target.

The first three stay as they are when an image is cropped or augmented. The others move with its pixels.
"""

from dataclasses import dataclass
from typing import Literal

from beam_pipeline.targets.features import Feature

NO_OBJECT = -1  # pads the rows of a PerObject key


@dataclass(frozen=True)
class Scalar:
    """[B]: a number, or a string."""

    name: str
    feature: Feature
    missing: int | float | str


@dataclass(frozen=True)
class Vector:
    """float32 [B, length], with NaN for an image that has none."""

    name: str
    feature: Feature
    length: int


@dataclass(frozen=True)
class MultiHot:
    """float32 [B, length], from a list of ids."""

    name: str
    feature: Feature
    length: int


@dataclass(frozen=True)
class PerObject:
    """[B, N] or, from several features, [B, N, features]. Each feature has a value for each of an image's objects."""

    name: str
    features: tuple[Feature, ...]
    left_out_if: Feature  # marks the objects that no batch has
    # Both are pairs of x and y: shares of the image in a record, and pixels in a batch. Boxes are also clipped to the
    # image, and an object whose box leaves it is dropped from every key. No kind has points yet.
    moves_as: Literal["points", "boxes"] | None = None
    first_id: int = 0  # in a record, where a batch counts from 0

    @property
    def dtype(self) -> str:
        return self.features[0].kind

    @property
    def row_shape(self) -> tuple[int, ...]:
        return (len(self.features),) if len(self.features) > 1 else ()


@dataclass(frozen=True)
class Raster:
    """uint8 [B, H, W], from a grey PNG of the stored image's size."""

    name: str
    feature: Feature
    missing: int  # in padding, and all over an image that has none

    dtype = "uint8"


@dataclass(frozen=True)
class ObjectRasters:
    """bool [B, N, H, W], from a grey PNG of the stored image's size for each object. Padding is False."""

    name: str
    feature: Feature
    left_out_if: Feature  # as for the PerObject keys, whose rows it shares

    dtype = "bool"


Fixed = Scalar | Vector | MultiHot
Spatial = PerObject | Raster | ObjectRasters
BatchKey = Fixed | Spatial
