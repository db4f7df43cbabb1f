"""Keeping the images that need a record."""

from beam_pipeline.pipeline import flow
from beam_pipeline.pipeline.elements import Labelled
from beam_pipeline.pipeline.flow import Many, stage


@stage
def KeepNewImages(samples: Many[Labelled]) -> Many[Labelled]:
    return samples | "Keep" >> flow.Map(_new)


def _new(samples: Labelled) -> Labelled:
    return Labelled(sample for sample in samples if sample.is_new_image)
