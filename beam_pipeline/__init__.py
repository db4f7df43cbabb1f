"""Folders of labelled images of any size, as size-bucketed TFRecord shards.

The public interface is the names below and `beam_pipeline.reader`. Other modules may change in any release.
"""

from typing import TYPE_CHECKING, Any

from beam_pipeline.build import BuildResult, build
from beam_pipeline.errors import BeamPipelineError, BuildError, DatasetError, StorageError, UsageError

if TYPE_CHECKING:
    from beam_pipeline.pipeline.remote.portable_job import BuildDataset

__version__ = "1.1.0"  # release.py adds a digest of the source
__all__ = [
    "BeamPipelineError",
    "BuildDataset",
    "BuildError",
    "BuildResult",
    "DatasetError",
    "StorageError",
    "UsageError",
    "build",
]


def __getattr__(name: str) -> Any:
    """`BuildDataset` needs Beam and TensorFlow, which take seconds to load."""
    if name != "BuildDataset":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from beam_pipeline.pipeline.remote.portable_job import BuildDataset

    return BuildDataset
