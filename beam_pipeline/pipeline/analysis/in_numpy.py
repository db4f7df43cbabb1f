"""The constants that TF Transform would find, for a build in memory."""

import numpy as np

from beam_pipeline.pipeline import flow
from beam_pipeline.pipeline.flow import Many, One, stage
from beam_pipeline.pipeline.run import Run
from beam_pipeline.planning.dataset import DatasetPlan
from beam_pipeline.planning.statistics import ExportedGraph, Moments, divisors, fixed_moments
from beam_pipeline.planning.summary import PixelSums


@stage
def AnalyzeInNumpy(sums: Many[PixelSums], run: One[Run], dataset: One[DatasetPlan]) -> One[ExportedGraph]:
    """Its graph has no files."""
    return sums | flow.Count(PixelSums, PixelSums.update) | "Constants" >> flow.Map(_constants, run)


def _constants(sums: PixelSums, run: Run) -> ExportedGraph:
    mean, std = np.array(fixed_moments(run.settings) or sums.moments(run.settings.channels))
    return ExportedGraph("", Moments(*np.array([mean, divisors(np, std)], np.float32).tolist()), {})
