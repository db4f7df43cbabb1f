"""A build in memory, on which most tests rest, equals a build on Beam."""

import itertools

import graph_shapes
import in_memory
import kit
import pytest

import beam_pipeline
from beam_pipeline.build import make_request
from beam_pipeline.options.settings import Settings
from beam_pipeline.pipeline.analysis.in_numpy import AnalyzeInNumpy
from beam_pipeline.pipeline.flow import All, Many
from beam_pipeline.pipeline.flow.engine import Engine
from beam_pipeline.pipeline.graph import Build
from beam_pipeline.pipeline.request import Request

OF_THE_RUN = ("created", "run", "transform", "report", "digests", "mean", "std")


@pytest.mark.parametrize("shape", graph_shapes.NAMES)
def test_a_first_build_and_an_update_give_the_same_dataset(shape, tmp_path):
    on_beam, memory = (kit.Built(tmp_path / "in", tmp_path / name) for name in ("beam", "memory"))
    for version, size in ((1, 4), (2, 6)):
        options = graph_shapes.make(shape, on_beam.input, size)
        if version == 2:
            (on_beam.input / max(path for path, row in on_beam.rows.items() if row["shard"])).unlink()
        beam_pipeline.build(on_beam.input, on_beam.output, allow_removals=True, **options)
        in_memory.build(memory.input, memory.output, allow_removals=True, **options)

        ours, theirs = memory.manifest, on_beam.manifest
        assert theirs["version"] == version and theirs["transform"] and not ours["transform"]
        assert memory.shard_bytes == on_beam.shard_bytes and memory.rows == on_beam.rows
        assert ours | dict.fromkeys(OF_THE_RUN) == theirs | dict.fromkeys(OF_THE_RUN)
        assert ours["mean"] + ours["std"] == pytest.approx(theirs["mean"] + theirs["std"], rel=1e-6)


class EdgeRecorder(Engine):
    """Runs nothing. A collection is the names of the steps that it comes from."""

    def __init__(self):
        self.edges, self._stages = set(), []

    def just(self, name, value):
        return Many(self, [name])

    def process(self, name, source, step, sides):
        name = "/".join([*self._stages, name])
        inputs = [source, *(side.collection if isinstance(side, All) else side for side in sides)]
        self.edges.update((first, name) for each in inputs if isinstance(each, Many) for first in each.data)
        return tuple(Many(self, [f"{name}:{at}"]) for at in range(len(step.gives)))

    def flatten(self, sources):
        return Many(self, [name for source in sources for name in source.data])

    def group(self, pairs):
        return pairs

    def composite(self, name, inputs, expand):
        self._stages.append(name)
        outputs = expand()
        self._stages.pop()
        return outputs


def edges(request):
    engine = EdgeRecorder()
    _ = engine.just("Name", "") | Build(request, AnalyzeInNumpy)
    return engine.edges


def test_those_shapes_have_every_edge_that_any_options_give(tmp_path):
    choices = {
        "table": [None, "a.csv"],
        "column": ["label=a", "group=a"],
        "captions": [False, True],
        "masks": [None, "masks"],
        "split": [None, "train=0.5,val=0.5"],
        "drop_duplicates": [False, True],
        "look_alikes": [None, "ignore"],
        "encoding": ["auto", "float16"],
    }
    combinations = (dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values()))
    possible = set().union(*(edges(Request(None, None, {}, Settings(**options))) for options in combinations))
    for name in graph_shapes.NAMES:
        options = graph_shapes.make(name, root := tmp_path / name, 2)
        possible -= edges(make_request(root, tmp_path / "out", options))
    assert not possible
