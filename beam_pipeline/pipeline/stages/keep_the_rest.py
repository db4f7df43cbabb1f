"""Keeping the unchanged images, and the samples that are no image of the dataset. Later stages only count these."""

from beam_pipeline.pipeline import flow
from beam_pipeline.pipeline.elements import Labelled
from beam_pipeline.pipeline.flow import Many, stage


@stage
def KeepTheRest(samples: Many[Labelled]) -> Many[Labelled]:
    return samples | "Keep" >> flow.Map(_rest)


def _rest(samples: Labelled) -> Labelled:
    return Labelled(sample for sample in samples if not sample.is_new_image)
