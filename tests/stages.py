"""Running one stage of the graph on small lists."""

import uuid

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from beam_pipeline.build import make_request
from beam_pipeline.pipeline.stages.open_output import OpenOutput

_collected = {}


def _collect(element, key):
    _collected[key].append(element)


class Bench:
    """`given` makes a stage's inputs, and `results` runs the pipeline and gives each collection as a list."""

    def __init__(self, input, output, options=None, **fields):
        self.request = make_request(input, output, options or {}, locked=True, **fields)
        self.pipeline = beam.Pipeline(FnApiRunner(), PipelineOptions([]))
        self.run = self.pipeline | OpenOutput(self.request)

    def given(self, *elements, kind=None):
        create = beam.Create(elements, reshuffle=False).with_output_types(kind or type(elements[0]))
        return self.pipeline | uuid.uuid4().hex >> create

    def results(self, *collections):
        keys = [uuid.uuid4().hex for _ in collections]
        for key, collection in zip(keys, collections, strict=True):
            _collected[key] = []
            _ = collection | key >> beam.Map(_collect, key)
        self.pipeline.run().wait_until_finish()
        return [_collected.pop(key) for key in keys]


def items(blocks):
    return [item for block in blocks for item in block]


def by_path(blocks):
    found = {sample.path: sample for sample in items(blocks)}
    assert len(found) == len(items(blocks))
    return found
