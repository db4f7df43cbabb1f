"""The keys that a dataset's batches have for its targets."""

from typing import NamedTuple

from beam_pipeline.format.manifest import Overview
from beam_pipeline.format.records import SOURCE_WINDOW
from beam_pipeline.targets import KINDS
from beam_pipeline.targets.batch_keys import Fixed, ObjectRasters, PerObject, Raster, Spatial, Vector

WINDOW = Vector("source_window", SOURCE_WINDOW, 4)  # no target, but it changes with the image
SOURCE_SIZE = "source_size"


class BatchKeys(NamedTuple):
    fixed: tuple[Fixed, ...]
    spatial: tuple[Spatial, ...]  # these have a place in the image, and so must move with its pixels

    @classmethod
    def of(cls, dataset: Overview) -> "BatchKeys":
        keys = [key for kind in KINDS if kind.is_in(dataset) for key in kind.batch_keys(dataset)]
        fixed, spatial = (it for it in keys if isinstance(it, Fixed)), (it for it in keys if isinstance(it, Spatial))
        return cls(tuple(fixed), tuple(spatial))

    @property
    def per_object(self) -> list[PerObject]:
        return [key for key in self.spatial if isinstance(key, PerObject)]

    @property
    def rasters(self) -> list[Raster]:
        return [key for key in self.spatial if isinstance(key, Raster)]

    @property
    def object_rasters(self) -> list[ObjectRasters]:
        return [key for key in self.spatial if isinstance(key, ObjectRasters)]

    @property
    def names_of_masks(self) -> list[str]:
        return [key.name for key in self.spatial if not isinstance(key, PerObject)]

    @property
    def names_of_rows(self) -> list[str]:
        """Of the keys that have a row for each object."""
        return [key.name for key in self.spatial if not isinstance(key, Raster)]

    @property
    def spatial_names(self) -> tuple[str, ...]:
        return tuple(key.name for key in self.spatial)

    @property
    def moving_names(self) -> tuple[str, ...]:
        """Those of an image's `SpatialTargets`."""
        return (*self.spatial_names, WINDOW.name)
