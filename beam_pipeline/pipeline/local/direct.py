"""Beam's direct runner, in the calling thread."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import apache_beam as beam
from apache_beam.options.pipeline_options import DirectOptions, PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from beam_pipeline.pipeline.beam_options import beam_options
from beam_pipeline.pipeline.flow import Many
from beam_pipeline.pipeline.flow.on_beam import OnBeam
from beam_pipeline.pipeline.flow.step_errors import our_errors
from beam_pipeline.pipeline.flow.steps import Step
from beam_pipeline.pipeline.local.handing_out import HandedOut

T = TypeVar("T")


class HandingOut(OnBeam):
    """The runner has one worker, and each step hands its elements to our processes."""

    def process(self, name: str, source: Many[Any], step: Step, sides: Sequence[Any]) -> tuple[Many[Any], ...]:
        return super().process(name, source, step if step.is_light else HandedOut(step), sides)

    def spread(self, name: str, source: Many[T]) -> Many[T]:
        return source


class _CachingOptions(PipelineOptions):
    """Beam asks for a view four times for each transform, and builds an argument parser for each."""

    def view_as(self, cls: type[T]) -> T:
        views: dict[type[T], T] = self.__dict__.setdefault("views", {})
        if cls not in views:
            views[cls] = super().view_as(cls)
        return views[cls]


@contextlib.contextmanager
def direct_pipeline(beam_args: Sequence[str] = ()) -> Iterator[beam.Pipeline]:
    """Runs as the block ends, on the runner's own engine: `DirectRunner` itself would first try to download Prism.

    It has one worker. More would share this interpreter, or open ports and hang when one of them dies.
    """
    options = beam_options(beam_args, _CachingOptions)
    options.view_as(DirectOptions).direct_num_workers = 1
    with our_errors():
        yield (pipeline := beam.Pipeline(FnApiRunner(), options))
        pipeline.run().wait_until_finish()
