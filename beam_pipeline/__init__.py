"""Folders of labelled images of any size, as size-bucketed TFRecord shards.

The public interface is the names below and `beam_pipeline.reader`. Other modules may change in any release.
"""

import importlib
from typing import TYPE_CHECKING, Any

from beam_pipeline.errors import BeamPipelineError, BuildError, DatasetError, StorageError, UsageError

if TYPE_CHECKING:
    from beam_pipeline.building import BuildResult, build
    from beam_pipeline.job.pipeline import BuildDataset

__version__ = "1.0.0"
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

# Loaded on first use, so that the reader and `--help` do not pay for the build.
_HOMES = {"build": "building", "BuildResult": "building", "BuildDataset": "job.pipeline"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
