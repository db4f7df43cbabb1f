"""What only the Beam engine does: the types of the graph's edges, and TF Transform's analysis."""

import functools
import graphlib
import threading

import apache_beam as beam
import graph_shapes
import kit
import numpy as np
import oddities
import pytest
import tensorflow as tf

from beam_pipeline import BuildDataset, build
from beam_pipeline.build import make_request
from beam_pipeline.format import versions
from beam_pipeline.format.buckets import Buckets
from beam_pipeline.format.samples import Stored
from beam_pipeline.pipeline import flow
from beam_pipeline.pipeline.analysis.on_beam import AnalyzeWithTransform
from beam_pipeline.pipeline.analysis.tf_transform import tft
from beam_pipeline.pipeline.elements import Finished
from beam_pipeline.pipeline.flow.on_beam import OnBeam
from beam_pipeline.pipeline.local.direct import direct_pipeline
from beam_pipeline.pipeline.run import Run
from beam_pipeline.pipeline.stages.analyze_pixels import AnalyzePixels
from beam_pipeline.pipeline.stages.assign_labels import AssignLabels
from beam_pipeline.pipeline.stages.list_files import ListFiles
from beam_pipeline.planning.dataset import DatasetPlan

GRAPHS = []


def test_every_edge_between_stages_has_the_type_that_the_docs_give(small):
    pipeline, edges = beam.Pipeline("FnApiRunner"), {}
    _ = pipeline | BuildDataset(small.input, small.output)

    class Visitor(beam.pipeline.PipelineVisitor):
        def leave_composite_transform(self, node):
            if node.full_label.rpartition("/")[0] == "BuildDataset/Build":
                edges[node.full_label.rpartition("/")[2]] = {output.element_type for output in node.outputs.values()}

    pipeline.visit(Visitor())
    assert all(isinstance(kind, type) for kinds in edges.values() for kind in kinds), edges
    drawn = (kit.ROOT / "docs/development.md").read_text()
    assert len(edges) == 16
    for stage, kinds in edges.items():
        (line,) = (line for line in drawn.splitlines() if line.startswith(f"| `{stage}`"))
        assert all(f"`{kind.__name__}`" in line.split("|")[3] for kind in kinds), (line, kinds)


def test_flink_can_walk_every_path_of_the_largest_graph_in_half_a_minute(tmp_path):
    """See "Add a stage" in docs/development.md."""
    options = graph_shapes.make("everything", tmp_path / "in", 2) | {"encoding": "float16"}
    pipeline = beam.Pipeline("FnApiRunner")
    _ = pipeline | BuildDataset(tmp_path / "in", tmp_path / "out", **options)
    transforms = pipeline.to_runner_api().components.transforms.values()
    edges = [({*it.inputs.values()}, {*it.outputs.values()}) for it in transforms if not it.subtransforms]
    made_from = {output: inputs for inputs, outputs in edges for output in outputs - inputs}
    paths_to = {}
    for collection in graphlib.TopologicalSorter(made_from).static_order():
        paths_to[collection] = sum(paths_to[each] for each in made_from[collection]) or 1
    ends = made_from.keys() - set().union(*made_from.values())
    assert 1e6 < sum(paths_to[end] for end in ends) < 100e6


def test_on_the_direct_runner_no_side_input_is_a_main_input_too(tmp_path):
    """It would be empty in some runs. See `OnBeam._side_copy`."""
    pipeline = beam.Pipeline("FnApiRunner")
    _ = pipeline | BuildDataset(
        tmp_path / "in", tmp_path / "out", **graph_shapes.make("everything", tmp_path / "in", 2)
    )
    transforms = pipeline.to_runner_api().components.transforms.items()
    ours = [it for _, it in transforms if not it.subtransforms]
    inputs = [(tag, name, it.unique_name) for it in ours for tag, name in it.inputs.items()]
    sides = {name for tag, name, step in inputs if "side" in tag and "AnalyzePixels" not in step}  # TF Transform's own
    assert len(sides) > 8 and not [step for tag, name, step in inputs if name in sides and "side" not in tag]


def test_beam_refuses_stages_in_the_wrong_order(small):
    run = OnBeam(beam.Pipeline("FnApiRunner")).just("Run", Run(make_request(small.input, small.output, {}), ""))
    with pytest.raises(beam.typehints.TypeCheckError, match="Inspected"):
        _ = run | ListFiles() | AssignLabels(run, run)


def keep(graph) -> int:
    GRAPHS.append(graph)
    return 0


def test_the_analysis_adds_sums_that_would_overflow_and_divides_a_flat_channel_by_1(tmp_path):
    """In train, two channels are half 200 and half 100. Their squares add up to more than 2**63."""
    pixels, request = 10**14, make_request(tmp_path / "in", tmp_path / "out", {}, locked=True)
    sums = Stored(tuple(pixels * mean for mean in (150, 150, 7, 25_000, 25_000, 49)))
    train = kit.sample("", (10**7, 10**7), split="train", bucket=0, stored=sums)
    blocks = [Finished([train])] * 5 + [Finished([train.with_split("val")._replace(stored=Stored((0,) * 6))])]
    analysis = functools.partial(AnalyzeWithTransform, settings=request.settings, temp_dir=str(tmp_path / "temp"))
    with direct_pipeline() as pipeline:
        engine = OnBeam(pipeline)
        samples = flow.Many(engine, pipeline | beam.Create(blocks, reshuffle=False))
        run, dataset = engine.just("Run", Run(request, "")), engine.just("Plan", DatasetPlan([], Buckets(((48, 48),))))
        _ = samples | AnalyzePixels(run, dataset, analysis) | flow.Map(keep)
    assert (graph := GRAPHS.pop()).constants == ([150, 150, 7], [50, 50, 1])
    assert {name for name, _ in request.output.walk("transforms/")} == graph.digests.keys()


def test_a_local_run_commits_in_the_thread_that_holds_the_lock(small, monkeypatch):
    """Another thread would go on after Ctrl-C."""
    threads, publish = [], versions.publish
    monkeypatch.setattr(
        versions, "publish", lambda *given: threads.append(threading.current_thread()) or publish(*given)
    )
    kit.put(small.input, "cat/new.jpg")
    assert build(small.input, small.output).version == 2 and threads == [threading.current_thread()]


def test_the_exported_graph_has_the_range_that_the_job_chose(tmp_path):
    built, values = kit.Built(tmp_path / "in", tmp_path / "out"), np.arange(20 * 30 * 3).reshape(20, 30, 3)
    file = kit.put(built.input, "a.png", oddities.deep_png(values)).read_bytes()
    build(built.input, built.output, normalize="unit")
    graph = tft.TFTransformOutput(str(built.output / built.manifest["transform"]))
    served = graph.transform_raw_features({"image/encoded": tf.constant([file])})["image"][0]
    for found in (served, tf.function(built.open().preprocess)(tf.constant(file)), built.images()["a.png"]):
        np.testing.assert_allclose(np.ravel(found), values.ravel() / 2047, atol=0.502 / 255)
