"""Running one stage of the graph on small lists, in memory."""

from beam_pipeline.build import make_request
from beam_pipeline.pipeline.flow import Many
from beam_pipeline.pipeline.flow.blocks import unpacked
from beam_pipeline.pipeline.flow.memory import InMemory
from beam_pipeline.pipeline.stages.open_output import OpenOutput


class Bench:
    """`given` makes a stage's inputs, and `results` gives each collection as a list."""

    def __init__(self, input, output, options=None, **fields):
        self.request = make_request(input, output, options or {}, locked=True, **fields)
        self.run = self.given("name") | OpenOutput(self.request)

    def given(self, *elements):
        return Many(InMemory(), list(elements))

    def results(self, *collections):
        return [list(map(unpacked, collection.data)) for collection in collections]


def items(blocks):
    return [item for block in blocks for item in block]


def by_path(blocks):
    found = {sample.path: sample for sample in items(blocks)}
    assert len(found) == len(items(blocks))
    return found
