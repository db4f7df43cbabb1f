"""The operations that stages are written in. An engine carries them out: on_beam.py for a build, or memory.py.

A stage is a function with `@stage`, and is applied like any operation: `samples | "Name" >> flow.Map(function)`.
Nothing here but on_beam.py imports Beam, so neither `plan` nor a local run's workers wait for it to load.
"""

from beam_pipeline.pipeline.flow.engine import All, Many, One
from beam_pipeline.pipeline.flow.operations import Count, FlatMap, Fork, Map, Merge, Operation, Regroup, Spread, stage

__all__ = ["All", "Count", "FlatMap", "Fork", "Many", "Map", "Merge", "One", "Operation", "Regroup", "Spread", "stage"]
